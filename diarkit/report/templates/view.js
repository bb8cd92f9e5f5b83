// Which stretch of the meeting is in view.
import { $, clamp, data, emitEvent } from "./page.js";

const MIN_VIEW_SECONDS = Math.min(2, data.length);

export const view = { start: 0, span: data.length, width: 1 };
export const toX = (time) => ((time - view.start) / view.span) * view.width;
export const toTime = (x) => view.start + (x / view.width) * view.span;
export const isInView = (time) => view.start <= time && time <= view.start + view.span;

export function setView(start, span) {
  view.span = clamp(span, MIN_VIEW_SECONDS, data.length);
  view.start = clamp(start, 0, data.length - view.span);
  Object.assign($("stage").dataset, { start: view.start, span: view.span });
  $("window").style.left = `${(100 * view.start) / data.length}%`;
  $("window").style.width = `${(100 * view.span) / data.length}%`;
  emitEvent("view");
}

// The time `anchor` stays where it is.
export function zoomView(factor, anchor) {
  const span = clamp(view.span / factor, MIN_VIEW_SECONDS, data.length);
  setView(anchor - ((anchor - view.start) * span) / view.span, span);
}

export function revealTime(time) {
  if (!isInView(time)) setView(time - view.span / 10, view.span);
}
