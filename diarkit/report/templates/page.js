// What the page was given, and small things that every part of it uses.
export const $ = (id) => document.getElementById(id);
export const data = JSON.parse($("data").textContent);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const showStatus = (text) => ($("status").textContent = text);
export const getLaneColour = (lane) => data.lanes[lane]?.colour ?? data.colours[lane % data.colours.length];

const NOTIFICATION_MILLISECONDS = 5000;
let notificationTimer;

// Show `text` at the edge of the window, wherever the page is scrolled to.
export function notify(text) {
  showStatus(text);
  $("notification").textContent = text;
  clearTimeout(notificationTimer);
  notificationTimer = setTimeout(() => ($("notification").textContent = ""), NOTIFICATION_MILLISECONDS);
}

export function formatTime(time, digits = 0) {
  const rounded = Number(time.toFixed(digits));
  const seconds = (rounded % 60).toFixed(digits).padStart(digits ? 3 + digits : 2, "0");
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

export const formatSpan = (start, end) =>
  `${formatTime(start, 1)} to ${formatTime(end, 1)} (${(end - start).toFixed(1)} s)`;

// Strings among the children become text, never markup.
export function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const createColourDot = (lane) =>
  createElement("i", { className: "dot", style: `background: ${getLaneColour(lane)}` });

export function downloadFile(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  createElement("a", { href, download: name }).click();
}

// The parts tell each other of: "edit", "preview" (of a drag), "load" (of stored edits), "view", "select"
// and "cursor".
const events = new EventTarget();
export const emitEvent = (name) => events.dispatchEvent(new Event(name));
export const addListener = (names, action) =>
  names.split(" ").forEach((name) => events.addEventListener(name, () => action()));
