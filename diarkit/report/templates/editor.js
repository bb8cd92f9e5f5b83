// The editing commands. Each applies only to a selection or a cursor that is on screen, and says what it did.
import {
  addSpan,
  appendSpeaker,
  assignSelection,
  findTurnsWithin,
  joinTurns,
  mergeLanes,
  moveEdge,
  removeSelection,
  splitTurn,
} from "./edits.js";
import { applyEdit, getCurrentLanes, getSpeakerName, loadStoredEdits, moveInHistory } from "./meeting.js";
import { clamp, data, formatSpan, formatTime, notify } from "./page.js";
import { cursor, placeCursor } from "./player.js";
import { getSelectedTurn, isEditable, isVisible, select, selectAt, selection, selectLane } from "./selection.js";
import { revealTime } from "./view.js";

const NEW_TURN_SECONDS = 1;
const MAX_JOIN_GAP_SECONDS = 5; // unless the selection spans the gap
const MIN_MARKED_TURN_SECONDS = 0.1;
const UNCHANGED = "Nothing was changed.";

export const listSpeakerLanes = () =>
  [...getCurrentLanes().keys()].filter((lane) => getCurrentLanes()[lane].name !== null);
const describeSpan = ({ lane, start, end }) =>
  `${getSpeakerName(lane) ?? "everyone"}'s speech at ${formatSpan(start, end)}`;
const reject = (reason) => notify(`${reason} ${UNCHANGED}`);

// Return the selected span. If there is none on screen, tell the user, and return undefined.
function requireSelection() {
  loadStoredEdits();
  if (!isEditable()) return reject("Select a turn or a stretch first.");
  return isVisible(selection.span) ? selection.span : reject("The selection is out of view.");
}

// The same for the cursor's time, in `lane`.
function requireCursor(lane) {
  const { time, placed } = cursor;
  return placed && isVisible({ lane, start: time, end: time }) ? time : reject("The cursor is not in view.");
}

// `target` is a lane, or "new".
export function assignSelectedSpeech(target) {
  const span = requireSelection();
  if (!span) return;
  const lanes = target === "new" ? appendSpeaker(getCurrentLanes()) : getCurrentLanes();
  const lane = target === "new" ? lanes.length - 1 : target;
  const result = assignSelection(lanes, span, lane);
  if (result === lanes) {
    return reject(target === "new" ? "The selection is too short." : `That is ${getSpeakerName(lane)}.`);
  }
  applyEdit(`Gave ${describeSpan(span)} to ${lanes[lane].name}`, () => result);
  select({ ...span, lane });
}

export function mergeSpeaker(target) {
  loadStoredEdits();
  const { lane, span } = selection;
  if (lane === null) return reject("Select a turn of the speaker who is to be merged.");
  if (!isVisible(span ?? { lane, start: 0, end: data.length })) return reject("The selection is out of view.");
  if (
    !applyEdit(
      `Merged ${getSpeakerName(lane)} into ${getSpeakerName(target)}`,
      (lanes) => mergeLanes(lanes, lane, target),
    )
  ) {
    return reject(`That is ${getSpeakerName(lane)}.`);
  }
  select(null);
}

export function splitAtCursor() {
  const span = requireSelection();
  if (!span) return;
  const { lane, start, end } = span;
  const time = requireCursor(lane);
  if (time === undefined) return;
  const isInside = lane !== null && start <= time && time <= end;
  if (
    !isInside ||
    !applyEdit(
      `Split ${getSpeakerName(lane)}'s turn at ${formatTime(time, 1)}`,
      (lanes) => splitTurn(lanes, lane, time),
    )
  ) {
    return reject("Put the cursor inside the selected turn to split it: click the turn again.");
  }
  placeCursor(time);
  selectAt(lane, time + 0.001);
}

