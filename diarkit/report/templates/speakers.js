// Wherever the page names the speakers: the labels of the lanes, the table, the figures and the menus.
import { updateLayout } from "./draw.js";
import { listSpeakerLanes } from "./editor.js";
import { measureSpeech, setLaneName } from "./edits.js";
import { applyEdit, getCurrentLanes, getSpeakerName, isUnsaved, meeting, original } from "./meeting.js";
import { $, addListener, createColourDot, createElement, data, formatTime, getLaneColour } from "./page.js";
import { selection } from "./selection.js";
import { applySortOrder } from "./sort.js";

const labels = []; // by lane
const tableRows = []; // by lane; they outlast an edit, so that a field in one keeps the focus
let renderedLabelsKey = "";
let renderedMenusKey = "";

function renameLane(lane, name) {
  const lanes = getCurrentLanes();
  const oldName = lanes[lane]?.name;
  if (!oldName) return;
  const result = setLaneName(lanes, lane, name);
  const { name: newName, into } = result[lane];
  let description = newName === oldName ? `Confirmed ${oldName}` : `Renamed ${oldName} to ${newName}`;
  if (!newName) description = `Merged ${oldName} into ${getSpeakerName(into)}`;
  applyEdit(
    description,
    (latestLanes) => (latestLanes[lane]?.name ? setLaneName(latestLanes, lane, name) : latestLanes),
  );
}

// A name is taken when its field is left, so that one typed on the way to another merges nobody.
function createNameField(lane) {
  const field = createElement("textarea", { rows: 1, title: "Type a name", spellcheck: false, dir: "auto" });
  let isModified = false;
  field.addEventListener("focus", () => field.select());
  field.addEventListener("input", () => (isModified = true));
  field.addEventListener("keydown", (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    isModified &&= event.key === "Enter";
    event.preventDefault();
    selection.hasKeyboard &&= $("editor").contains(field);
    field.blur();
  });
  field.addEventListener("blur", () => {
    if (isModified) renameLane(lane, field.value);
    isModified = false;
    showLabels();
  });
  return field;
}

// A press on a name puts a field in its place. That happens on mousedown, since the name that was being typed until
// then may move the rows before the button is released.
function createNameCell(lane) {
  const button = createElement("button", { title: "Change the name" }, createColourDot(lane), createElement("bdi"));
  const field = createNameField(lane);
  const startEditing = (event) => {
    if (event.button || button.hidden) return;
    event.preventDefault();
    document.activeElement.blur();
    field.value = getSpeakerName(lane);
    field.ariaLabel = `The name of ${getSpeakerName(lane)}`;
    button.hidden = true;
    field.hidden = false;
    field.focus();
  };
  for (const type of ["mousedown", "click"]) button.addEventListener(type, startEditing);
  field.hidden = true;
  field.addEventListener("blur", () => {
    field.hidden = true;
    button.hidden = false;
  });
  return createElement("td", { className: "name" }, button, field);
}

function createLaneLabel(lane) {
  const label = createElement("div", { className: `lane ${data.scored ? "paired" : ""}` });
  const field = createNameField(lane);
  const confirmButton = createElement("button", { className: "confirm", title: "This name came from a voiceprint" });
  field.dataset.lane = lane;
  confirmButton.addEventListener("click", () => renameLane(lane, getSpeakerName(lane)));
  label.append(createElement("label", {}, createColourDot(lane), field), confirmButton, createElement("em"));
  if (data.scored) {
    label.append(createElement("small", { title: "In the reference" }, data.lanes[lane]?.reference ?? "no match"));
  }
  label.dataset.row = lane;
  $("lanes").append(label);
  return label;
}

function showLabels() {
  const lanes = getCurrentLanes();
  while (labels.length < lanes.length) labels.push(createLaneLabel(labels.length));
  for (const [lane, label] of labels.entries()) {
    const [name, field] = [lanes[lane]?.name ?? null, label.querySelector("textarea")];
    label.hidden = name === null && !data.lanes[lane]?.reference;
    field.parentNode.hidden = name === null;
    const confidence = name && lanes[lane].nameConfidence;
    const confirmText = confidence ? `${Math.floor(100 * confidence)}% sure. Confirm` : "";
    Object.assign(label.querySelector(".confirm"), { hidden: !confidence, textContent: confirmText });
    if (field === document.activeElement) continue;
    field.value = name ?? "";
    field.ariaLabel = `The name of ${name}`;
    label.querySelector("em").textContent = name !== null ? "" : (data.lanes[lane]?.absence ?? "merged");
  }
  const labelsKey = JSON.stringify(lanes.map(({ name, nameConfidence }) => [name, nameConfidence]));
  if (labelsKey !== renderedLabelsKey) fitLabels();
  renderedLabelsKey = labelsKey;
}

