// Mouse, pen and fingers on the timeline and on the bar under it.
import { getReferenceRow, rows } from "./bars.js";
import { describeChannels } from "./charts.js";
import { moveTurnEdge } from "./editor.js";
import { findTurnsWithin, moveEdge } from "./edits.js";
import { getCurrentLanes, getSpeakerName, meeting, setPreview } from "./meeting.js";
import { $, clamp, data, formatSpan, formatTime } from "./page.js";
import { placeCursor, playFrom } from "./player.js";
import { formatConfidence, getSelectedTurn, playTurn, select, selectAt, selection, selectLane } from "./selection.js";
import { setView, toTime, toX, view, zoomView } from "./view.js";

const stage = $("stage");
const HIT_TOLERANCES = { mouse: 4, pen: 8, touch: 14 }; // pixels: how near a pointer must come
const DRAG_THRESHOLDS = { mouse: 6, pen: 8, touch: 10 }; // pixels: a shorter movement is a click
const MIN_RESIZABLE_WIDTH = 24; // pixels, from which a mouse can grab the edge of a turn that is not selected

const getHitTolerance = ({ pointerType }) => HIT_TOLERANCES[pointerType] ?? HIT_TOLERANCES.mouse;
const getPointerTime = ({ clientX }) => clamp(toTime(clientX - stage.getBoundingClientRect().left), 0, data.length);

// What lies under the pointer: its time and lane, a title, and perhaps a turn or some other span to play.
function hitTest(event) {
  const [time, y] = [getPointerTime(event), event.clientY - stage.getBoundingClientRect().top];
  const [name] = [...rows].find(([, { top, height }]) => top <= y && y < top + height) ?? [];
  const tolerance = (getHitTolerance(event) * view.span) / view.width;
  const getDistance = ([start, end]) => Math.max(start - time, time - end);
  const findNearest = (spans) =>
    spans.filter((span) => getDistance(span) <= tolerance).sort((a, b) => getDistance(a) - getDistance(b))[0];
  const createPlayableTarget = (title, [start, end], row) => ({
    time,
    lane: null,
    title,
    detail: formatSpan(start, end),
    span: { start, end, row },
  });
  const lane = getCurrentLanes()[name]?.name ? Number(name) : null;
  let span;
  if (
    data.lanes[name]?.reference && y >= getReferenceRow(name).top - 1 && (span = findNearest(data.lanes[name].spoken))
  ) {
    return createPlayableTarget(`${data.lanes[name].reference}, in the reference`, span, () => getReferenceRow(name));
  }
  if (lane !== null && (span = findNearest(getCurrentLanes()[lane].turns))) {
    return {
      time,
      lane,
      turn: span,
      title: getSpeakerName(lane),
      detail: formatSpan(span[0], span[1]) + formatConfidence(span[2]),
    };
  }
  span = findNearest(data.mistakes[name] ?? []);
  if (span) return createPlayableTarget(describeMistake(span), span, () => rows.get(name));
  const detail = /^(delay\d+|weights)$/.test(name) ? describeChannels(time) : "";
  return {
    time,
    lane,
    title: formatTime(time, 1) + (findTurnsWithin(data.unscored, time, time).length ? ", not scored" : ""),
    detail,
  };
}

function describeMistake([, , reference, speaker]) {
  if (speaker === null) return `Missed: ${data.lanes[reference].reference}`;
  if (reference === null) return `False alarm: ${getSpeakerName(speaker)}`;
  return `Confusion: ${data.lanes[reference].reference} taken for ${getSpeakerName(speaker)}`;
}

// The edge within reach: { lane, turn, side }. A finger gets only the selected turn's, so that it can still move the view.
function findEdge(event, { time, lane, turn }) {
  const wide = turn && event.pointerType !== "touch" && toX(turn[1]) - toX(turn[0]) >= MIN_RESIZABLE_WIDTH;
  const selected = lane === selection.span?.lane ? getSelectedTurn() : undefined;
  for (const item of [selected, wide && turn].filter(Boolean)) {
    const side = Number(Math.abs(item[1] - time) < Math.abs(item[0] - time));
    if (Math.abs(toX(item[side]) - toX(time)) <= getHitTolerance(event)) return { lane, turn: item, side };
  }
}

function showTooltip(event) {
  const target = hitTest(event);
  const tip = Object.assign($("tip"), { hidden: false, textContent: `${target.title}\n${target.detail}`.trim() });
  const x = Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth - 4);
  tip.style.transform = `translate(${x}px, ${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px)`;
  stage.style.cursor = findEdge(event, target) ? "col-resize" : target.span || target.turn ? "pointer" : "grab";
}

