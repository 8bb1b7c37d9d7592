// What the viewer shows, and the changes that can be made to it. controls.js calls these.
const byId = (id) => document.getElementById(id);
const CASES = [...byId("exam").options].map((option) => option.value);
const OPENING_THRESHOLD = Number(byId("viewer").dataset.threshold);
const ZOOMS = [byId("zoom").min, byId("zoom").max].map(Number);

// The crosshair is at `pointer` while that is over a pane, and otherwise at `point`.
const view = {
  exam: null,
  panes: [],
  position: 0,
  point: null,
  pointer: null,
  centre: null,
  zoom: 1,
  threshold: OPENING_THRESHOLD,
  marked: null,
};

const activePane = () => view.panes[byId("pane-chooser").selectedIndex];
const isOn = (id) => byId("overlay").checked && byId(id).checked;
const colourOf = (kind) => getComputedStyle(byId("viewer")).getPropertyValue(`--${kind}`);

// False if another exam was chosen while this one decoded.
async function openExam(name) {
  const index = CASES.indexOf(name);
  byId("exam").selectedIndex = index;
  const exam = await decodeExam(JSON.parse(byId(`pictures-${index}`).textContent));
  if (byId("exam").selectedIndex !== index) return false;

  const hadFocus = byId("panes").contains(document.activeElement);
  const chosen = Math.max(0, Math.min(byId("pane-chooser").selectedIndex, exam.images.length - 1));
  view.exam = { ...exam, name };
  view.panes = exam.images.map((layer) => new Pane(layer, exam.sides));
  byId("panes").replaceChildren(...view.panes.map((pane) => pane.element));
  byId("pane-chooser").replaceChildren(...exam.images.map((layer) => new Option(layer.name)));
  byId("pane-chooser").selectedIndex = chosen;
  byId("facts").replaceChildren(byId(`facts-${index}`).content.cloneNode(true));
  prepareTables(byId("facts"));
  prepareRows(byId("facts"));

  const [low, high] = exam.scores.range;
  byId("slice").max = exam.slices.length - 1;
  Object.assign(byId("threshold"), { min: low, max: high });
  byId("lowest-score").textContent = shortNumber(low);
  byId("highest-score").textContent = shortNumber(high);
  view.marked = view.pointer = null;
  resetPicture();
  moveTo(exam.start);
  if (hadFocus) activePane().element.focus({ preventScroll: true });
  return true;
}

function resetPicture() {
  const { top, left, height, width } = view.exam.scores.box;
  view.centre = { down: top + height / 2, across: left + width / 2 };
  view.zoom = 1;
  for (const pane of view.panes) pane.resetGreys();
}

function withinPicture({ down, across }) {
  const { top, left, height, width } = view.exam.images[0].box;
  return { down: clamp(down, top, top + height), across: clamp(across, left, left + width) };
}

// To the nearest slice that the page holds.
function moveTo(mark) {
  const distances = view.exam.slices.map((slice) => Math.abs(slice - mark.slice));
  view.position = distances.indexOf(Math.min(...distances));
  movePoint(mark);
}

function movePoint(point) {
  view.point = withinPicture(point);
  view.pointer = null;
  if (view.zoom > 1) view.centre = view.point;
}

function stepSlice(step) {
  view.position = clamp(view.position + step, 0, view.exam.slices.length - 1);
}

// The crosshair stays where it is on screen.
function zoomTo(zoom) {
  const { down, across } = view.pointer ?? view.point;
  const ratio = view.zoom / clamp(zoom, ...ZOOMS);
  view.zoom = clamp(zoom, ...ZOOMS);
  view.centre = {
    down: down + ratio * (view.centre.down - down),
    across: across + ratio * (view.centre.across - across),
  };
}

// `kind` is "candidate" or "lesion", and `number` counts from 1.
function markFinding(kind, number) {
  const mark = view.exam.marks[`${kind}s`][number - 1];
  if (!mark) return;
  view.marked = { ...mark, kind, number };
  byId("overlay").checked = byId(`show-${kind}`).checked = true;
  moveTo(mark);
}

