// Mouse, keyboard, table rows and the page's address: every way of changing the viewer.
const WHEEL_STEP = 40;
const ZOOM_STEP = 1.25;
const GREY_STEP = 8;
const CLICK_PIXELS = 4;
const ADDRESS_DELAY_MS = 200; // Browsers limit how often a page may rewrite its address.
let wheelTravel = 0;
let drag = null;
let addressTimer = null;

function changed() {
  draw();
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, ADDRESS_DELAY_MS);
}

// A listener that makes a change and then shows it.
function changing(change) {
  return async (event) => {
    if (!view.exam) return;
    const pending = change(event);
    if (pending instanceof Promise) await pending;
    changed();
  };
}

function writeAddress() {
  const { exam, position, marked, threshold } = view;
  const state = new URLSearchParams({ exam: exam.name, slice: exam.numbers[exam.slices[position]] });
  if (marked) state.set(marked.kind, marked.number);
  if (threshold !== OPENING_THRESHOLD) state.set("threshold", threshold);
  history.replaceState(null, "", `#${state}`);
}

// `state` has an exam's case, and may have a candidate, a lesion, a slice and a threshold.
async function show(state) {
  if (state.exam !== view.exam?.name || state.exam !== byId("exam").value) {
    if (!(await openExam(state.exam))) return;
  }
  for (const kind of ["candidate", "lesion"]) markFinding(kind, Number(state[kind]));
  const position = view.exam.slices.findIndex((slice) => view.exam.numbers[slice] === Number(state.slice));
  if (position >= 0) view.position = position;
  if (Number.isFinite(parseFloat(state.threshold))) view.threshold = parseFloat(state.threshold);
  draw();
}

async function followAddress() {
  const state = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (CASES.includes(state.exam)) {
    await show(state);
    byId("viewer").scrollIntoView();
  } else if (view.exam) {
    changed(); // A link to a section has taken the exam out of the address.
  } else {
    await show({ exam: byId("exam").value });
  }
}

function stepExam(step) {
  return openExam(CASES.at((byId("exam").selectedIndex + step) % CASES.length));
}

function stepPoint(down, across) {
  const { box, rows, columns } = view.exam.images[0];
  const point = view.pointer ?? view.point;
  movePoint({ down: point.down + (down * box.height) / rows, across: point.across + (across * box.width) / columns });
}

function stepGreys(width, level) {
  activePane().setGreys(activePane().width + width, activePane().level + level);
}

function stepMark(kind) {
  const last = view.marked?.kind === kind ? view.marked.number : 0;
  markFinding(kind, (last % view.exam.marks[`${kind}s`].length) + 1);
}

function reset() {
  resetPicture();
  view.threshold = OPENING_THRESHOLD;
}

const KEYS = {
  ArrowUp: () => stepSlice(1),
  ArrowDown: () => stepSlice(-1),
  ArrowLeft: () => stepExam(-1),
  ArrowRight: () => stepExam(1),
  "Shift+ArrowUp": () => stepPoint(-1, 0),
  "Shift+ArrowDown": () => stepPoint(1, 0),
  "Shift+ArrowLeft": () => stepPoint(0, -1),
  "Shift+ArrowRight": () => stepPoint(0, 1),
  "+": () => zoomTo(view.zoom * ZOOM_STEP),
  "=": () => zoomTo(view.zoom * ZOOM_STEP),
  "-": () => zoomTo(view.zoom / ZOOM_STEP),
  w: () => stepGreys(-GREY_STEP, 0),
  W: () => stepGreys(GREY_STEP, 0),
  l: () => stepGreys(0, -GREY_STEP),
  L: () => stepGreys(0, GREY_STEP),
  o: () => (byId("overlay").checked = !byId("overlay").checked),
  c: () => stepMark("candidate"),
  t: () => stepMark("lesion"),
  r: reset,
};

