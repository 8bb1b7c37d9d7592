// One sequence on screen. It keeps its own window and level; all else comes from the shared `view`.
const MARGIN_MM = 9;
const TEXT_SIZE = 32;
const CROSSHAIR_GAP = 16;
const CROSSHAIR_ARM = 42;

class Pane {
  constructor(layer, sides) {
    this.layer = layer;
    this.element = document.getElementById("pane").content.firstElementChild.cloneNode(true);
    this.canvas = this.element.querySelector("canvas");
    this.element.setAttribute("aria-label", layer.name);
    this.element.querySelector(".name").textContent = layer.name;
    this.element.querySelectorAll(".side").forEach((side, index) => (side.textContent = sides[index]));
    this.resetGreys();
  }

  resetGreys() {
    const [black, white] = this.layer.greys;
    this.setGreys(white - black, (black + white) / 2);
  }

  // Both are in the picture's levels.
  setGreys(width, level) {
    this.width = clamp(width, 2, 2 * TOP_LEVEL);
    this.level = clamp(level, 0, TOP_LEVEL);
  }

  // From mm to the canvas's pixels. At a zoom of 1 the mask fits, with a margin.
  transform({ exam, zoom, centre }) {
    const { width, height } = exam.scores.box;
    const middle = this.canvas.width / 2;
    const scale = (2 * middle * zoom) / (Math.max(width, height) + 2 * MARGIN_MM);
    return new DOMMatrix().translate(middle, middle).scale(scale).translate(-centre.across, -centre.down);
  }

  pointUnder(event, view) {
    const frame = this.canvas.getBoundingClientRect();
    const ratio = this.canvas.width / frame.width;
    const pixel = { x: (event.clientX - frame.left) * ratio, y: (event.clientY - frame.top) * ratio };
    const { x, y } = this.transform(view).inverse().transformPoint(pixel);
    return { down: y, across: x };
  }

  // `map` is a coloured slice of the scores, or null. Line widths are in the canvas's pixels.
  draw(view, { map, outlines, labels, crosshair }) {
    const context = this.canvas.getContext("2d");
    const transform = this.transform(view);
    const paint = (slice, { box }, smooth) => {
      context.imageSmoothingEnabled = smooth;
      context.drawImage(slice, box.left, box.top, box.width, box.height);
    };
    context.reset();
    context.fillRect(0, 0, this.canvas.width, this.canvas.height);
    context.setTransform(transform);
    paint(colouredSlice(this.layer, view.position, (level) => this.grey(level)), this.layer, true);
    if (map) paint(map, view.exam.scores, false);
    for (const { path, colour, width } of outlines) stroke(context, path, colour, width, transform.a);

    context.resetTransform();
    const pixelOf = ({ down, across }) => transform.transformPoint({ x: across, y: down });
    for (const { point, text, colour, isBelow } of labels) {
      const { x, y } = pixelOf(point);
      write(context, text, x - TEXT_SIZE / 3, y + TEXT_SIZE * (isBelow ? 1 : -0.3), colour);
    }
    if (crosshair) stroke(context, crosshairAt(pixelOf(crosshair)), "#fff", 3);
  }

  grey(level) {
    const grey = 255 * (0.5 + (level - this.level) / this.width);
    return [grey, grey, grey, 255];
  }

  // The picture's ends stand for all values beyond them too.
  showValue(position, point) {
    const level = levelAt(this.layer, position, point);
    const bound = { 0: "≤ ", [TOP_LEVEL]: "≥ " }[level] ?? "";
    const text = level === null ? "" : `${bound}${shortNumber(valueOf(this.layer, level))} ${this.layer.unit}`;
    this.element.querySelector(".value").textContent = text;
  }
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

// A dark rim keeps a line visible on any tissue.
function stroke(context, path, colour, width, scale = 1) {
  context.lineCap = "square";
  for (const [strokeStyle, pixels] of [["#000", width + 2], [colour, width]]) {
    Object.assign(context, { strokeStyle, lineWidth: pixels / scale }).stroke(path);
  }
}

function write(context, text, x, y, colour = "#fff") {
  const style = { font: `bold ${TEXT_SIZE}px sans-serif`, fillStyle: colour, strokeStyle: "#000", lineWidth: 5 };
  Object.assign(context, style).strokeText(text, x, y);
  context.fillText(text, x, y);
}

function crosshairAt({ x, y }) {
  const path = new Path2D();
  for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
    path.moveTo(x + dx * CROSSHAIR_GAP, y + dy * CROSSHAIR_GAP);
    path.lineTo(x + dx * CROSSHAIR_ARM, y + dy * CROSSHAIR_ARM);
  }
  return path;
}
