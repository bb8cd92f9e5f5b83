// The current turns: their history, and its copy in the browser's storage, which all tabs share.
import { formatRttmLines } from "./edits.js";
import { History } from "./history.js";
import { data, downloadFile, emitEvent, notify } from "./page.js";

const LANES_KEY = `diarkit turns ${data.rttm.digest}`;
const HISTORY_KEY = `${LANES_KEY} history`;
const SAVED_KEY = `${LANES_KEY} saved`;

export const original = data.lanes.map(({ name, nameConfidence, turns }) => ({ name, nameConfidence, turns }));
export const meeting = { history: new History(original), preview: null, stored: true };
export const getCurrentLanes = () => meeting.preview ?? meeting.history.present;
export const getSpeakerName = (lane) => getCurrentLanes()[lane]?.name ?? data.lanes[lane]?.name;

// Only the lanes that changed are stored, so that a long meeting costs little.
const serializeLanes = (lanes) => JSON.stringify(lanes.map((lane, index) => (lane === original[index] ? 0 : lane)));
let lanesText = serializeLanes(original);
let savedText = lanesText;
let storedLanesText = null; // as this tab last read or wrote it

export const isUnsaved = () => lanesText !== savedText;

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    meeting.stored = false; // forbidden or full: the edits then last as long as the page
  }
}

// Load what another tab, or this one before a reload, has stored.
export function loadStoredEdits() {
  withStorage((storage) => {
    const text = storage.getItem(LANES_KEY);
    const storedSavedText = storage.getItem(SAVED_KEY) ?? savedText;
    const hasChanged = text !== null && text !== storedLanesText;
    if (!hasChanged && (storedSavedText === savedText || !meeting.stored)) return;
    savedText = storedSavedText;
    if (hasChanged) {
      meeting.history = restoreHistory(text, storage.getItem(HISTORY_KEY));
      lanesText = storedLanesText = text;
      emitEvent("load");
    }
    emitEvent("edit");
  });
}

// Where the stored history does not lead to the stored lanes, as when the storage was full, they become one more step.
function restoreHistory(text, historyText) {
  const restored = historyText ? History.deserialize(original, historyText) : new History(original);
  const lanes = JSON.parse(text).map((lane, index) => lane || original[index]);
  if (formatRttmLines(lanes, "").join() !== formatRttmLines(restored.present, "").join()) {
    restored.push(lanes, "Restored the edits of an earlier visit");
  }
  return restored;
}

function storeEdits() {
  lanesText = serializeLanes(meeting.history.present);
  withStorage((storage) => {
    storage.removeItem(HISTORY_KEY);
    storage.setItem(LANES_KEY, lanesText);
    storedLanesText = lanesText;
    storage.setItem(HISTORY_KEY, meeting.history.serialize());
  });
  emitEvent("edit");
}

// `change` maps the lanes to new ones. If they differ, tell the user the `description`, and return true.
export function applyEdit(description, change) {
  meeting.preview = null;
  loadStoredEdits();
  const lanes = change(meeting.history.present);
  if (lanes === meeting.history.present) return false;
  meeting.history.push(lanes, description);
  storeEdits();
  notify(`${description}.`);
  return true;
}

export function setPreview(lanes) {
  meeting.preview = lanes;
  emitEvent("preview");
}

// `direction` is "undo" or "redo".
export function moveInHistory(direction) {
  loadStoredEdits();
  const description = meeting.history[direction]();
  if (!description) return notify(`There is nothing to ${direction}.`);
  storeEdits();
  notify(`${direction === "undo" ? "Undone" : "Redone"}: ${description}.`);
}

export function saveRttm() {
  loadStoredEdits();
  downloadFile(
    data.rttm.name,
    [...data.rttm.others, ...formatRttmLines(getCurrentLanes(), data.rttm.id), ""].join("\n"),
  );
  savedText = lanesText;
  withStorage((storage) => storage.setItem(SAVED_KEY, lanesText));
  emitEvent("edit");
}

for (const event of ["storage", "focus"]) addEventListener(event, loadStoredEdits);
addEventListener("beforeunload", (event) => isUnsaved() && event.preventDefault());
