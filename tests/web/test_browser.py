import re

from playwright.sync_api import expect

from birdwatchd.models.species import Species
from tests.store.stored import ROBIN, WREN

OWL = Species("Strix aluco", "Tawny Owl")


def test_every_view_fits_the_screen_and_names_stay_text(garden, visit):
    page = visit(garden.app(), "?days=7")
    single = page.locator("#hours li", has_text=garden.ODD.common_name).locator(".s1").bounding_box()
    assert single["width"] >= 9 and single["height"] >= 16
    page.locator("#hours").get_by_role("link", name=garden.ODD.common_name, exact=True).click()
    expect(page.locator("h1")).to_have_text(garden.ODD.common_name)
    base = page.url.partition("species")[0]
    for path in [None, "", "days", "species", "detections", "review", "learning", "health"]:
        if path is not None:
            page.goto(base + path)
        for width in (1280, 320):
            page.set_viewport_size({"width": width, "height": 740})
            assert page.evaluate("[document.documentElement.scrollWidth, document.scripts.length]") == [
                width,
                1,
            ]


def test_news_arrives_while_a_clip_plays_on_and_so_does_the_stations_silence(garden, visit):
    page = visit(garden.app())
    expect(page.locator("#pill")).to_contain_text("Listening")
    page.get_by_role("button", name="Play").click()
    player, card = page.locator("#player"), page.locator(f"#d-{garden.wren}")
    player.evaluate("audio => { audio.loop = true; audio.onpause = () => window.paused = true }")
    expect(card.locator(".cursor")).to_be_visible()
    first_x = card.locator(".cursor").bounding_box()["x"]
    garden.hear(OWL)
    garden.health["sources"]["mic"] |= {"state": "silent", "detail": "is its cable out?"}
    expect(page.locator("#hours li", has_text="Tawny Owl")).to_contain_text("New")
    expect(page.locator(".card h2")).to_have_text(["Tawny Owl", "Eurasian Wren"])
    expect(page.locator("#notices")).to_contain_text("mic Silent. Is its cable out?")
    expect(card.get_by_role("button", name="Pause")).to_be_visible()
    assert card.locator(".cursor").bounding_box()["x"] != first_x and not page.evaluate("window.paused")


def test_a_page_that_gets_no_answer_says_so_with_its_age(garden, visit):
    page = visit(garden.app(), "days")
    page.route("**/live*", lambda route: route.abort())
    page.clock.set_system_time(garden.now.timestamp() + 3 * 3600 + 600)
    expect(page.locator("#pill")).to_have_text(re.compile(r"No answer\s*3 h ago"))
    expect(page.locator("#offline")).to_be_visible()


def test_the_queue_is_worked_with_keys_and_each_step_is_undone(garden, visit):
    garden.hear(WREN, 0.8)
    owl = garden.hear(OWL)
    page = visit(garden.app(), "review", 1280)
    card, keys = page.locator(".card.large"), page.keyboard
    expect(card).to_have_attribute("data-id", owl)
    keys.press("w")
    expect(card).to_have_attribute("data-id", garden.wren)
    keys.press("o")
    keys.type("goldcr")
    keys.press("Enter")
    expect(page.locator("#heading")).to_contain_text("2 checked")
    assert (garden.row(owl).verdict, garden.row(garden.wren).scientific_name) == ("wrong", "Regulus regulus")
    for undone in (garden.wren, owl):
        keys.press("z")
        expect(card).to_have_attribute("data-id", undone)
        assert garden.row(undone).verdict is None
    page.goto(page.url.replace("review", "detections"))
    for key in "jjku":
        keys.press(key)
    expect(page.locator(f"#d-{owl}")).to_have_attribute("data-verdict", "unsure")


def test_a_tap_asks_for_the_password_once_and_the_card_stays_for_its_undo(garden, visit):
    page = visit(garden.app(host="0.0.0.0", password="sésame"))
    page.get_by_role("button", name="Wrong").click()
    for password in ("guess", "sésame"):
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()
        if password == "guess":
            expect(page.locator("#signing")).to_contain_text("That is not the password")
    expect(page.locator("#heading")).to_contain_text("0 species")
    page.locator(".card").get_by_role("button", name="Undo").click()
    expect(page.locator("#heading")).to_contain_text("1 species")


def test_a_browser_without_script_can_hear_and_judge(garden, visit):
    page = visit(garden.app(), f"detection?id={garden.wren}", java_script_enabled=False)
    expect(page.locator("audio")).to_be_visible()
    page.get_by_label("It is another species").fill("robin")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("h1")).to_have_text(ROBIN.common_name)
