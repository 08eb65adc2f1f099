"""Reads YAML into typed settings, and names the place of each mistake.

The type of a setting decides what its text means. YAML's own guesses would make numbers of the
password 0123 and the time 18:00, and `false` of a station called "no".

A settings class may have `from_text(text)`, for a short form, and may raise ValueError as it is built.
No message repeats a value or a line, because any of them might be a password.
"""

import difflib
import os
import re
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
import yaml

from birdwatchd.errors import UsageError

MAX_BYTES = 256 * 1024
MAX_VALUES = 100_000  # aliases can make a small file large
_STANDARD_TAG = "tag:yaml.org,2002:"
_SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_POINT_OF_THOUSANDS = re.compile(r"\d+\.\d{3,}")

T = TypeVar("T")


class Place(str):
    """`file:line:column`. A field of this type is not a key: it receives the place of its settings."""


class Section(msgspec.Struct, frozen=True):
    """Settings that are off when absent, and may be switched by a plain `true` or `false`."""


def read_yaml(path: Path, kind: type[T]) -> T:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UsageError(f"{path}: a configuration may have {MAX_BYTES // 1024} KB at most")
        root = yaml.compose(content, yaml.SafeLoader)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except yaml.reader.ReaderError as error:
        raise UsageError(f"{path}: not plain text at byte {error.position}; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        problem = re.sub(r" '[^'<]{3,}'", "", error.problem or "")
        hint = "indent with spaces, not tabs" if r"\t" in problem else "check the indentation and quotes"
        if "\xa0".encode() in content:
            hint = "retype the no-break spaces, which come from copying a web page"
        raise UsageError(f"{_place(path, error.problem_mark)}: not valid YAML: {problem}; {hint}") from None
    except RecursionError:
        raise UsageError(f"{path}: nested too deeply") from None
    if root is None:
        raise UsageError(f"{path}: the file is empty")
    return _Reader(path).read(root, kind, "the file")


def _place(path: Path, mark: Any) -> Place:
    return Place(f"{path}:{mark.line + 1}:{mark.column + 1}")


def _is_empty(node: yaml.Node) -> bool:
    return node.tag == _STANDARD_TAG + "null"


def _without_none(kind: Any) -> Any:
    optional = get_origin(kind) in (Union, UnionType)
    return next(one for one in get_args(kind) if one is not NoneType) if optional else kind


def _is_a(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = 0

    def _error(self, node: yaml.Node, message: str) -> UsageError:
        return UsageError(f"{_place(self._path, node.start_mark)}: {message}")

    def read(self, node: yaml.Node, kind: Any, name: str) -> Any:
        self._values += 1
        try:
            if self._values > MAX_VALUES:
                raise ValueError(f"more than {MAX_VALUES} values")
            if not node.tag.startswith(_STANDARD_TAG):
                raise ValueError("put a value that starts with ! in quotes")
            if get_origin(kind) is tuple:
                items = node.value if isinstance(node, yaml.SequenceNode) else [node]
                if all(map(_is_empty, items)):
                    raise ValueError("the list is empty; fill it, or leave the key out")
                return tuple(self.read(one, get_args(kind)[0], name) for one in items if not _is_empty(one))
            if _is_a(kind, msgspec.Struct):
                return self._settings(node, kind)
            return self._scalar(node, kind, name)
        except (ValueError, msgspec.ValidationError) as error:
            raise self._error(node, f"{name}: {error}") from None

    def _scalar(self, node: yaml.Node, kind: Any, name: str = "") -> Any:
        if not isinstance(node, yaml.ScalarNode):
            raise ValueError("expected one value")
        if "\0" in node.value:
            raise ValueError("holds a NUL character")
        if kind is Path:
            return self._path.absolute().parent / os.path.expanduser(node.value)  # noqa: PTH111 (never raises)
        if kind is bool:
            if node.value.casefold() not in _SWITCH:
                raise ValueError("expected true or false")
            return _SWITCH[node.value.casefold()]
        if get_origin(kind) is Literal:
            if node.value.casefold() not in get_args(kind):
                raise ValueError(f"expected {' or '.join(get_args(kind))}")
            return node.value.casefold()
        try:
            value = msgspec.convert(node.value, kind, strict=False)
        except msgspec.ValidationError as error:
            message = re.sub("`float`", "a number", re.sub("`int`", "a whole number", str(error)))
            raise ValueError(
                message.replace(", got `str`", ", in plain digits with no unit").lower()
            ) from None
        # Much of the world writes thousands so, and a limit that is read too low deletes what is beyond it.
        if (isinstance(value, int) or name.endswith("_mb")) and _POINT_OF_THOUSANDS.fullmatch(node.value):
            raise ValueError("a point may mark thousands or a fraction: write the number in plain digits")
        return value

    def _settings(self, node: yaml.Node, kind: Any) -> Any:
        fields = {field.name: field for field in msgspec.structs.fields(kind)}
        place = {key: _place(self._path, node.start_mark) for key in fields if fields[key].type is Place}
        if isinstance(node, yaml.ScalarNode) and issubclass(kind, Section):
            return kind() if self._scalar(node, bool) else None
        if isinstance(node, yaml.ScalarNode) and hasattr(kind, "from_text"):
            return msgspec.structs.replace(kind.from_text(node.value), **place)
        known = [key for key in fields if key not in place]
        if not isinstance(node, yaml.MappingNode):
            raise ValueError(f"expected lines of `key: value`, with keys among {', '.join(known)}")
        values: dict[str, Any] = {}
        seen = set()
        for key_node, value in node.value:
            key = self._key(key_node, known)
            if key in seen:
                raise self._error(key_node, f"`{key}` is given twice")
            seen.add(key)
            value_kind = _without_none(fields[key].type)
            if not _is_empty(value):
                values[key] = self.read(value, value_kind, key)
            elif _is_a(value_kind, Section):
                raise self._error(key_node, f"write `{key}: true` or `{key}: false`")
        for key in known:
            if fields[key].required and key not in values:
                raise ValueError(f"`{key}` is missing")
        return kind(**values, **place)

    def _key(self, node: yaml.Node, known: list[str]) -> str:
        text = node.value if isinstance(node, yaml.ScalarNode) else ""
        key = re.sub(r"[-\s]+", "_", text.strip().casefold())
        if key in known:
            return key
        word = re.split(r"[:=]", text)[0]
        near = difflib.get_close_matches(word.casefold(), known, n=1)
        hint = f"Did you mean `{near[0]}`?" if near else f"The keys here are {', '.join(known)}."
        raise self._error(node, f"unknown key {word!r}. {hint}")
