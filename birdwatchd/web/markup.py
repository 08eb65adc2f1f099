"""HTML and SVG from parts. Every string is escaped unless `tag` itself made it."""

from html import escape

_VOID = {"meta", "link"}


class Markup(str):
    pass


def tag(element: str, /, *children: object, **attributes: object) -> Markup:
    """Children that are None are left out, and so are attributes. `class_` is class, `aria_x` is aria-x."""
    pairs = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for name, value in attributes.items()
        if value is not None
    )
    content = "".join(c if isinstance(c, Markup) else escape(str(c)) for c in children if c is not None)
    return Markup(f"<{element}{pairs}>" if element in _VOID else f"<{element}{pairs}>{content}</{element}>")