// A long name takes more lines, and its lane grows with it.
export function fitLabels() {
  const fields = labels.map((label) => label.querySelector("textarea"));
  for (const field of fields) field.style.height = "0";
  const heights = fields.map((field) => field.scrollHeight);
  fields.forEach((field, lane) => (field.style.height = `${heights[lane] + 1}px`));
  updateLayout();
}

function updateTableRow(lane, statistics) {
  const { name, turns } = getCurrentLanes()[lane];
  const createNumberCell = (value, text, kind = "") => {
    const cell = createElement("td", { className: `number ${kind}` }, text);
    cell.dataset.value = value;
    return cell;
  };
  const share = (100 * statistics.seconds[lane]) / (statistics.seconds.reduce((a, b) => a + b) || 1);
  const style = `width: ${(100 * statistics.seconds[lane]) / (Math.max(...statistics.seconds) || 1)}%; background: ${
    getLaneColour(lane)
  }`;
  const bar = createElement("span", { className: "bar minor" }, createElement("i", { style }));
  const longest = turns.reduce((maximum, [start, end]) => Math.max(maximum, end - start), 0);
  const row = tableRows[lane] ??= createElement("tr", {}, createNameCell(lane));
  row.querySelector("bdi").textContent = name;
  for (const cell of row.querySelectorAll(".number")) cell.remove();
  row.append(
    createNumberCell(
      share,
      createElement("span", { className: "metered" }, bar, createElement("span", {}, `${share.toFixed(0)}%`)),
      "wide",
    ),
    createNumberCell(statistics.seconds[lane], formatTime(statistics.seconds[lane])),
    createNumberCell(turns.length, turns.length),
    createNumberCell(longest, formatTime(longest), "minor"),
    createNumberCell(statistics.overlaps[lane], formatTime(statistics.overlaps[lane])),
  );
  return row;
}

function showFigures() {
  const statistics = measureSpeech(getCurrentLanes());
  const percent = (part, whole) => (whole ? ((100 * part) / whole).toFixed(0) : "-");
  const figures = {
    speakers: statistics.seconds.filter(Boolean).length,
    speech: percent(statistics.speech, data.length),
    overlap: percent(statistics.overlap, statistics.speech),
  };
  for (const [name, value] of Object.entries(figures)) {
    document.querySelector(`[data-figure=${name}] dd`).firstChild.data = value;
  }
  const body = $("speakers").tBodies[0];
  const speakerRows = listSpeakerLanes().map((lane) => updateTableRow(lane, statistics));
  if (speakerRows.length !== body.rows.length || speakerRows.some((row) => row.parentNode !== body)) {
    body.replaceChildren(...speakerRows);
  }
  applySortOrder($("speakers"));
}

function showMenus() {
  const names = JSON.stringify(listSpeakerLanes().map((lane) => [lane, getSpeakerName(lane)]));
  if (names === renderedMenusKey) return;
  renderedMenusKey = names;
  const options = () =>
    listSpeakerLanes().map((lane, n) => createElement("option", { value: lane }, `${n + 1}  ${getSpeakerName(lane)}`));
  $("give").replaceChildren(
    $("give").firstElementChild,
    ...options(),
    createElement("option", { value: "new" }, "A new speaker"),
  );
  $("merge").replaceChildren($("merge").firstElementChild, ...options());
  for (const nameElement of document.querySelectorAll("[data-name]")) {
    nameElement.textContent = getSpeakerName(nameElement.dataset.name);
  }
}

function showState() {
  const storageNote = meeting.stored
    ? "Edits and names stay in this browser, not in the page"
    : "This browser does not keep edits";
  $("undo").disabled = !meeting.history.canUndo;
  $("redo").disabled = !meeting.history.canRedo;
  $("kept").textContent = `${
    isUnsaved() ? "Not saved. " : ""
  }${storageNote}: save the RTTM to keep them or pass them on.`;
  $("kept").classList.toggle("unsaved", isUnsaved());
  if ($("as-it-came")) $("as-it-came").classList.toggle("unsaved", getCurrentLanes() !== original);
}

addListener("edit", () => [showLabels, showFigures, showMenus, showState].forEach((part) => part()));
addListener(
  "select",
  () => labels.forEach((label, lane) => label.classList.toggle("selected", lane === selection.lane)),
);
