// The turns of a meeting, and every way to change them. Nothing here knows of a page.
//
// A meeting is a list of lanes, one for each speaker: { name, nameConfidence, turns }. A name has a confidence while it
// is automatic. A turn is [start, end, confidence], and a lane's turns are in order and do not overlap. An edit gives a
// new list, which shares whatever it left alone; if it changes nothing, it gives the same list. A turn that was edited
// has no confidence, since a person has decided it.
// Where speech from another lane was united with a lane's turns, the result has a fourth value that lets it be taken out
// again: { sourceLane, received, covered }, with the turns that came and those that were there.
// A lane keeps its place for good. One with no name has no speaker, and `into` says where its turns were merged.

export const MIN_TURN_SECONDS = 0.05; // seconds
const TOUCH_TOLERANCE_SECONDS = 0.011;

const roundToMilliseconds = (time) => Math.round(time * 1000) / 1000;
const createEditedTurn = (start, end) => [roundToMilliseconds(start), roundToMilliseconds(end), null];
const updateLane = (lanes, lane, values) => lanes.with(lane, { ...lanes[lane], ...values });

// A name as an RTTM has it. Two names that are the same there are one person.
export const toRttmField = (name) => name.trim().replace(/[\s\p{Cc}\u0085]+/gu, "_");

// Return the index of the first item for which `isPast` holds. It must hold for all later ones too.
export function bisectList(items, isPast) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

// The turns that share some time with a stretch.
export const findTurnsWithin = (turns, start, end) =>
  turns.slice(bisectList(turns, (turn) => turn[1] > start), bisectList(turns, (turn) => turn[0] >= end));

const clipTurns = (turns, start, end) =>
  findTurnsWithin(turns, start, end).map((turn) => createEditedTurn(Math.max(turn[0], start), Math.min(turn[1], end)));

// Return `turns` with `received` among them, each united with any that it touches.
function uniteTurns(turns, received, sourceLane) {
  const receivedSet = new Set(received);
  const groups = [];
  for (const turn of [...turns, ...received].sort((a, b) => a[0] - b[0])) {
    let group = groups.at(-1);
    const isReceived = receivedSet.has(turn);
    if (!group || turn[0] > group.end || (!isReceived && turn[0] > group.receivedEnd)) {
      groups.push(group = { start: turn[0], end: 0, receivedEnd: -1, received: [], covered: [] });
    }
    group[isReceived ? "received" : "covered"].push(turn);
    group.end = Math.max(group.end, turn[1]);
    if (isReceived) group.receivedEnd = Math.max(group.receivedEnd, turn[1]);
  }
  return groups.map(({ start, end, received, covered }) => {
    if (received.length + covered.length === 1) return received[0] ?? covered[0];
    const turn = createEditedTurn(start, end);
    return sourceLane === undefined || !covered.length ? turn : [...turn, { sourceLane, received, covered }];
  });
}

// Return the parts of `turns` that lie outside a stretch.
function subtractStretch(turns, start, end) {
  return turns.flatMap((turn) => {
    if (turn[1] <= start || turn[0] >= end) return [turn];
    return [createEditedTurn(turn[0], start), createEditedTurn(end, turn[1])].filter(([a, b]) =>
      b - a >= TOUCH_TOLERANCE_SECONDS
    );
  });
}

// Return the speech in `selection` that an edit takes from `turns`, and the turns that remain. From a united turn it
// takes only what was received, if that is what is selected or if it goes back to the lane that it came from.
function extractSpeech(turns, selection, targetLane) {
  const { start, end } = selection;
  const extracted = [];
  const remaining = turns.flatMap((turn) => {
    if (turn[1] <= start || turn[0] >= end) return [turn];
    const { sourceLane, received = [], covered } = turn[3] ?? {};
    const selectedParts = selection.lane === null ? [] : clipTurns(received, start, end);
    const isWithinReceived = () =>
      Math.max(start, turn[0]) > received[0][0] - TOUCH_TOLERANCE_SECONDS &&
      Math.min(end, turn[1]) < received.at(-1)[1] + TOUCH_TOLERANCE_SECONDS;
    if (selectedParts.length && (targetLane === sourceLane || isWithinReceived())) {
      extracted.push(...selectedParts);
      return uniteTurns(covered, subtractStretch(received, start, end), sourceLane);
    }
    extracted.push(...clipTurns([turn], start, end));
    return subtractStretch([turn], start, end);
  });
  return { extracted, remaining };
}

