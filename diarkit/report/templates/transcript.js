// The transcript under the timeline. It is cut into blocks, and only those near the screen are kept up to date.
import { bisectList } from "./edits.js";
import { getCurrentLanes, getSpeakerName, original } from "./meeting.js";
import { $, addListener, createColourDot, createElement, data, downloadFile, formatTime } from "./page.js";
import { cursor, playFrom } from "./player.js";
import { revealTime } from "./view.js";
import { createSearcher, findWordSpeaker, formatTranscript, groupParagraphs } from "./words.js";

const { words, blocks: firsts } = data.transcript ?? { words: [], blocks: [] };
const MAX_EAGER_BLOCK_COUNT = 8; // so many are all kept up to date, where the browser's own search can find them

const blocks = firsts.map((first, n) => ({
  first,
  last: firsts[n + 1] ?? words.length,
  box: createElement("div"),
  lanes: null,
}));
const nearScreen = new Set(blocks.length > MAX_EAGER_BLOCK_COUNT ? [] : blocks);
let latest = 0;
const maxStartTimes = words.map(([start]) => (latest = Math.max(latest, start))); // words need not be in order of time
let [search, hits, hit, spoken] = [null, [], -1, null];

function renderBlock(block) {
  const lanes = getCurrentLanes();
  if (block.lanes === lanes) return;
  const parts = groupParagraphs(words, block.first, block.last, (word) => findWordSpeaker(word, original, lanes));
  const contentKey = JSON.stringify(parts.map((part) => [part, getSpeakerName(part.lane)]));
  block.lanes = lanes;
  if (contentKey === block.shape) return;
  block.shape = contentKey;
  block.spans ??= words.slice(block.first, block.last).map((word) => createElement("span", {}, word[2]));
  block.box.replaceChildren(...parts.map((part) => createParagraph(block, part)));
  block.box.className = "filled";
  markHits(block);
}

function createParagraph(block, { lane, first, last, goesOn }) {
  const name = createElement(
    "b",
    {},
    lane === null ? "" : createColourDot(lane),
    createElement("bdi", {}, getSpeakerName(lane) ?? "unknown"),
  );
  const head = createElement(
    "div",
    { className: "who" },
    ...(goesOn ? [] : [name, createElement("small", {}, formatTime(words[first][0]))]),
  );
  const text = createElement("p", { dir: "auto" }, ...block.spans.slice(first - block.first, last - block.first));
  return createElement("div", { className: "paragraph" }, head, text);
}

function markHits({ first, last, spans }) {
  spans?.forEach((span) => span.classList.remove("hit"));
  for (let position = bisectList(hits, ([, stop]) => stop > first); spans && hits[position]?.[0] < last; position++) {
    for (let word = hits[position][0]; word < hits[position][1]; word++) spans[word - first]?.classList.add("hit");
  }
}

function getWordSpan(word) {
  const block = blocks[bisectList(blocks, ({ last }) => last > word)];
  renderBlock(block);
  return block.spans[word - block.first];
}

function isOnScreen(span) {
  const top = span.offsetTop - $("transcript").scrollTop;
  return top >= 0 && top + span.offsetHeight <= $("transcript").clientHeight;
}

// The text follows the sound, but not once the user has scrolled away from it. A jump of the cursor brings it back.
function followCursor() {
  const position = bisectList(maxStartTimes, (time) => time > cursor.time + 0.01) - 1;
  if (position < 0 || position === spoken?.position) return;
  const span = getWordSpan(position);
  const following = !spoken || Math.abs(position - spoken.position) > 3 || isOnScreen(spoken.span);
  spoken?.span.classList.remove("now");
  span.classList.add("now");
  spoken = { position, span };
  if (following && !isOnScreen(span)) $("transcript").scrollTop = span.offsetTop - $("transcript").clientHeight / 3;
}

function playWord(word) {
  revealTime(words[word][0]);
  playFrom(words[word][0]);
}

function showHit(step) {
  hit = (hit + step + hits.length) % hits.length;
  $("found").textContent = hits.length ? `${hit + 1} of ${hits.length}` : $("search").value.trim() ? "Not found" : "";
  if (hits.length) $("transcript").scrollTop = getWordSpan(hits[hit][0]).offsetTop - $("transcript").clientHeight / 3;
}

function runSearch() {
  [hits, hit] = [(search ??= createSearcher(words))($("search").value), 0];
  blocks.forEach(markHits);
  showHit(0);
}

function observeBlocks() {
  const byBox = new Map(blocks.map((block) => [block.box, block]));
  const handleIntersections = (entries) => {
    for (const { target, isIntersecting } of entries) nearScreen[isIntersecting ? "add" : "delete"](byBox.get(target));
    nearScreen.forEach(renderBlock);
  };
  const observer = new IntersectionObserver(handleIntersections, { root: $("transcript"), rootMargin: "200px" });
  for (const box of byBox.keys()) observer.observe(box);
}

if (data.transcript) {
  $("transcript").append(...blocks.map(({ box }) => box));
  if (blocks.length > MAX_EAGER_BLOCK_COUNT) observeBlocks();
  $("transcript").addEventListener("click", ({ target }) => {
    const block = blocks.find(({ box }) => box.contains(target));
    const span = target.closest(".who") ? target.closest(".paragraph").querySelector("p span") : target;
    const position = block?.spans?.indexOf(span) ?? -1;
    if (position >= 0 && getSelection().isCollapsed) playWord(block.first + position);
  });
  $("search").addEventListener("input", runSearch);
  $("search").addEventListener("keydown", ({ key, shiftKey }) => key === "Enter" && showHit(shiftKey ? -1 : 1));
  $("save-text").addEventListener(
    "click",
    () => downloadFile(data.transcript.name, formatTranscript(words, original, getCurrentLanes())),
  );
  addListener("edit", () => nearScreen.forEach(renderBlock));
  addListener("cursor", followCursor);
}