function pressKey(event) {
  const action = (event.shiftKey && KEYS[`Shift+${event.key}`]) || KEYS[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  changing(action)();
}

function paneOf(event) {
  return view.panes.find((pane) => pane.element.contains(event.target));
}

function turnWheel(event) {
  if (!paneOf(event)) return;
  event.preventDefault();
  wheelTravel += Math.abs(event.deltaY);
  if (wheelTravel < WHEEL_STEP && event.deltaMode === WheelEvent.DOM_DELTA_PIXEL) return;
  wheelTravel = 0;
  const step = -Math.sign(event.deltaY);
  if (event.ctrlKey || event.metaKey) zoomTo(view.zoom * ZOOM_STEP ** step);
  else stepSlice(step);
  changed();
}

function pressPointer(event) {
  const pane = paneOf(event);
  if (!pane) return;
  pane.element.setPointerCapture(event.pointerId);
  pane.element.focus({ preventScroll: true });
  const { width, level } = pane;
  const setsGreys = event.button === 2 || event.shiftKey;
  drag = { x: event.clientX, y: event.clientY, held: pane.pointUnder(event, view), width, level, setsGreys };
}

function movePointer(event) {
  const pane = paneOf(event);
  if (!pane) return;
  const under = pane.pointUnder(event, view);
  if (!drag) {
    view.pointer = under;
  } else if (drag.setsGreys) {
    pane.setGreys(drag.width + event.clientX - drag.x, drag.level + (event.clientY - drag.y) / 2);
  } else {
    view.centre = withinPicture({
      down: view.centre.down + drag.held.down - under.down,
      across: view.centre.across + drag.held.across - under.across,
    });
  }
  draw();
}

function releasePointer(event) {
  const isClick = drag && Math.hypot(event.clientX - drag.x, event.clientY - drag.y) < CLICK_PIXELS;
  if (isClick) view.point = withinPicture(drag.held);
  drag = null;
  draw();
}

// Any table row or link with `data-case` opens that exam, at its `data-lesion` or `data-candidate`.
function prepareRows(root) {
  const held = new Set(CASES);
  for (const row of root.querySelectorAll("tr[data-case]")) {
    if (held.has(row.dataset.case)) row.tabIndex = 0;
    else row.title = "This exam's pictures did not fit into the page.";
  }
}

async function openRow(event) {
  const opener = event.target.closest("tr[data-case]") ?? event.target.closest("[data-case]");
  if (!opener || !CASES.includes(opener.dataset.case)) return;
  event.preventDefault();
  const isBeside = byId("viewer").contains(opener);
  await show({ ...opener.dataset, exam: opener.dataset.case });
  changed();
  if (isBeside) return byId("panes").scrollIntoView({ block: "nearest" });
  byId("viewer").scrollIntoView();
  activePane().element.focus({ preventScroll: true });
}

function listen(target, listeners) {
  for (const [type, listener] of Object.entries(listeners)) target.addEventListener(type, listener);
}

const INPUTS = {
  exam: ({ value }) => openExam(value),
  slice: ({ valueAsNumber }) => (view.position = valueAsNumber),
  zoom: ({ valueAsNumber }) => zoomTo(valueAsNumber),
  window: ({ valueAsNumber }) => activePane().setGreys(valueAsNumber, activePane().level),
  level: ({ valueAsNumber }) => activePane().setGreys(activePane().width, valueAsNumber),
  threshold: ({ valueAsNumber }) => (view.threshold = valueAsNumber),
};
const BUTTONS = {
  previous: () => stepExam(-1),
  next: () => stepExam(1),
  reset,
  "reset-threshold": () => (view.threshold = OPENING_THRESHOLD),
  "save-panes": savePanes,
};

listen(byId("viewer"), { input: changing(({ target }) => INPUTS[target.id]?.(target)) });
for (const [id, action] of Object.entries(BUTTONS)) listen(byId(id), { click: changing(action) });
listen(byId("panes"), {
  keydown: pressKey,
  wheel: turnWheel,
  pointerdown: pressPointer,
  pointermove: movePointer,
  pointerup: releasePointer,
  pointercancel: () => (drag = null),
  pointerleave: () => {
    view.pointer = null;
    draw();
  },
  contextmenu: (event) => event.preventDefault(),
  focusin: (event) => {
    byId("pane-chooser").selectedIndex = view.panes.indexOf(paneOf(event));
    draw();
  },
});
listen(document, { click: openRow, keydown: (event) => event.key === "Enter" && openRow(event) });
listen(window, { hashchange: followAddress });
byId("colour-bar").style.background = `linear-gradient(to right, ${PLASMA.map((rgb) => `rgb(${rgb})`)})`;
prepareRows(document);
followAddress();