// The lanes of a selection: { start, end, lane }, where a lane of null stands for all.
const listSelectedLanes = (lanes, { lane }) => (lane === null ? [...lanes.keys()] : [lane]);

export function addSpan(lanes, lane, start, end) {
  const [around] = findTurnsWithin(lanes[lane].turns, start, end);
  if (end - start < MIN_TURN_SECONDS || (around && around[0] <= start && end <= around[1])) return lanes;
  return updateLane(lanes, lane, { turns: uniteTurns(lanes[lane].turns, [createEditedTurn(start, end)]) });
}

export function removeSelection(lanes, selection) {
  for (const lane of listSelectedLanes(lanes, selection)) {
    const { extracted, remaining } = extractSpeech(lanes[lane].turns, selection);
    if (extracted.length) lanes = updateLane(lanes, lane, { turns: remaining });
  }
  return lanes;
}

// What is said in the selection goes to `targetLane`. If nothing is, all of the selection becomes a turn there.
export function assignSelection(lanes, selection, targetLane) {
  const { start, end } = selection;
  const sourceLanes = listSelectedLanes(lanes, selection).filter((lane) =>
    findTurnsWithin(lanes[lane].turns, start, end).length
  );
  if (!sourceLanes.length) return addSpan(lanes, targetLane, start, end);
  let speech = [];
  for (const lane of sourceLanes.filter((lane) => lane !== targetLane)) {
    const { extracted, remaining } = extractSpeech(lanes[lane].turns, selection, targetLane);
    speech = uniteTurns(speech, extracted);
    lanes = updateLane(lanes, lane, { turns: remaining });
  }
  if (!speech.length) return lanes;
  return updateLane(lanes, targetLane, { turns: uniteTurns(lanes[targetLane].turns, speech, selection.lane) });
}

export function splitTurn(lanes, lane, time) {
  const { turns } = lanes[lane];
  const index = turns.findIndex(([start, end]) => start + MIN_TURN_SECONDS <= time && time <= end - MIN_TURN_SECONDS);
  if (index < 0) return lanes;
  return updateLane(lanes, lane, {
    turns: turns.toSpliced(index, 1, createEditedTurn(turns[index][0], time), createEditedTurn(time, turns[index][1])),
  });
}

// The turns in the selection become one; a lone turn is joined with its speaker's next.
export function joinTurns(lanes, { lane, start, end }) {
  const { turns } = lanes[lane];
  const selectedTurns = findTurnsWithin(turns, start, end);
  const first = turns.indexOf(selectedTurns[0]);
  const last = first + Math.max(selectedTurns.length - 1, 1);
  if (first < 0 || last >= turns.length) return lanes;
  return updateLane(lanes, lane, {
    turns: turns.toSpliced(first, last - first + 1, createEditedTurn(selectedTurns[0][0], turns[last][1])),
  });
}

// Move the start (side 0) or the end (side 1) of a turn. Where another turn begins or ends just there, it follows.
export function moveEdge(lanes, lane, turn, side, time) {
  const [oldTime, limit] = [
    turn[side],
    (item, edge) => (edge ? Math.max : Math.min)(time, item[1 - edge] + (2 * edge - 1) * MIN_TURN_SECONDS),
  ];
  const moves = [[lane, turn, side]];
  for (const [other, { turns }] of lanes.entries()) {
    const next = findTurnsWithin(turns, oldTime - TOUCH_TOLERANCE_SECONDS, oldTime + TOUCH_TOLERANCE_SECONDS).find((
      item,
    ) => Math.abs(item[1 - side] - oldTime) < TOUCH_TOLERANCE_SECONDS);
    if (next && next !== turn) moves.push([other, next, 1 - side]);
  }
  for (const [, item, edge] of moves) time = limit(item, edge);
  if (roundToMilliseconds(time) === oldTime) return lanes;
  for (const [movedLane, item, edge] of moves) {
    const turns = lanes[movedLane].turns.with(
      lanes[movedLane].turns.indexOf(item),
      createEditedTurn(...item.slice(0, 2).with(edge, time)),
    );
    lanes = updateLane(lanes, movedLane, { turns });
  }
  return moves.reduce(
    (result, [movedLane]) => updateLane(result, movedLane, { turns: mergeOverlappingTurns(result[movedLane].turns) }),
    lanes,
  );
}

