// Every table fits the page's width and can be saved. Those of the class `sortable` sort.

// Numbers sort by their full value, text in natural order, and missing values last either way.
function compareCells(first, second, direction) {
  const [a, b] = [first.dataset.value, second.dataset.value];
  if (a === undefined) return direction * NATURAL_ORDER.compare(first.textContent, second.textContent);
  if (a === "" || b === "") return (a === "") - (b === "");
  return direction * (Number(a) - Number(b));
}
const NATURAL_ORDER = new Intl.Collator("en", { numeric: true });

function sortBy(heading) {
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const body = heading.closest("table").tBodies[0];
  const column = heading.cellIndex;
  body.append(...[...body.rows].sort((a, b) => compareCells(a.cells[column], b.cells[column], direction)));
}

// The style sheet shrinks a table's type until its least width, in ems, fits the screen or paper.
function measureTables(tables) {
  for (const table of tables) table.style.width = "min-content";
  const widths = tables.map((table) => table.offsetWidth / parseFloat(getComputedStyle(table).fontSize));
  tables.forEach((table, index) => {
    table.style.width = "";
    table.style.setProperty("--least-ems", 1.03 * widths[index] || 1);
  });
}

function prepareTables(root) {
  const tables = [...root.querySelectorAll(".scroll > table")];
  for (const table of tables) table.parentElement.after(saveBar("the table", { CSV: () => saveCsv(table) }));
  for (const heading of root.querySelectorAll(".sortable thead th")) {
    heading.addEventListener("click", () => sortBy(heading));
  }
  measureTables(tables);
}

// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details:not([open])");
  for (const details of folded) details.open = true;
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});
prepareTables(document);
