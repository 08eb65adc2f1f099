// Verdicts and their undoing, the choice of another species, and the password.
import { $, $$, ask, parse, stored, toast } from "./common.js";
import { morph, renew } from "./live.js";
import { play, stop } from "./player.js";

const given = []; // the ids of this page's verdicts, for undo
const naming = $("#naming");
const signing = $("#signing");
const isQueue = () => location.pathname.endsWith("/review");
let isBusy = false;
let beingNamed = null;

// Resolves to the reply, having asked for the password if need be. Rejects with a message for the user.
async function change(address, fields) {
  const reply = await ask(address, fields).catch(() => {
    throw new Error("No answer from birdwatchd, so that may not have been saved.");
  });
  if (reply.status === 401) {
    signing.returnValue = "";
    signing.showModal();
    await new Promise((resolve) => signing.addEventListener("close", resolve, { once: true }));
    if (signing.returnValue) return change(address, fields);
  }
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

async function showInQueue(id) {
  const address = new URL(location);
  for (const name of ["id", "part"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
  if (id) address.searchParams.set("id", id);
  stop();
  await renew(address);
  const card = $(".card.large");
  card?.focus({ preventScroll: true });
  const frame = card && $(".frame:not(.mute)", card);
  if (frame && stored.setting("autoplay")) play(frame);
}

async function judge(id, verdict, species = "") {
  if (isBusy) return; // a second press would judge a detection that has not been seen
  isBusy = true;
  try {
    const { card: html, changed } = await (await change(`verdict${location.search}`, { id, verdict, species })).json();
    const fresh = $(".card", parse(html));
    const [card] = $$(".card").filter((one) => one.dataset.id === id);
    naming.close();
    if (verdict === "undo" && given.includes(id)) given.splice(given.lastIndexOf(id), 1);
    else if (verdict !== "undo" && changed) given.push(id);
    const name = $("h2", fresh).textContent;
    const text = { undo: `Undone: ${name}`, other: `Now counted as ${name}` }[verdict] ?? `${name}: ${verdict}`;
    toast(text, { undoable: verdict !== "undo" && changed });
    if (isQueue() && !card?.matches(".example .card")) return await showInQueue(verdict === "undo" && id);
    if (card) {
      const hadFocus = card.contains(document.activeElement);
      card.isJudged = true;
      card.dataset.verdict = fresh.dataset.verdict;
      for (const part of ["header", ".verdicts"]) morph($(part, card), $(part, fresh));
      if (hadFocus && !card.contains(document.activeElement)) card.focus();
    }
    if ($("main").dataset.refresh === "verdict") await renew();
  } finally {
    isBusy = false;
  }
}

const complain = (error) => toast(error.message);

export function undo(card) {
  const id = given.at(-1) ?? (card?.dataset.verdict && card.dataset.id);
  if (id) judge(id, "undo").catch(complain);
  else toast("There is nothing to undo.");
}

async function suggest() {
  const typed = $("input", naming).value;
  const reply = await ask(`names?${new URLSearchParams({ q: typed })}`);
  const found = reply.ok ? await reply.json() : [];
  if (typed !== $("input", naming).value) return;
  const choices = found.map(({ scientific_name, common_name }) => {
    const button = Object.assign(document.createElement("button"), { value: scientific_name, formNoValidate: true });
    button.append(common_name, " ", Object.assign(document.createElement("i"), { textContent: scientific_name }));
    return button;
  });
  if (choices.length === 1) choices[0].className = "first";
  $(".choices", naming).replaceChildren(...choices);
}

function askForSpecies(id) {
  beingNamed = id;
  $("form", naming).reset();
  $(".error", naming).textContent = "";
  $(".choices", naming).replaceChildren();
  naming.showModal();
  suggest().catch(() => {});
}

// Enter takes the only suggestion, or else the name as it is typed: never the first of several.
naming.addEventListener("keydown", async (event) => {
  const stops = $$("input, .choices button", naming);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const isEnter = event.key === "Enter" && event.target === stops[0];
  if (step || isEnter) event.preventDefault();
  if (step) stops[stops.indexOf(event.target) + step]?.focus();
  if (isEnter) {
    await suggest().catch(() => {});
    $("form", naming).requestSubmit($(".first", naming));
  }
});
$("input", naming).addEventListener("input", () => suggest().catch(() => {}));
$("[data-undo]").addEventListener("click", () => undo());

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const { target: form, submitter } = event;
  const address = form.getAttribute("action");
  const showError = (error) => ($(".error", form).textContent = error.message);
  if (form.matches(".verdicts")) {
    const { id } = form.closest(".card").dataset;
    if (submitter.value === "other") askForSpecies(id);
    else judge(id, submitter.value).catch(complain);
  } else if (naming.contains(form)) {
    judge(beingNamed, "other", submitter?.value || form.species.value).catch(showError);
  } else if (form.matches(".password")) {
    const done = () => (signing.open ? signing.close("signed in") : location.assign("./"));
    change(address, { password: form.password.value }).then(done, showError);
  } else {
    change(address, { [submitter.name]: submitter.value }).then(() => renew(), complain);
  }
});
