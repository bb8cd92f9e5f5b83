// The keys, and the buttons and menus that do the same. This is the last module, and starts the page.
import { getAllRows, requestDraw } from "./draw.js";
import {
  addTurn,
  assignSelectedSpeech,
  deleteSelection,
  joinSelection,
  listSpeakerLanes,
  markEdge,
  mergeSpeaker,
  nudgeCursor,
  splitAtCursor,
  stepHistory,
  stepLane,
} from "./editor.js";
import { loadStoredEdits, saveRttm } from "./meeting.js";
import { $, data, emitEvent, notify } from "./page.js";
import { getZoomAnchor, playFrom, togglePlay } from "./player.js";
import { isEditable, select, selection, selectLane, stepToLeastConfident, stepTurn } from "./selection.js";
import { fitLabels } from "./speakers.js";
import { setView, view, zoomView } from "./view.js";

const worstButtons = [...document.querySelectorAll("#worst button")];

function visitWorstStretch(button) {
  const [start, end] = [Number(button.dataset.start), Number(button.dataset.end)];
  for (const other of worstButtons) other.ariaCurrent = other === button ? "true" : null;
  $("errors").checked = true;
  setView((start + end) / 2 - 10, 20);
  select({ start, end, row: getAllRows }, `Worst stretch ${worstButtons.indexOf(button) + 1}`);
  playFrom(start, end);
  $("stage").closest(".card").scrollIntoView({ block: "nearest" });
}

const createPageAction = (direction) => () => setView(view.start + (direction * view.span) / 2, view.span);
const createAssignAction = (number) => () =>
  number <= listSpeakerLanes().length && assignSelectedSpeech(listSpeakerLanes()[number - 1]);

// By the id of the button that does it, if there is one: the action, and its keys.
const ACTIONS = {
  play: [togglePlay, " "],
  next: [(event) => stepTurn(1, event.shiftKey), "arrowright"],
  previous: [(event) => stepTurn(-1, event.shiftKey), "arrowleft"],
  same: [() => stepTurn(1, true)],
  doubt: [stepToLeastConfident, "u"],
  in: [() => zoomView(2, getZoomAnchor()), "+", "="],
  out: [() => zoomView(1 / 2, getZoomAnchor()), "-"],
  fit: [() => setView(0, data.length), "0"],
  earlier: [createPageAction(-1), "pageup", "["],
  later: [createPageAction(1), "pagedown", "]"],
  back: [(event) => nudgeCursor(event.shiftKey ? -1 : -0.1), "k"],
  forward: [(event) => nudgeCursor(event.shiftKey ? 1 : 0.1), "l"],
  up: [() => stepLane(-1), "arrowup"],
  down: [() => stepLane(1), "arrowdown"],
  "mark-start": [() => markEdge(0), "i"],
  "mark-end": [() => markEdge(1), "o"],
  split: [splitAtCursor, "s"],
  join: [joinSelection, "j"],
  add: [addTurn, "a"],
  delete: [deleteSelection, "delete", "backspace"],
  stranger: [() => assignSelectedSpeech("new"), "n"],
  "give-menu": [() => $("give").focus(), "g"],
  "merge-menu": [() => $("merge").focus(), "m"],
  selecting: [() => ($("selecting").ariaPressed = String($("selecting").ariaPressed !== "true"))],
  nothing: [() => selectLane(null), "escape"],
  undo: [() => stepHistory("undo"), "ctrl+z"],
  redo: [() => stepHistory("redo"), "ctrl+shift+z", "ctrl+y"],
  save: [saveRttm, "ctrl+s"],
  colours: [() => $("errors")?.click(), "e"],
  "next-worst": [
    () =>
      worstButtons.length &&
      visitWorstStretch(
        worstButtons[(worstButtons.findIndex((button) => button.ariaCurrent) + 1) % worstButtons.length],
      ),
    "w",
  ],
  ...Object.fromEntries([..."123456789"].map((digit) => [`give-${digit}`, [createAssignAction(Number(digit)), digit]])),
};
const EDITING_KEY = /^([a-z1-9]|delete|backspace)$/;
const KEYS = new Map(Object.values(ACTIONS).flatMap(([action, ...keys]) => keys.map((key) => [key, action])));

// On a layout that has no Latin letters, or needs Shift for its digits, a key counts by its place. Some layouts need Alt
// or AltGr for a sign, and Windows reports AltGr as Ctrl with Alt.
function getKeyName(event) {
  const [typed, physicalKey] = [event.key.toLowerCase(), /^(?:Key|Digit)(.)$/.exec(event.code)?.[1].toLowerCase()];
  const key = physicalKey && !KEYS.has(typed) && !/^[a-z]$/.test(typed) ? physicalKey : typed;
  if (event.altKey || event.getModifierState("AltGraph")) return /^[[\]+=-]$/.test(typed) ? typed : "";
  return event.ctrlKey || event.metaKey ? `ctrl+${event.shiftKey ? "shift+" : ""}${key}` : key;
}

// Whether the focused element needs the key itself. The arrows up and down scroll the page unless they have work.
function isKeyConsumed(target, key) {
  if (key === "ctrl+s") return false;
  if (target.matches("textarea, input[type=search]")) return true;
  if (target.matches("select") && target.id !== "speed") return true;
  if (/^arrow(up|down)$/.test(key)) return target.matches("select") || !isEditable();
  if (/^page/.test(key)) return view.span === data.length;
  return key === " " && target.matches("button, input, summary");
}

document.addEventListener("keydown", (event) => {
  const key = getKeyName(event);
  if (event.target.matches("select, input") && key === "escape") return event.target.blur();
  if (!KEYS.has(key) || event.defaultPrevented || isKeyConsumed(event.target, key)) return;
  if (!selection.hasKeyboard && EDITING_KEY.test(key)) return notify("Click a turn first. Nothing was changed.");
  event.preventDefault();
  if (key === "ctrl+s") document.activeElement.blur(); // which takes a name that is being typed
  KEYS.get(key)(event);
});

// After a click with a pointer, the space bar still means play.
document.addEventListener("click", (event) => {
  const pressed = event.detail && event.target.closest("button, .switch, summary");
  if (pressed) setTimeout(() => pressed.contains(document.activeElement) && document.activeElement.blur());
});

// A closed menu changes its value at each arrow key, so from the keyboard it acts only on Enter or on a choice from its list.
function bindMenu(id, action) {
  let browsing = false;
  const choose = () => {
    const { value } = $(id);
    $(id).blur();
    if (value) action(value === "new" ? value : Number(value));
  };
  $(id).addEventListener("keydown", (event) => {
    browsing = event.key !== "Enter";
    if (browsing || !$(id).value) return;
    event.preventDefault();
    choose();
  });
  $(id).addEventListener("keyup", () => (browsing = false));
  $(id).addEventListener("change", () => browsing || choose());
  $(id).addEventListener("blur", () => ($(id).value = ""));
  $(id).addEventListener("change", () => browsing || ($(id).value = ""));
}

for (const [id, [action]] of Object.entries(ACTIONS)) $(id)?.addEventListener("click", action);
for (const button of worstButtons) button.addEventListener("click", () => visitWorstStretch(button));
bindMenu("give", assignSelectedSpeech);
bindMenu("merge", mergeSpeaker);
$("errors")?.addEventListener("change", requestDraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", fitLabels);
addEventListener("resize", fitLabels);

emitEvent("edit");
loadStoredEdits();
setView(0, data.length);
