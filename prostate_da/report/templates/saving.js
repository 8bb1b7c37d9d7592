// Buttons that save any figure as SVG or PNG, and any table as CSV.
const PNG_DOTS_PER_INCH = 300;
const NUMBER = String.raw`[+-]?\d+(?:\.\d+)?(?:e[+-]?\d+)?`;
const IS_NUMBER = new RegExp(`^${NUMBER}$`);
const IS_INTERVAL = new RegExp(`^(${NUMBER}) to (${NUMBER})$`);

// The name says whether the data is real, since the file will be seen away from the page.
function download(blob, name, extension) {
  const stem = name.replace(/[^\p{L}\p{N}_]+/gu, "-").replace(/^-|-$/g, "");
  const href = URL.createObjectURL(blob);
  const file = `${stem}-${document.body.dataset.kind}.${extension}`;
  Object.assign(document.createElement("a"), { href, download: file }).click();
}

function saveBar(label, actions) {
  const bar = Object.assign(document.createElement("div"), { className: "save" });
  for (const [format, onclick] of Object.entries(actions)) {
    const properties = { type: "button", textContent: format, ariaLabel: `Save ${label} as ${format}`, onclick };
    bar.append(Object.assign(document.createElement("button"), properties));
  }
  return bar;
}

function saveSvg(image) {
  const bytes = Uint8Array.from(atob(image.src.split(",")[1]), (letter) => letter.charCodeAt(0));
  download(new Blob([bytes], { type: "image/svg+xml" }), image.alt, "svg");
}

function savePng(image) {
  const [width, height] = [image.naturalWidth, image.naturalHeight].map((pixels) => (pixels * PNG_DOTS_PER_INCH) / 96);
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0, width, height);
  canvas.toBlob((blob) => download(blob, image.alt, "png"));
}

// A cell's own text, and that of its small print. A number loses its typography.
function readCell(cell) {
  const copy = cell.cloneNode(true);
  const notes = [...copy.querySelectorAll("small, .badge")];
  for (const note of notes) note.remove();
  const plain = ({ textContent }) => {
    const text = textContent.trim().replace(/\s+/g, " ");
    const number = text.replaceAll("−", "-").replaceAll(",", "");
    if (cell.tagName === "TH") return text;
    return IS_NUMBER.test(number) || IS_INTERVAL.test(number) ? number : text.replace(/^–$/, "");
  };
  const texts = notes.map(plain);
  const [interval, low, high] = texts.map((text) => text.match(IS_INTERVAL)).find(Boolean) ?? [];
  const note = texts.filter((text) => text !== interval).join("; ");
  const value = cell.dataset.value ?? plain(copy);
  return copy.textContent.trim() ? { value, low, high, note } : { value: note };
}

// A cell that spans rows or columns is repeated in each.
function cellGrid(rows) {
  const grid = rows.map(() => []);
  rows.forEach((row, top) => {
    let column = 0;
    for (const cell of row.cells) {
      while (grid[top][column]) column++;
      const read = readCell(cell);
      for (const line of grid.slice(top, top + cell.rowSpan)) {
        for (let step = 0; step < cell.colSpan; step++) line[column + step] = read;
      }
    }
  });
  return grid;
}

// Text that a spreadsheet would run as a formula gets an apostrophe.
function csvField(text = "") {
  const safe = /^[=+\-@\t\r]/.test(text) && !IS_NUMBER.test(text) ? `'${text}` : text;
  return /[",;\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

// Intervals and notes get columns of their own. A repeated heading, such as "p", takes its neighbour's too.
function tableAsCsv(table) {
  const grid = cellGrid([...table.rows]);
  const headings = grid.splice(0, table.tHead?.rows.length ?? 1);
  const names = headings[0].map((_, index) => {
    const words = headings.flatMap((row) => [row[index]?.value, row[index]?.note]);
    return [...new Set(words)].filter(Boolean).join(", ");
  });
  const columns = names.flatMap((name, index) => {
    const isRepeated = index > 0 && names.indexOf(name) !== names.lastIndexOf(name);
    const heading = isRepeated ? `${names[index - 1]}, ${name}` : name;
    const column = (part) => grid.map((row) => row[index]?.[part]);
    const extras = ["low", "high", "note"].filter((part) => column(part).some(Boolean));
    return [[heading, ...column("value")], ...extras.map((part) => [`${heading}, ${part}`, ...column(part)])];
  });
  return columns[0].map((_, row) => `${columns.map((column) => csvField(column[row]))}\r\n`).join("");
}

function saveCsv(table) {
  const name = table.id || `${table.closest("section")?.id ?? "table"}-${table.rows[0].cells[0].textContent}`;
  // The byte-order mark tells a spreadsheet that the text is UTF-8.
  download(new Blob(["\ufeff", tableAsCsv(table)], { type: "text/csv" }), name.toLowerCase(), "csv");
}

for (const image of document.querySelectorAll("figure img")) {
  image.after(saveBar(image.alt, { SVG: () => saveSvg(image), PNG: () => savePng(image) }));
}
