// The edit model and the words' speakers, with no page.
import { deepStrictEqual as same, ok, strictEqual as identical } from "node:assert";
import * as edits from "../../diarkit/report/templates/edits.js";
import { History } from "../../diarkit/report/templates/history.js";
import { createSearcher, findWordSpeaker } from "../../diarkit/report/templates/words.js";

const lanes = [{ name: "ann", turns: [[0, 4, 0.9], [6, 8, 0.5]] }, { name: "bob", turns: [[3, 6, 0.7]] }];
const spans = (all) => all.map(({ turns }) => turns.map(([start, end]) => `${start}-${end}`).join(" "));

Deno.test("a stretch goes to another speaker, and joins the turn that it touches", () => {
  const given = edits.assignSelection(lanes, { lane: 0, start: 6, end: 7 }, 1);
  same(spans(given), ["0-4 7-8", "3-7"]);
  identical(given[0].turns[0], lanes[0].turns[0]);
  same(spans(edits.assignSelection(lanes, { lane: null, start: 2, end: 7 }, 0)), ["0-8", ""]);
  same(spans(edits.assignSelection(lanes, { lane: null, start: 9, end: 10 }, 1)), ["0-4 6-8", "3-6 9-10"]);
});

Deno.test("the halves of a split stay apart until they are joined", () => {
  const halves = edits.addSpan(edits.splitTurn(lanes, 0, 1), 0, 9, 10);
  same(spans(halves)[0], "0-1 1-4 6-8 9-10");
  same(spans(edits.joinTurns(halves, { lane: 0, start: 0, end: 1 }))[0], "0-4 6-8 9-10");
});

Deno.test("a change of speaker moves as one boundary, and no turn is turned inside out", () => {
  same(spans(edits.moveEdge(lanes, 1, lanes[1].turns[0], 1, 7)), ["0-4 7-8", "3-7"]);
  same(spans(edits.moveEdge(lanes, 1, lanes[1].turns[0], 1, 20)), ["0-4 7.95-8", "3-7.95"]);
  same(spans(edits.moveEdge(lanes, 0, lanes[0].turns[0], 1, 7))[0], "0-8");
});

Deno.test("an edit that changes nothing is no step of the history", () => {
  const history = new History(lanes);
  history.push(
    edits.removeSelection(edits.splitTurn(edits.setLaneName(lanes, 0, " "), 0, 5), { lane: 1, start: 7, end: 9 }),
  );
  ok(!history.canUndo);
  history.push(edits.setLaneName(lanes, 1, "ann"));
  same(spans(history.present), ["0-8", ""]);
  history.undo();
  ok(history.present === lanes && history.canRedo);
});

Deno.test("random edits keep each lane in order, and the figures agree with a count of frames", () => {
  let [seed, all] = [1, lanes];
  const draw = (count) => (seed = (seed * 48271) % 2147483647) % count;
  for (let step = 0; step < 2000; step++) {
    const [lane, start] = [draw(2), draw(300) / 10];
    const span = { lane, start, end: (10 * start + 1 + draw(30)) / 10 };
    const turn = all[lane].turns[draw(all[lane].turns.length || 1)];
    all = [
      () => edits.assignSelection(all, span, draw(2)),
      () => edits.removeSelection(all, span),
      () => edits.addSpan(all, lane, span.start, span.end),
      () => edits.splitTurn(all, lane, start),
      () => edits.joinTurns(all, span),
      () => (turn ? edits.moveEdge(all, lane, turn, draw(2), start) : all),
    ][draw(6)]();
    for (const { turns } of all) ok(turns.every(([a, b], n) => a < b && a >= (turns[n - 1]?.[1] ?? 0)));
  }
  const talking = (time) => all.filter(({ turns }) => turns.some(([a, b]) => a < time && time < b)).length;
  const counts = Array.from({ length: 3500 }, (_, frame) => talking((frame + 0.5) / 100));
  const { speech, overlap } = edits.measureSpeech(all);
  same(
    [speech, overlap].map((seconds) => Math.round(100 * seconds)),
    [1, 2].map((n) => counts.filter((c) => c >= n).length),
  );
});

Deno.test("a word keeps its speaker until an edit touches it", () => {
  const word = [4.1, 4.4, " so", 0]; // it ends ann's sentence, though it lies in bob's turn
  identical(findWordSpeaker(word, lanes, edits.removeSelection(lanes, { lane: 0, start: 7, end: 8 })), 0);
  identical(findWordSpeaker(word, lanes, edits.assignSelection(lanes, { lane: 0, start: 0, end: 4 }, 1)), 1);
  identical(findWordSpeaker(word, lanes, edits.mergeLanes(lanes, 0, 1)), 1);
});

Deno.test("a search runs across words, whatever their case and accents", () => {
  same(createSearcher([[0, 1, "Ça"], [1, 2, " va"], [2, 3, " ça"]])("CA V"), [[0, 2]]);
});

Deno.test("giving speech back restores the turns that it covered", () => {
  const span = { lane: 0, start: 0, end: 4 };
  const given = edits.assignSelection(lanes, span, 1);
  same(spans(given), ["6-8", "0-6"]);
  for (const end of [4, 6]) same(spans(edits.assignSelection(given, { lane: 1, start: 0, end }, 0)), spans(lanes));
  same(spans(edits.removeSelection(given, { ...span, lane: 1 })), ["6-8", "3-6"]);
  same(spans(edits.assignSelection(edits.appendSpeaker(given), { lane: 1, start: 0, end: 6 }, 2)), ["6-8", "", "0-6"]);
});

Deno.test("a serialized history has every step and its position", () => {
  const history = new History(lanes);
  history.push(edits.assignSelection(edits.appendSpeaker(lanes), { lane: 0, start: 1, end: 2 }, 2), "give");
  history.push(edits.mergeLanes(history.present, 1, 0), "merge");
  const last = history.present;
  history.undo();
  const restored = History.deserialize(lanes, history.serialize());
  same(restored.present, history.present);
  same([restored.redo(), restored.present], ["merge", last]);
  same([restored.undo(), restored.undo(), restored.undo()], ["merge", "give", undefined]);
  identical(restored.present, lanes);
});