function overlay() {
  const { exam, position, marked } = view;
  const [outlines, labels] = [[], []];
  const outline = (layer, isInside, kind, width) =>
    outlines.push({ path: outlineOf(layer, position, isInside), colour: colourOf(kind), width });
  if (isOn("show-mask")) outline(exam.scores, Boolean, "mask", 2);
  for (const kind of ["lesion", "candidate"]) {
    const layer = exam[`${kind}s`];
    if (!layer || !isOn(`show-${kind}`)) continue;
    outline(layer, Boolean, kind, 3);
    if (marked?.kind === kind) outline(layer, (level) => level === marked.label, kind, 7);
    exam.marks[`${kind}s`].forEach(({ label }, index) => {
      // A candidate's number stands above it, and a lesion's below.
      const point = edgeOf(layer, position, label, kind === "lesion");
      if (point) labels.push({ point, text: index + 1, colour: colourOf(kind), isBelow: kind === "lesion" });
    });
  }
  const alpha = 2.55 * byId("opacity").valueAsNumber;
  const isPainted = (level) => level > 0 && scoreOf(exam.scores, level) >= view.threshold;
  const paint = (level) => (isPainted(level) ? [...scoreColour(level), alpha] : [0, 0, 0, 0]);
  return {
    outlines,
    labels,
    map: byId("overlay").checked ? colouredSlice(exam.scores, position, paint) : null,
    crosshair: byId("overlay").checked ? (view.pointer ?? view.point) : null,
  };
}

function draw() {
  const drawn = overlay();
  view.panes.forEach((pane, index) => {
    pane.draw(view, index ? { ...drawn, map: null } : drawn);
    pane.showValue(view.position, view.pointer ?? view.point);
    pane.element.classList.toggle("active", pane === activePane());
  });
  showReadout();
  showSliders();
  for (const row of byId("facts").querySelectorAll("tr[data-case]")) {
    const isMarked = view.marked && Number(row.dataset[view.marked.kind]) === view.marked.number;
    row.setAttribute("aria-current", Boolean(isMarked));
  }
  byId("viewer").dataset.showing = view.exam.name;
}

function sliceName() {
  const { numbers, slices, of } = view.exam;
  return `${numbers[slices[view.position]]} ${of}`;
}

function showReadout() {
  const { exam, position, marked } = view;
  const point = view.pointer ?? view.point;
  const level = levelAt(exam.scores, position, point);
  const place = [exam.slices[position], point.down, point.across, 1];
  const lps = exam.toLps.map((row) => Math.round(row.reduce((sum, x, i) => sum + x * place[i], 0)));
  const isAbsent = marked && !(marked.label && exam.slices.includes(marked.slice));
  byId("readout").value = [
    `${exam.name}, slice ${sliceName()}`,
    level ? `score ${scoreOf(exam.scores, level).toFixed(2)}` : "outside the mask",
    `LPS ${lps.map(shortNumber).join(", ")} mm`,
    ...(isAbsent ? [`${marked.kind} ${marked.number} lies beyond these pictures`] : []),
  ].join(" · ");
}

function showSliders() {
  const { layer, width, level } = activePane();
  const sliders = {
    slice: [view.position, sliceName()],
    zoom: [view.zoom, `${view.zoom.toFixed(1)}×`],
    window: [width, shortNumber(valueOf(layer, width) - valueOf(layer, 0))],
    level: [level, shortNumber(valueOf(layer, level))],
    opacity: [byId("opacity").value, `${byId("opacity").value}%`],
    threshold: [view.threshold, shortNumber(view.threshold)],
  };
  for (const [id, [value, text]] of Object.entries(sliders)) {
    byId(id).value = value;
    byId(id).setAttribute("aria-valuetext", text);
    byId(`${id}-text`).textContent = text;
  }
  const [low, high] = view.exam.scores.range;
  byId("hidden-scores").style.width = `${clamp((100 * (view.threshold - low)) / (high - low), 0, 100)}%`;
}

// The panes side by side, each named, above a line that says what they show.
function savePanes() {
  const size = view.panes[0].canvas.width;
  const canvas = Object.assign(document.createElement("canvas"), { width: size * view.panes.length, height: size + 44 });
  const context = canvas.getContext("2d");
  context.fillRect(0, 0, canvas.width, canvas.height);
  view.panes.forEach((pane, index) => {
    context.drawImage(pane.canvas, index * size, 0);
    write(context, pane.layer.name, index * size + 12, 40);
    write(context, view.exam.sides[0], index * size + 12, size / 2);
  });
  const caption = `${view.exam.name}, slice ${sliceName()}, ${document.body.dataset.kind} data`;
  write(context, caption, 12, size + 32);
  canvas.toBlob((blob) => download(blob, view.exam.name, "png"));
}