export function joinSelection() {
  const span = requireSelection();
  if (!span) return;
  const turns = getCurrentLanes()[span.lane]?.turns ?? [];
  const selectedTurns = findTurnsWithin(turns, span.start, span.end);
  const [first] = selectedTurns;
  if (!first) return reject("Select a turn, to join it with that speaker's next.");
  const last = selectedTurns.length > 1 ? selectedTurns.at(-1) : turns[turns.indexOf(first) + 1];
  if (!last) return reject("This speaker has no later turn to join it with.");
  if (selectedTurns.length === 1 && last[0] - first[1] > MAX_JOIN_GAP_SECONDS) {
    return reject(
      `This speaker's next turn is at ${formatTime(last[0], 1)}. To join them, select a stretch over both.`,
    );
  }
  applyEdit(
    `Joined ${getSpeakerName(span.lane)}'s turns into ${formatSpan(first[0], last[1])}`,
    (lanes) => joinTurns(lanes, span),
  );
  selectAt(span.lane, first[0]);
}

// Add the selected stretch, or else a turn at the cursor, to the selected lane or else to a new speaker.
export function addTurn() {
  loadStoredEdits();
  const hasStretch = isEditable() && !getSelectedTurn();
  const start = hasStretch ? requireSelection()?.start : requireCursor(selection.lane);
  if (start === undefined) return;
  const end = Math.min(hasStretch ? selection.span.end : start + NEW_TURN_SECONDS, data.length);
  const lanes = selection.lane === null ? appendSpeaker(getCurrentLanes()) : getCurrentLanes();
  const lane = selection.lane ?? lanes.length - 1;
  const result = addSpan(lanes, lane, start, end);
  if (result === lanes) {
    const hasTurn = findTurnsWithin(lanes[lane].turns, start, end).length;
    return reject(hasTurn ? `${getSpeakerName(lane)} has a turn there already.` : "There is no room for a turn there.");
  }
  applyEdit(`Added ${formatSpan(start, end)} to ${lanes[lane].name}`, () => result);
  selectAt(lane, start + 0.001);
}

export function deleteSelection() {
  const span = requireSelection();
  if (!span) return;
  if (applyEdit(`Deleted ${describeSpan(span)}`, (lanes) => removeSelection(lanes, span))) select(null);
  else reject("The selection holds no speech.");
}

// Move the start (`side` 0) or the end (1) of `turn` to `time`, and select the result.
export function moveTurnEdge(lane, turn, side, time) {
  const description = `Moved the ${side ? "end" : "start"} of ${getSpeakerName(lane)}'s turn at ${
    formatTime(turn[side], 1)
  }`;
  applyEdit(
    description,
    (lanes) => (lanes[lane]?.turns.includes(turn) ? moveEdge(lanes, lane, turn, side, time) : lanes),
  );
  selectAt(lane, side ? turn[0] : turn[1] - 0.001);
}

// The cursor becomes the start (`side` 0) or the end (1) of the selected turn, or else of a selected stretch.
export function markEdge(side) {
  const turn = getSelectedTurn();
  if (!turn) return markStretchEdge(side);
  const span = requireSelection();
  const time = span && requireCursor(span.lane);
  if (time === undefined) return;
  if ((side ? time - turn[0] : turn[1] - time) < MIN_MARKED_TURN_SECONDS) {
    return reject(`Put the cursor ${side ? "after the start" : "before the end"} of the selected turn.`);
  }
  moveTurnEdge(span.lane, turn, side, time);
}

function markStretchEdge(side) {
  const { span } = selection;
  const { time } = cursor;
  const other = isEditable() ? [span.end, span.start][side] : time;
  const [start, end] = side
    ? [other < time ? other : time - NEW_TURN_SECONDS, time]
    : [time, other > time ? other : time + NEW_TURN_SECONDS];
  select({ lane: isEditable() ? span.lane : null, start: Math.max(start, 0), end: Math.min(end, data.length) });
}

// The selection moves to the lane above or below. Above the first, it is in all lanes.
export function stepLane(direction) {
  const lanes = [null, ...listSpeakerLanes()];
  const lane = lanes[clamp(lanes.indexOf(selection.span.lane) + direction, 0, lanes.length - 1)];
  select({ ...selection.span, lane });
}

export function nudgeCursor(seconds) {
  placeCursor(cursor.time + seconds);
  revealTime(cursor.time);
}

// `direction` is "undo" or "redo".
export function stepHistory(direction) {
  selectLane(null);
  moveInHistory(direction);
}
