// An exam's layers. Each is one picture of slices stacked top to bottom, whose levels 0 to 255 span
// its `range`. Points and boxes are in mm, `down` and `across` the exam's plane.
const TOP_LEVEL = 255;
// Evenly spaced colours of matplotlib's plasma.
const PLASMA = [
  [12, 7, 134], [76, 2, 161], [126, 3, 167], [169, 35, 149], [203, 71, 119],
  [229, 108, 91], [248, 149, 64], [253, 196, 39], [239, 248, 33],
];

async function decodeLayer(layer) {
  if (!layer) return null;
  const image = new Image();
  image.src = layer.url;
  await image.decode();
  const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
  context.drawImage(image, 0, 0);
  const rgba = context.getImageData(0, 0, image.width, image.height).data;
  const levels = new Uint8Array(rgba.length / 4).map((_, index) => rgba[4 * index]);
  return { ...layer, levels };
}

async function decodeExam(stored) {
  const layers = [stored.scores, stored.candidates, stored.lesions, ...stored.images];
  const [scores, candidates, lesions, ...images] = await Promise.all(layers.map(decodeLayer));
  return { ...stored, scores, candidates, lesions, images };
}

// `position` counts the slices that the page holds, which may be only some of the exam's.
function sliceOf(layer, position) {
  const size = layer.rows * layer.columns;
  return layer.levels.subarray(position * size, (position + 1) * size);
}

function levelAt(layer, position, { down, across }) {
  const row = Math.floor(((down - layer.box.top) / layer.box.height) * layer.rows);
  const column = Math.floor(((across - layer.box.left) / layer.box.width) * layer.columns);
  const isInside = row >= 0 && row < layer.rows && column >= 0 && column < layer.columns;
  return isInside ? sliceOf(layer, position)[row * layer.columns + column] : null;
}

function valueOf({ range: [low, high] }, level) {
  return low + (level / TOP_LEVEL) * (high - low);
}

// Level 0 is outside the mask, so scores span the other levels.
function scoreOf({ range: [low, high] }, level) {
  return low + ((level - 1) / (TOP_LEVEL - 1)) * (high - low);
}

function scoreColour(level) {
  const place = scoreOf({ range: [0, PLASMA.length - 1] }, level);
  const [below, above] = [PLASMA[Math.floor(place)], PLASMA[Math.ceil(place)]];
  return below.map((part, index) => part + (place % 1) * (above[index] - part));
}

function shortNumber(value) {
  return String(Number(value.toPrecision(3))).replace("-", "−");
}

// One slice as a canvas, in which each level has the colour [r, g, b, a] that `colourOf` gives it.
function colouredSlice(layer, position, colourOf) {
  const palette = new Uint8ClampedArray(4 * (TOP_LEVEL + 1));
  for (let level = 0; level <= TOP_LEVEL; level++) palette.set(colourOf(level), 4 * level);
  const colours = new Uint32Array(palette.buffer);
  const pixels = Uint32Array.from(sliceOf(layer, position), (level) => colours[level]);
  const canvas = new OffscreenCanvas(layer.columns, layer.rows);
  const image = new ImageData(new Uint8ClampedArray(pixels.buffer), layer.columns);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// The top, or the bottom, of the region with that label; null if the slice has none of it.
function edgeOf(layer, position, label, isBottom) {
  const { rows, columns, box } = layer;
  const levels = sliceOf(layer, position);
  const index = isBottom ? levels.lastIndexOf(label) : levels.indexOf(label);
  if (index < 0) return null;
  const down = box.top + ((Math.floor(index / columns) + isBottom) * box.height) / rows;
  return { down, across: box.left + (((index % columns) + 0.5) * box.width) / columns };
}

// The edges, in mm, of the pixels whose level passes `isInside`.
function outlineOf(layer, position, isInside) {
  const { rows, columns, box } = layer;
  const levels = sliceOf(layer, position);
  const [width, height] = [box.width / columns, box.height / rows];
  const at = (row, column) =>
    row >= 0 && row < rows && column >= 0 && column < columns && isInside(levels[row * columns + column]);
  const path = new Path2D();
  const edge = (x, y, dx, dy) => {
    path.moveTo(x, y);
    path.lineTo(x + dx, y + dy);
  };
  for (let row = 0; row <= rows; row++) {
    for (let column = 0; column <= columns; column++) {
      const [x, y] = [box.left + column * width, box.top + row * height];
      if (at(row, column) !== at(row - 1, column)) edge(x, y, width, 0);
      if (at(row, column) !== at(row, column - 1)) edge(x, y, 0, height);
    }
  }
  return path;
}
