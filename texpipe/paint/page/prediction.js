/** The model's answer. Each pixel of a tile is a class's value, then the doubt from 0 to 255. */

/** @import {Grid} from "./api.js" */
/** @import {Spot} from "./tiles.js" */
/** @import {Point} from "./raster.js" */
import { pause, readGrid, write } from "./api.js";
import { state } from "./state.js";
import { palette, paletteStyle } from "./strokes.js";
import { Layer, packed, SIDE, spotsInView, viewLevel } from "./tiles.js";
import { canvas, toCanvas, view } from "./viewport.js";

const [MOST_TILES, NEAR_TILES, PREPARED_TILES] = [64, 9, 4];
const DOUBT = Uint32Array.from({ length: 256 }, (_, doubt) =>
  packed(`#ff${(Math.round((doubt / 255) ** 3 * 190) + 30).toString(16)}${doubt > 230 ? "40" : "70"}`, doubt),
);

/** @type {Point | null} */
let lastStroke = null;

/** The prediction is renewed from here outwards. @param {Point} point */
export function focusOn(point) {
  lastStroke = point;
}

export function predictedSpots() {
  const { x, y } = toCanvas(lastStroke ?? view);
  const isInView = x >= 0 && y >= 0 && x < canvas.width && y < canvas.height;
  return spotsInView(0, lastStroke && isInView ? lastStroke : view).slice(0, MOST_TILES);
}

/** Only a hint, so a failure does not matter. @param {Spot[]} spots */
function prepare(spots) {
  const tiles = spots.map((spot) => [spot.row, spot.column]);
  write("look_at", { image: state.image, plane: state.plane, tiles }).catch(() => undefined);
}

/** The server drops its background work while a stroke is drawn, and gets that tile ready. @param {Point} point */
export function expectStroke(point) {
  prepare(spotsInView(0, point).slice(0, 1));
}

let prepared = "";

/** Before there is a model, the server can at least work out the features of what is in view. */
export function prepareView() {
  const spots = predictedSpots().slice(0, PREPARED_TILES);
  const key = [state.server?.run, spots.map((spot) => Object.values(spot).join()).sort()].join();
  if (key !== prepared) prepare(spots);
  prepared = key;
}

const stride = () => 2 ** Math.min(viewLevel(), 6);

export const prediction = new Layer({
  atOnce: 1,
  stamp: () => `${state.server?.run} ${state.server?.model?.version}`,
  async fetch({ image, plane, row, column }, rank) {
    const grid = await readGrid("prediction", { image, plane, row, column, near: rank < NEAR_TILES });
    if (!grid) await pause(100); // The model is gone, and the page is about to hear so.
    return grid;
  },
  style: () => [state.look, stride(), paletteStyle()].join(),
  colour({ values, width, height }) {
    const [step, colours, { look }] = [stride(), palette(), state];
    const pixels = new ImageData(Math.ceil(width / step), Math.ceil(height / step));
    const words = new Uint32Array(pixels.data.buffer);
    const [across, down] = [2 * step, 2 * step * width];
    for (let y = 0, to = 0; y < height; y += step) {
      for (let x = 0; x < width; x += step, to++) {
        const from = 2 * (y * width + x);
        const value = values[from];
        const isShown =
          look !== "outlines" ||
          (x > 0 && values[from - across] !== value) ||
          (y > 0 && values[from - down] !== value) ||
          (x + step < width && values[from + across] !== value) ||
          (y + step < height && values[from + down] !== value);
        if (isShown) words[to] = look === "doubt" ? DOUBT[values[from + 1]] : colours[value];
      }
    }
    return pixels;
  },
});

/** @type {WeakMap<Grid, Uint32Array>} */
const counted = new WeakMap();

/** Each value's share of the predicted tiles in view, and whether those are the whole plane. */
export function areas() {
  const [totals, grids] = [new Float64Array(256), predictedSpots().flatMap((spot) => prediction.at(spot)?.grid ?? [])];
  for (const grid of grids) {
    const counts = counted.get(grid) ?? new Uint32Array(256);
    if (!counted.has(grid)) for (let index = 0; index < grid.values.length; index += 2) counts[grid.values[index]]++;
    counted.set(grid, counts);
    for (let value = 1; value < counts.length; value++) totals[value] += counts[value];
  }
  const sum = totals.reduce((one, other) => one + other);
  const all = Math.ceil((state.facts?.width ?? 0) / SIDE) * Math.ceil((state.facts?.height ?? 0) / SIDE);
  return sum && state.server?.model
    ? { shares: totals.map((each) => each / sum), isWhole: grids.length === all }
    : null;
}
