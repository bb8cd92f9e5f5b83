// The timeline: one canvas as wide as the screen, however long the meeting. Only what is in view is drawn.
import { context, drawBars, getReferenceRow, getTurnsRow, rows, theme } from "./bars.js";
import { drawChannels, drawOutline } from "./charts.js";
import { findTurnsWithin } from "./edits.js";
import { getCurrentLanes } from "./meeting.js";
import { $, addListener, clamp, data, emitEvent, formatTime, getLaneColour } from "./page.js";
import { getSelectedTurn, selection } from "./selection.js";
import { toX, view } from "./view.js";

const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
const LOW_CONFIDENCE = 0.6; // a turn with less confidence has a pale stripe

let isDrawPending = false;
let canvasHeight = 0;
let overviewLanes = null; // the lanes that the overview shows

export function updateLayout() {
  const style = getComputedStyle(document.body);
  for (const name of ["ink", "soft", "line", "card", "track", "plain", "reference", ...Object.keys(data.mistakes)]) {
    theme[name] = style.getPropertyValue(`--${name}`);
  }
  rows.clear();
  for (const label of document.querySelectorAll("[data-row]:not([hidden])")) {
    rows.set(label.dataset.row, { top: label.offsetTop, height: label.offsetHeight });
  }
  for (const canvas of [$("canvas"), $("map")]) {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    canvas.getContext("2d").scale(devicePixelRatio, devicePixelRatio);
  }
  [view.width, canvasHeight, overviewLanes] = [Math.max($("canvas").clientWidth, 1), $("canvas").clientHeight, null];
  context.font = `11px ${style.fontFamily}`;
  emitEvent("view");
  drawTimeline();
}

export function requestDraw() {
  if (!isDrawPending) requestAnimationFrame(drawTimeline);
  isDrawPending = true;
}

function drawTimeline() {
  const byError = $("errors")?.checked;
  const shown = [...getCurrentLanes().entries()]
    .filter(([lane]) => rows.has(String(lane)))
    .map(([lane, { turns }]) => [lane, findTurnsWithin(turns, view.start, view.start + view.span)]);
  isDrawPending = false;
  context.clearRect(0, 0, view.width, canvasHeight);
  if (data.sound) drawWave(rows.get("wave"), shown, byError);
  for (const [lane, turns] of shown) {
    const row = getTurnsRow(lane);
    drawBars(turns, row, byError ? theme.plain : getLaneColour(lane));
    const doubtful = turns.filter(([, , confidence]) => confidence !== null && confidence < LOW_CONFIDENCE);
    drawBars(doubtful, { top: row.top + row.height - 5, height: 2 }, theme.card, 0);
    drawBars(data.lanes[lane]?.spoken ?? [], getReferenceRow(lane), theme.reference);
  }
  if (data.scored) drawMistakes(byError);
  drawChannels();
  context.globalAlpha = 0.4;
  drawBars(data.unscored, getAllRows(), theme.plain, 0);
  context.globalAlpha = 1;
  drawSelection();
  drawBackground();
  if (overviewLanes !== getCurrentLanes()) drawOverview();
}

export const getAllRows = () => ({ top: rows.get("axis").height, height: canvasHeight });

// The outline is drawn in grey, and then takes the colour of whoever is talking.
function drawWave(row, shown, byError) {
  drawOutline(row);
  context.globalCompositeOperation = "source-atop";
  if (byError) { for (const kind in data.mistakes) drawBars(data.mistakes[kind], row, theme[kind], 0); }
  else for (const [lane, turns] of shown) drawBars(turns, row, getLaneColour(lane), 0);
  context.globalCompositeOperation = "source-over";
}

// By kind and lane: the mistakes of the reference's speaker, and those of the hypothesis's.
const errorsByLane = {};
for (const [kind, mistakes] of Object.entries(data.mistakes)) {
  errorsByLane[kind] = data.lanes.map(() => ({ reference: [], hypothesis: [] }));
  for (const mistake of mistakes) {
    errorsByLane[kind][mistake[2]]?.reference.push(mistake);
    errorsByLane[kind][mistake[3]]?.hypothesis.push(mistake);
  }
}

function drawMistakes(inLanes) {
  for (const [kind, mistakes] of Object.entries(data.mistakes)) {
    drawBars(mistakes, rows.get(kind), theme[kind], 2);
    for (const [lane, { reference, hypothesis }] of inLanes ? errorsByLane[kind].entries() : []) {
      if (!rows.has(String(lane))) continue;
      drawBars(reference, getReferenceRow(lane), theme[kind], 0);
      drawBars(hypothesis, getTurnsRow(lane), theme[kind], 0);
    }
  }
}

function drawSelection() {
  const { span } = selection;
  if (!span) return;
  const { top, height } = span.row?.() ?? (rows.has(String(span.lane)) ? getTurnsRow(span.lane) : getAllRows());
  const [left, right] = [span.start, span.end].map((time) => clamp(toX(time), -9, view.width + 9));
  context.strokeStyle = context.fillStyle = theme.ink;
  context.lineWidth = 1.5;
  context.beginPath();
  context.roundRect(left, top, right - left, height, 3);
  context.stroke();
  if (getSelectedTurn()) { for (const x of [left, right]) context.fillRect(x - 2, top + height / 4, 4, height / 2); }
  context.globalAlpha = getSelectedTurn() || span.row ? 0 : 0.12;
  context.fill();
  context.globalAlpha = 1;
}

// Behind all else: the axis, its grid, and a track for each row.
function drawBackground() {
  const step = TICK_SECONDS.find((tick) => (tick / view.span) * view.width >= 72) ?? view.span;
  context.globalCompositeOperation = "destination-over";
  for (let tick = Math.floor(view.start / step); tick * step < view.start + view.span; tick++) {
    const x = Math.round(toX(tick * step));
    context.fillStyle = theme.soft;
    context.fillText(formatTime(tick * step, step < 1 ? 1 : 0), x + 5, 14);
    context.fillStyle = theme.line;
    context.fillRect(x, 4, 1, canvasHeight);
  }
  context.fillStyle = theme.track;
  for (const [name, row] of rows) {
    if (name !== "axis" && name !== "wave") context.fillRect(0, row.top, view.width, row.height);
  }
  context.globalCompositeOperation = "source-over";
}

function drawOverview() {
  const [map, height] = [$("map").getContext("2d"), $("map").height / devicePixelRatio];
  const toPixel = (time) => (time / data.length) * view.width;
  overviewLanes = getCurrentLanes();
  map.clearRect(0, 0, view.width, height);
  overviewLanes.forEach(({ turns }, lane) =>
    drawBars(turns, { top: 5, height: height - 10 }, getLaneColour(lane), 0, map, toPixel)
  );
}

addListener("edit preview view select", requestDraw);
