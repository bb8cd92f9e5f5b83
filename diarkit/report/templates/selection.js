// What is selected, and the steps from turn to turn.
import { findTurnsWithin, listTurnsInOrder } from "./edits.js";
import { getCurrentLanes, getSpeakerName } from "./meeting.js";
import { $, addListener, emitEvent, formatSpan, showStatus } from "./page.js";
import { cursor, playFrom } from "./player.js";
import { isInView, revealTime, view } from "./view.js";

// `span` is { start, end, lane }, where a lane of null stands for all. One with a `row` is only there to be heard.
// `lane` is the highlighted one: the span's, if there is a span. `hasKeyboard` is whether letters and digits are commands.
export const selection = { span: null, lane: null, hasKeyboard: true };
const visitedTurnKeys = new Set();

export const isEditable = () => Boolean(selection.span && !selection.span.row);
export const formatConfidence = (confidence) => (confidence === null ? "" : `, ${Math.round(100 * confidence)}% sure`);

// The turn that the selection is, if it is exactly one.
export function getSelectedTurn() {
  const { lane, start, end } = selection.span ?? {};
  const [turn] = isEditable() ? findTurnsWithin(getCurrentLanes()[lane]?.turns ?? [], start, end) : [];
  return turn?.[0] === start && turn?.[1] === end ? turn : undefined;
}

export function select(span, title) {
  selection.span = span;
  if (span) {
    selection.lane = span.lane ?? null;
    selection.hasKeyboard = true;
  }
  title ??= span &&
    (getSelectedTurn() ? getSpeakerName(span.lane) : `Selected in ${getSpeakerName(span.lane) ?? "all lanes"}`);
  showStatus(
    span ? `${title}, ${formatSpan(span.start, span.end)}${formatConfidence(getSelectedTurn()?.[2] ?? null)}` : "",
  );
  emitEvent("select");
}

export function selectLane(lane) {
  selection.lane = lane;
  select(null);
}

const getRowElement = (lane) => document.querySelector(`[data-row="${lane}"]`) ?? $("lanes").parentNode;

// Return whether some of the span is in the timeline's view, and its lane is in the window below the toolbar.
export function isVisible({ lane, start, end }) {
  const { top, bottom } = getRowElement(lane).getBoundingClientRect();
  const windowTop = Math.max($("edit-tools").getBoundingClientRect().bottom, 0);
  return end >= view.start && start <= view.start + view.span && bottom > windowTop && top < innerHeight;
}

// The lane's turn at a time, or nothing.
export function selectAt(lane, time) {
  const [turn] = findTurnsWithin(getCurrentLanes()[lane].turns, time, time + 1e-4);
  select(turn ? { lane, start: turn[0], end: turn[1] } : null);
}

export function playTurn({ lane, start, end }) {
  revealTime(start);
  select({ lane, start, end });
  if (!isVisible(selection.span)) getRowElement(lane).scrollIntoView({ block: "center" });
  playFrom(start, end);
}

// From the selected turn while the cursor is in it; else from the cursor, or from the view if that lies elsewhere.
export function stepTurn(direction, sameSpeaker) {
  const { span, lane } = selection;
  const turns = listTurnsInOrder(getCurrentLanes()).filter((turn) =>
    !sameSpeaker || lane === null || turn.lane === lane
  );
  const here = cursor.placed && isInView(cursor.time);
  const from = here ? cursor.time : view.start + (direction > 0 ? 0 : view.span);
  let turn = direction > 0 ? turns.find(({ start }) => start >= from) : turns.findLast(({ start }) => start < from);
  if (getSelectedTurn() && here && span.start <= cursor.time && cursor.time <= span.end + 0.05) {
    turn = turns[turns.findIndex((turn) => turn.lane === span.lane && turn.start === span.start) + direction];
  }
  if (turn) playTurn(turn);
}

// The least sure of the turns that were neither edited nor visited so.
export function stepToLeastConfident() {
  const getTurnKey = ({ lane, start }) => `${lane} ${start}`;
  const rated = listTurnsInOrder(getCurrentLanes()).filter(({ confidence }) => confidence !== null);
  if (rated.every((turn) => visitedTurnKeys.has(getTurnKey(turn)))) visitedTurnKeys.clear();
  const [turn] = rated.filter((turn) => !visitedTurnKeys.has(getTurnKey(turn))).sort((a, b) =>
    a.confidence - b.confidence
  );
  if (!turn) return showStatus("No turn here has a confidence.");
  visitedTurnKeys.add(getTurnKey(turn));
  playTurn(turn);
}

// The selection follows a speaker who is merged into another.
addListener("edit", () => {
  const targetLane = getCurrentLanes()[selection.lane]?.into;
  if (targetLane === undefined) return;
  if (isEditable()) select({ ...selection.span, lane: targetLane });
  else selectLane(targetLane);
});
addListener("load", () => (selection.span || selection.lane !== null) && selectLane(null));

// Keys that follow a click elsewhere on the page, or a selection of text, are not meant for the timeline.
document.addEventListener("pointerdown", ({ target }) => {
  selection.hasKeyboard = $("editor").contains(target);
  if (target.closest("#transcript")) selectLane(null);
  if ($("stage").contains(target)) getSelection().removeAllRanges();
}, { capture: true });
document.addEventListener("selectionchange", () => {
  if (getSelection().isCollapsed) return;
  selectLane(null);
  selection.hasKeyboard = false;
});
