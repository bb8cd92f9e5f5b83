// Whose the words of a transcript are, after the turns were edited. Nothing here knows of a page.
// A word is [start, end, text, lane], with the lane that `diarkit attribute` gave it. Its text keeps the space before it.
import { bisectList } from "./edits.js";

const PARAGRAPH_PAUSE_SECONDS = 5; // seconds

// The seconds that a lane's turns overlap a word, or else minus the distance to the nearest.
function computeAffinity(turns, [start, end]) {
  const first = bisectList(turns, (turn) => turn[1] >= start);
  let overlap = -Math.min((turns[first]?.[0] ?? Infinity) - end, start - (turns[first - 1]?.[1] ?? -Infinity));
  if (overlap < 0) return overlap;
  overlap = 0;
  for (let index = first; turns[index]?.[0] <= end; index++) {
    overlap += Math.min(turns[index][1], end) - Math.max(turns[index][0], start);
  }
  return overlap;
}

// A word keeps its speaker unless an edit changed someone's claim to it. It then goes to the strongest claim.
export function findWordSpeaker(word, original, lanes) {
  let wordLane = word[3];
  while (lanes[wordLane]?.into !== undefined) wordLane = lanes[wordLane].into;
  if (lanes === original) return wordLane;
  const now = lanes.map(({ turns }) => computeAffinity(turns, word));
  const before = lanes.map((_, lane) => computeAffinity(original[lane]?.turns ?? [], word));
  const best = Math.max(...now);
  const isClose = (a, b) => a === b || Math.abs(a - b) < 1e-6;
  if (best === -Infinity) return null;
  if (isClose(now[wordLane], best)) return wordLane;
  const untouched = now.every((value, lane) =>
    isClose(value, before[lane]) || (lane !== wordLane && Math.max(value, before[lane]) < now[wordLane])
  );
  return untouched && now[wordLane] > -Infinity ? wordLane : now.indexOf(best);
}

// The words from `first` to `last` in paragraphs: { lane, first, last }. `goesOn` if the one before has the same speaker.
export function groupParagraphs(words, first, last, laneOf) {
  const result = [];
  let lane = first > 0 ? laneOf(words[first - 1]) : undefined;
  for (let index = first; index < last; index++) {
    const wordLane = laneOf(words[index]);
    const goesOn = wordLane === lane && words[index][0] - words[index - 1][1] < PARAGRAPH_PAUSE_SECONDS;
    if (!goesOn || index === first) result.push({ lane: wordLane, first: index, goesOn });
    result.at(-1).last = index + 1;
    lane = wordLane;
  }
  return result;
}

// As `diarkit attribute` writes text.
export function formatTranscript(words, original, lanes) {
  const formatStamp = (time) =>
    [time / 3600, (time / 60) % 60, time % 60].map((part) => String(Math.floor(part)).padStart(2, "0"));
  const formatParagraph = ({ lane, first, last }) => {
    const text = words.slice(first, last).map((word) => word[2]).join("").trim();
    return `[${formatStamp(words[first][0]).join(":")}] ${lanes[lane]?.name ?? "unknown"}: ${text}\n`;
  };
  return groupParagraphs(words, 0, words.length, (word) => findWordSpeaker(word, original, lanes)).map(formatParagraph)
    .join("\n");
}

// A function from a query to its hits: the places of the first word of each, and of the one after its last.
export function createSearcher(words) {
  const normalizeText = (text) => text.normalize("NFD").replace(/\p{Mn}/gu, "").toLowerCase();
  const texts = words.map((word) => normalizeText(word[2]));
  let length = 0;
  const [whole, ends] = [texts.join(""), texts.map((text) => (length += text.length))];
  const wordAt = (offset) => bisectList(ends, (end) => end > offset);
  return (query) => {
    const [pattern, hits] = [normalizeText(query).trim().replace(/\s+/g, " "), []];
    for (
      let index = pattern ? whole.indexOf(pattern) : -1;
      index >= 0;
      index = whole.indexOf(pattern, index + pattern.length)
    ) {
      hits.push([wordAt(index), wordAt(index + pattern.length - 1) + 1]);
    }
    return hits;
  };
}