// A turn that was stretched over its neighbours takes them in.
function mergeOverlappingTurns(turns) {
  const result = [];
  for (const turn of turns.toSorted((a, b) => a[0] - b[0])) {
    const last = result.at(-1);
    if (last && turn[0] < last[1]) result[result.length - 1] = createEditedTurn(last[0], Math.max(last[1], turn[1]));
    else result.push(turn);
  }
  return result;
}

export function mergeLanes(lanes, from, into) {
  if (from === into) return lanes;
  const both = updateLane(lanes, into, { turns: uniteTurns(lanes[into].turns, lanes[from].turns, from) });
  return updateLane(both, from, { name: null, turns: [], into });
}

// To take another speaker's name is to be merged with them. To retype an automatic name is to confirm it.
export function setLaneName(lanes, lane, name) {
  name = name.replace(/[\s\p{Cc}]+/gu, " ").trim();
  if (!name || (name === lanes[lane].name && !lanes[lane].nameConfidence)) return lanes;
  const other = lanes.findIndex((item, index) =>
    index !== lane && item.name && toRttmField(item.name) === toRttmField(name)
  );
  return other < 0 ? updateLane(lanes, lane, { name, nameConfidence: null }) : mergeLanes(lanes, lane, other);
}

// A new speaker, in a new last lane.
export function appendSpeaker(lanes) {
  const label = (number) => `spk${String(number).padStart(2, "0")}`;
  let number = lanes.filter(({ name }) => name).length + 1;
  while (lanes.some(({ name }) => name === label(number))) number++;
  return [...lanes, { name: label(number), turns: [] }];
}

// Every turn with its lane, in order of time.
export const listTurnsInOrder = (lanes) =>
  lanes
    .flatMap(({ turns }, lane) => turns.map(([start, end, confidence]) => ({ start, end, confidence, lane })))
    .sort((a, b) => a.start - b.start || a.lane - b.lane);

export function formatRttmLines(lanes, id) {
  return listTurnsInOrder(lanes).map(({ start, end, lane }) => {
    const { name, nameConfidence } = lanes[lane];
    const speaker = `${toRttmField(name)} ${nameConfidence?.toFixed(3) ?? "<NA>"}`;
    return `SPEAKER ${id} 1 ${start.toFixed(3)} ${(end - start).toFixed(3)} <NA> <NA> ${speaker} <NA>`;
  });
}

// The seconds in which anyone talks and in which several do, and each lane's seconds in overlap.
export function measureSpeech(lanes) {
  const edges = (side) => Float64Array.from(lanes.flatMap(({ turns }) => turns.map((turn) => turn[side]))).sort();
  const [starts, ends] = [edges(0), edges(1)];
  const length = (spans) => spans.reduce((sum, [start, end]) => sum + end - start, 0);
  // With the edges in order, at least `count` talk from each start to the end that comes `count - 1` places earlier.
  const findSpansWithCount = (count) => {
    const spans = [];
    for (let index = count - 1; index < starts.length; index++) {
      const [start, end] = [Math.max(starts[index], spans.at(-1)?.[1] ?? 0), ends[index - count + 1]];
      if (end > start) spans.push([start, end]);
    }
    return spans;
  };
  const shared = findSpansWithCount(2);
  const overlaps = lanes.map(({ turns }) =>
    turns.reduce((sum, [start, end]) => sum + length(clipTurns(shared, start, end)), 0)
  );
  return {
    speech: length(findSpansWithCount(1)),
    overlap: length(shared),
    overlaps,
    seconds: lanes.map(({ turns }) => length(turns)),
  };
}
