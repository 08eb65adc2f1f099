// The keyboard, the reader's settings, and the start of all the rest.
import { $, $$, stored } from "./common.js";
import { watchFigures } from "./figures.js";
import { keepLive } from "./live.js";
import { toggle } from "./player.js";
import { undo } from "./verdicts.js";

function applySettings() {
  for (const box of $$("[data-setting]")) box.checked = stored.setting(box.dataset.setting);
  document.body.classList.toggle("no-traces", !stored.setting("traces"));
}

function set(name, on) {
  stored.set(name, on);
  applySettings();
}

// The one that has the focus, or else the one that the view is about.
const chosenCard = () => document.activeElement.closest(".card") ?? $(".card.large");

function move(step) {
  const cards = $$(".card");
  const at = cards.indexOf(document.activeElement.closest(".card"));
  const next = at < 0 ? cards.find((card) => card.getBoundingClientRect().top > 0) : cards[at + step];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

const press = (verdict) => () => chosenCard()?.querySelector(`[value=${verdict}]`).click();
const KEYS = {
  j: () => move(1),
  k: () => move(-1),
  r: press("right"),
  w: press("wrong"),
  o: press("other"),
  u: press("unsure"),
  z: () => undo(chosenCard()),
  t: () => set("traces", !stored.setting("traces")),
  "?": () => $("#keys").showModal(),
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || !stored.setting("keys")) return;
  if ($("dialog[open]") || event.target.matches("input:not([type=checkbox])")) return;
  const frame = chosenCard()?.querySelector(".frame:not(.mute)");
  const action = key === " " && frame && !event.target.matches("button, input") ? () => toggle(frame) : KEYS[key];
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not judge the whole queue.
  if (!event.repeat || "jk".includes(key)) action();
});

document.addEventListener("change", ({ target }) => {
  if (target.dataset.setting) set(target.dataset.setting, target.checked);
});
document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-close]")) target.closest("dialog").close();
  if (target.dataset.open) document.getElementById(target.dataset.open).showModal();
});
document.addEventListener("renewed", applySettings);

applySettings();
watchFigures();
keepLive();
