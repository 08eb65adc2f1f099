// Plays one sound at a time, and moves its cursor.
import { $, toast } from "./common.js";

const audio = Object.assign(document.createElement("audio"), { id: "player" });
document.body.append(audio);
let current = null; // the frame whose sound is loaded
let tick;

function show() {
  cancelAnimationFrame(tick);
  const at = audio.currentTime / current.dataset.seconds;
  current.style.setProperty("--at", at);
  current.classList.toggle("playing", !audio.paused);
  current.classList.toggle("heard", !audio.ended && (at > 0 || !audio.paused));
  $("button", current).setAttribute("aria-label", audio.paused ? "Play" : "Pause");
  if (audio.paused) return;
  const scroll = $(".scroll", current);
  scroll.scrollLeft = at * scroll.scrollWidth - scroll.clientWidth / 2;
  tick = requestAnimationFrame(show);
}

export const isPlayingIn = (element) => !audio.paused && element.contains(current);
export const stop = () => audio.pause();

// `from` is a share of its length.
export function play(frame, from) {
  if (frame !== current || audio.error) {
    audio.pause();
    if (current) show();
    current?.classList.remove("heard");
    current = frame;
    audio.src = $("button", frame).dataset.sound;
  }
  if (from !== undefined) audio.currentTime = from * frame.dataset.seconds;
  audio.play().catch(({ name }) => name === "NotSupportedError" && toast("The sound could not be loaded."));
}

export function toggle(frame) {
  if (isPlayingIn(frame)) stop();
  else play(frame);
}

for (const event of ["play", "pause", "ended", "seeked"]) audio.addEventListener(event, show);

document.addEventListener("click", (event) => {
  const frame = event.target.closest(".frame:not(.mute)");
  const plot = event.target.closest(".plot")?.getBoundingClientRect();
  if (frame && plot) play(frame, (event.clientX - plot.left) / plot.width);
  else if (frame && event.target.closest("button")) toggle(frame);
});
