// The cursor and the audio. Without audio the cursor still moves.
import { $, addListener, clamp, data, emitEvent, formatTime } from "./page.js";
import { isInView, revealTime, toX, view } from "./view.js";

const ICONS = { play: "M5 3v10l8-5z", pause: "M4.5 3h1.5v10H4.5zM10 3h1.5v10H10z" };

export const cursor = { time: 0, placed: false };
let audio = $("audio");
let stopTime = Infinity;
let animation;

function showCursor() {
  $("cursor").style.transform = `translateX(${clamp(toX(cursor.time), -9, view.width + 9)}px)`;
  $("clock").textContent = formatTime(cursor.time, 1);
}

// Where the user is: at the cursor if it was placed and can be seen, and else in the middle of the view.
export const getZoomAnchor = () => (cursor.placed && isInView(cursor.time) ? cursor.time : view.start + view.span / 2);

export function placeCursor(time) {
  audio?.pause();
  Object.assign(cursor, { time: clamp(time, 0, data.length), placed: true });
  emitEvent("cursor");
}

export function playFrom(start, end = Infinity) {
  Object.assign(cursor, { time: start, placed: true });
  stopTime = end;
  emitEvent("cursor");
  if (!audio) return;
  audio.currentTime = start;
  if (start >= audio.duration) audio.pause(); // or it would start again from 0
  else audio.play().catch(() => {}); // a pause may overtake it; a real failure comes as the event "error"
}

export function togglePlay() {
  if (!audio?.paused) return audio?.pause();
  const start = !cursor.placed ? view.start : cursor.time < audio.duration - 0.05 ? cursor.time : 0;
  revealTime(start);
  playFrom(start);
}

// The view follows the cursor off its edge, but not once the user has looked elsewhere.
function followPlayback() {
  const wasInView = isInView(cursor.time);
  cursor.time = Math.min(audio.currentTime, stopTime);
  if (cursor.time === stopTime) audio.pause();
  if (wasInView && cursor.time > view.start) revealTime(cursor.time);
  emitEvent("cursor");
}

function updatePlayer() {
  cancelAnimationFrame(animation);
  if (!audio) return;
  if (!audio.paused) followPlayback();
  $("play").querySelector("path").setAttribute("d", audio.paused ? ICONS.play : ICONS.pause);
  if (!audio.paused) animation = requestAnimationFrame(updatePlayer);
}

function disableAudio() {
  $("trouble").textContent = audio.src.startsWith("data:")
    ? "This browser cannot play the audio, which is MP3."
    : `The audio cannot be played. Is ${decodeURIComponent(audio.getAttribute("src"))} beside this page?`;
  $("play").disabled = true;
  audio = null;
}

addListener("cursor view", showCursor);
if (audio) {
  // A tab in the background gets no animation frames, but must still stop at the end of the turn.
  for (const event of ["play", "pause", "timeupdate"]) audio.addEventListener(event, updatePlayer);
  audio.addEventListener("ended", () => (cursor.time = audio.duration));
  audio.addEventListener("error", disableAudio, { once: true });
  $("speed").addEventListener("change", () => ($("audio").playbackRate = Number($("speed").value)));
  if (audio.error) disableAudio();
}
