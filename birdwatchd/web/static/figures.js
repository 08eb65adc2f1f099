// Fetches each card's spectrogram as it comes into view. One at a time, so that health and verdicts never queue.
import { $, $$, ask } from "./common.js";

const RETRY_MS = 5000;
const waiting = new Set();
let isFetching = false;

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) waiting[isIntersecting ? "add" : "delete"](target);
    fetchWaiting();
  },
  { rootMargin: "300px" },
);

async function fetchWaiting() {
  if (isFetching) return;
  isFetching = true;
  for (const figure of waiting) {
    waiting.delete(figure);
    observer.unobserve(figure);
    try {
      const reply = await ask(figure.dataset.source);
      if (reply.ok) figure.innerHTML = await reply.text();
      else figure.replaceChildren(whyNot(await reply.text()));
      figure.dataset.drawn = "";
      fit(figure);
    } catch {
      setTimeout(() => observer.observe(figure), RETRY_MS);
    }
  }
  isFetching = false;
}

const whyNot = (text) => Object.assign(document.createElement("p"), { className: "why-not", textContent: text });

function fit(figure) {
  const frame = $(".frame", figure);
  frame?.style.setProperty("--seconds", frame.dataset.seconds);
}

export function watchFigures() {
  for (const figure of $$(".figure")) {
    if ("drawn" in figure.dataset) fit(figure);
    else observer.observe(figure);
  }
}

document.addEventListener("renewed", watchFigures);
