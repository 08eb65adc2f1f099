// Keeps the view and the station's health up to date, and says so when it cannot.
import { $, ask, parse } from "./common.js";
import { isPlayingIn } from "./player.js";

const POLL_MS = 2000;
const SILENCE_MS = 10000; // with no answer, after which the page says so
let answered = Date.now();
let shownSince = answered;
let renewals = 0;

// A card that is in use stays, even if newer birds or its verdict have pushed it out of the list.
const isInUse = (node) =>
  node.matches?.(".cards .card") &&
  (isPlayingIn(node) || node.isJudged || node.contains(document.activeElement));

const isSame = (old, fresh) => old.nodeName === fresh.nodeName && old.id === fresh.id;

// Makes `old` like `fresh` with the least change, so that focus, scrolling and drawn figures stay.
export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches(".figure") && (old.dataset.state === fresh.dataset.state || isPlayingIn(old))) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old.matches(".figure")) return old.replaceChildren(...fresh.childNodes);

  const wanted = new Set([...fresh.children].map((one) => one.id));
  for (const one of [...old.children]) if (one.id && !wanted.has(one.id) && !isInUse(one)) one.remove();
  const byId = new Map([...old.children].filter((one) => one.id).map((one) => [one.id, one]));
  let place = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const isKept = (node) => node?.id && !wanted.has(node.id);
    if (!child.id || byId.has(child.id)) while (isKept(place)) place = place.nextSibling;
    const match = byId.get(child.id) ?? (place && isSame(place, child) ? place : null);
    if (match && match === place) place = place.nextSibling;
    else old.insertBefore(match ?? child, place);
    if (match) morph(match, child);
    else if (child.matches?.(".cards .card, .hours li")) child.classList.add("arrived");
  }
  while (place) {
    const next = place.nextSibling;
    if (!isInUse(place)) place.remove();
    place = next;
  }
}

export async function renew(address = location.href) {
  const turn = ++renewals;
  const reply = await ask(address);
  const fresh = parse(await reply.text());
  if (turn !== renewals || !$("main", fresh)) return;
  document.title = fresh.title;
  morph($("main"), $("main", fresh));
  document.dispatchEvent(new Event("renewed"));
}

async function poll() {
  const { version, health } = await (await ask(`live${location.search}`, null, SILENCE_MS)).json();
  answered = Date.now();
  for (const fresh of parse(health).body.children) morph(document.getElementById(fresh.id), fresh);
  showAge();
  const { refresh, version: shown } = $("main").dataset;
  if (refresh === "always" || (refresh === "change" && version !== shown)) await renew();
}

function span(seconds) {
  if (seconds >= 7200) return `${Math.floor(seconds / 3600)} h`;
  return seconds >= 120 ? `${Math.floor(seconds / 60)} min` : `${Math.round(seconds)} s`;
}

function showAge() {
  const pill = $("#pill");
  const isLost = !document.hidden && Date.now() - Math.max(answered, shownSince) > SILENCE_MS;
  if (pill) $("small", pill).textContent = `${span(+pill.dataset.age + (Date.now() - answered) / 1000)} ago`;
  if (pill && isLost) {
    pill.className = "pill fault";
    $("b", pill).textContent = "No answer";
  }
  const time = new Date(answered).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  const text = isLost ? `No answer from birdwatchd. This page shows how things were on ${time}.` : "";
  const notice = $("#offline");
  if (notice.textContent !== text) Object.assign(notice, { textContent: text, hidden: !isLost });
}

export async function keepLive() {
  let wake;
  document.addEventListener("visibilitychange", () => {
    shownSince = Date.now();
    wake?.();
  });
  setInterval(showAge, 1000);
  for (;;) {
    await new Promise((resolve) => setTimeout((wake = resolve), POLL_MS));
    if (!document.hidden) await poll().catch(() => {}); // showAge tells of it
  }
}