// A second click on a turn puts the cursor there, to split it.
function handleClick({ time, lane, turn, span, title }) {
  if (turn && turn === getSelectedTurn()) {
    select(selection.span);
    return placeCursor(time);
  }
  if (turn) return playTurn({ lane, start: turn[0], end: turn[1] });
  selectLane(lane);
  if (span) select(span, title);
  if (span) playFrom(span.start, span.end);
  else if (lane === null) playFrom(time);
  else placeCursor(time);
}

// What a drag does, as it moves and when it ends: it moves an edge, selects a stretch, or moves the view.
function createDragHandlers(event, target) {
  const selects = event.shiftKey || $("selecting").ariaPressed === "true";
  const edge = !selects && findEdge(event, target);
  if (selects) {
    const move = (time) =>
      select({ lane: target.lane, start: Math.min(target.time, time), end: Math.max(target.time, time) });
    return { move, end: () => ($("selecting").ariaPressed = "false") };
  }
  if (!edge) return { move: (time) => setView(view.start + target.time - time, view.span) };
  const { lane, turn, side } = edge;
  const getEdgeTime = (time) => clamp(time + turn[side] - target.time, 0, data.length);
  const move = (time) => {
    const lanes = meeting.history.present;
    if (!lanes[lane]?.turns.includes(turn)) return; // another tab has changed it
    setPreview(moveEdge(lanes, lane, turn, side, getEdgeTime(time)));
    selectAt(lane, side ? turn[0] : turn[1] - 0.001);
  };
  return { move, end: (time) => moveTurnEdge(lane, turn, side, getEdgeTime(time)) };
}

// One pointer drags, and two pinch. `touches` holds where each is, across the page.
const touches = new Map();
let gesture = null;

function cancelGesture() {
  gesture = null;
  setPreview(null);
}

stage.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  document.activeElement.blur();
  stage.setPointerCapture(event.pointerId);
  touches.set(event.pointerId, event.clientX);
  const target = hitTest(event);
  if (touches.size > 1) cancelGesture();
  else gesture = { target, x: event.clientX, moved: false, ...createDragHandlers(event, target) };
});
stage.addEventListener("pointermove", (event) => {
  const before = touches.get(event.pointerId);
  if (before === undefined) return showTooltip(event);
  const other = [...touches].find(([id]) => id !== event.pointerId)?.[1];
  touches.set(event.pointerId, event.clientX);
  $("tip").hidden = true;
  const threshold = DRAG_THRESHOLDS[event.pointerType] ?? DRAG_THRESHOLDS.mouse;
  if (other !== undefined) {
    const getSeparation = (x) => Math.max(Math.abs(x - other), 20);
    zoomView(getSeparation(event.clientX) / getSeparation(before), getPointerTime({ clientX: other }));
  } else if (gesture && (gesture.moved ||= Math.abs(event.clientX - gesture.x) > threshold)) {
    gesture.move(getPointerTime(event));
  }
});
stage.addEventListener("pointerup", (event) => {
  if (!touches.delete(event.pointerId) || !gesture) return;
  if (gesture.moved) gesture.end?.(getPointerTime(event));
  else handleClick(gesture.target);
  cancelGesture();
});
stage.addEventListener("pointercancel", (event) => touches.delete(event.pointerId) && cancelGesture());
stage.addEventListener("pointerleave", () => ($("tip").hidden = true));

// A pinch on a touchpad comes as a wheel with Ctrl. The plain wheel is left to scroll the page.
function handleWheel(event) {
  const [across, down] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 16 : 1));
  if (event.ctrlKey || event.metaKey) zoomView(Math.exp(-clamp(down, -40, 40) / 100), getPointerTime(event));
  else if (event.shiftKey || Math.abs(across) > Math.abs(down)) setView(toTime(across || down), view.span);
  else return;
  event.preventDefault();
}
stage.addEventListener("wheel", handleWheel, { passive: false });

// The window on the overview is dragged from where it was grabbed. A press beside it brings its middle there.
let grabOffset = 0;

function dragOverview(event) {
  if (event.buttons !== 1) return;
  const box = $("overview").getBoundingClientRect();
  const time = ((event.clientX - box.left) / box.width) * data.length;
  if (event.type === "pointerdown") {
    $("overview").setPointerCapture(event.pointerId);
    grabOffset = view.start <= time && time <= view.start + view.span ? time - view.start : view.span / 2;
  }
  if ($("overview").hasPointerCapture(event.pointerId)) setView(time - grabOffset, view.span);
}
for (const type of ["pointerdown", "pointermove"]) $("overview").addEventListener(type, dragOverview);
