// The undo history, and its serialization as one patch for each step. Nothing here knows of a page.

export class History {
  // Each step is { lanes, description, patch }. The first holds the original lanes.
  #steps;
  #position = 0;

  constructor(lanes) {
    this.#steps = [{ lanes }];
  }

  static deserialize(original, text) {
    const { steps, position } = JSON.parse(text);
    const result = new History(original);
    for (const [description, patch] of steps) result.push(applyPatch(result.present, patch), description);
    result.#position = position;
    return result;
  }

  serialize() {
    const steps = this.#steps.slice(1).map(({ description, patch }) => [description, patch]);
    return JSON.stringify({ steps, position: this.#position });
  }

  get present() {
    return this.#steps[this.#position].lanes;
  }

  get canUndo() {
    return this.#position > 0;
  }

  get canRedo() {
    return this.#position < this.#steps.length - 1;
  }

  push(lanes, description) {
    if (lanes === this.present) return;
    const step = { lanes, description, patch: createPatch(this.present, lanes) };
    this.#position += 1;
    this.#steps.splice(this.#position, Infinity, step);
  }

  // Return the description of the step that was undone, if any.
  undo() {
    if (this.canUndo) return this.#steps[this.#position--].description;
  }

  redo() {
    if (this.canRedo) return this.#steps[++this.#position].description;
  }
}

// Return an entry for each changed lane: its index, its other fields, and the arguments that splice its turns.
function createPatch(before, after) {
  return after.flatMap((lane, index) => {
    if (lane === before[index]) return [];
    const { turns, ...fields } = lane;
    const oldTurns = before[index]?.turns ?? [];
    const limit = Math.min(turns.length, oldTurns.length);
    let prefixLength = 0;
    let suffixLength = 0;
    while (prefixLength < limit && turns[prefixLength] === oldTurns[prefixLength]) prefixLength++;
    while (prefixLength + suffixLength < limit && turns.at(-1 - suffixLength) === oldTurns.at(-1 - suffixLength)) {
      suffixLength++;
    }
    const inserted = turns.slice(prefixLength, turns.length - suffixLength);
    return [[index, fields, prefixLength, oldTurns.length - prefixLength - suffixLength, inserted]];
  });
}

function applyPatch(before, patch) {
  const after = [...before];
  for (const [index, fields, start, deleteCount, inserted] of patch) {
    after[index] = { ...fields, turns: (before[index]?.turns ?? []).toSpliced(start, deleteCount, ...inserted) };
  }
  return after;
}
