// Tables that sort by a click on a heading, and the index's filter. Rows with no value go last, either way.
// Both are kept in the browser's history, so they are there again on the way back from a meeting.
const collator = new Intl.Collator(undefined, { numeric: true });
const filter = document.getElementById("filter");

export function applySortOrder(table) {
  const heading = table.querySelector("th[aria-sort]");
  if (!heading) return;
  const [numeric, sign] = [heading.classList.contains("number"), heading.ariaSort === "ascending" ? 1 : -1];
  const getSortValue = (row) => {
    const cell = row.cells[heading.cellIndex];
    return cell?.dataset.value ?? cell?.textContent.trim() ?? "";
  };
  const compare = (a, b) => !a - !b || (numeric ? a - b : collator.compare(a, b)) * sign;
  const body = table.tBodies[0];
  const sortedRows = [...body.rows].sort((a, b) => compare(getSortValue(a), getSortValue(b)));
  if (sortedRows.some((row, index) => row !== body.rows[index])) body.append(...sortedRows);
}

function sortBy(heading, order) {
  for (const other of heading.parentNode.cells) other.ariaSort = other === heading ? order : null;
  applySortOrder(heading.closest("table"));
}

function applyFilter() {
  for (const row of document.querySelectorAll("[data-search]")) {
    row.hidden = !row.dataset.search.toLowerCase().includes(filter.value.trim().toLowerCase());
  }
}

// A meeting's link back to the index is a new visit, which has no history; the session's storage serves there.
const ORDER_STORAGE_KEY = `diarkit order ${location.pathname}`;
const choices = history.state ?? loadChoices();

function loadChoices() {
  try {
    return JSON.parse(sessionStorage.getItem(ORDER_STORAGE_KEY)) ?? {};
  } catch {
    return {};
  }
}

function storeChoice(name, value) {
  choices[name] = value;
  history.replaceState(choices, "");
  try {
    sessionStorage.setItem(ORDER_STORAGE_KEY, JSON.stringify(choices));
  } catch {
    // forbidden or full
  }
}

for (const table of document.querySelectorAll(".sortable")) {
  const headings = table.tHead.rows[0].cells;
  for (const heading of headings) {
    heading.querySelector("button")?.addEventListener("click", () => {
      const ascending = heading.ariaSort ? heading.ariaSort === "descending" : !heading.classList.contains("number");
      sortBy(heading, ascending ? "ascending" : "descending");
      storeChoice(table.id, [heading.cellIndex, heading.ariaSort]);
    });
  }
  const [column, order] = choices[table.id] ?? [];
  if (headings[column]) sortBy(headings[column], order);
}

if (filter) {
  filter.value = choices.filter ?? "";
  applyFilter();
  filter.addEventListener("input", () => {
    applyFilter();
    storeChoice("filter", filter.value);
  });
}
