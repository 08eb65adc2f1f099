export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

const TIMEOUT_MS = 15000;
const TOAST_MS = 6000;

// A POST if there are fields. The header tells the server that no other site is asking.
export function ask(address, fields, timeoutMs = TIMEOUT_MS) {
  const post = fields ? { method: "POST", body: new URLSearchParams(fields) } : {};
  return fetch(address, { headers: { "X-Birdwatchd": "1" }, signal: AbortSignal.timeout(timeoutMs), ...post });
}

// Settings are on until they are turned off. A browser may refuse to store them.
const settings = {};
export const stored = {
  setting: (name) => settings[name] !== false,
  set(name, on) {
    settings[name] = on;
    try {
      localStorage.birdwatchd = JSON.stringify(settings);
    } catch {}
  },
};
try {
  Object.assign(settings, JSON.parse(localStorage.birdwatchd));
} catch {}

let fading;
export function toast(text, { undoable = false } = {}) {
  const box = $("#toast");
  const show = (on) => {
    box.classList.toggle("shown", on);
    $("button", box).hidden = !(on && undoable);
  };
  $("span", box).textContent = text;
  show(true);
  clearTimeout(fading);
  fading = setTimeout(() => show(false), TOAST_MS);
}
