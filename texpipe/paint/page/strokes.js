/** The strokes as shown: what the server has, under what it has yet to be given. */

/** @import {Grid, Plane} from "./api.js" */
/** @import {Run} from "./raster.js" */
/** @import {Spot} from "./tiles.js" */
import { readGrid } from "./api.js";
import { waitingEdits } from "./outbox.js";
import { classes, state, update } from "./state.js";
import { Layer, packed, SIDE, spotsInView, viewLevel } from "./tiles.js";

/** @typedef {Plane & {runs: Run[]}} Marks */

/** @type {Marks[]} The parts of the stroke that is being drawn. */
let underway = [];

/** @param {Grid} grid @param {Spot} spot @param {Marks} marks */
function mark(grid, spot, { image, plane, runs }) {
  if (image !== spot.image || plane !== spot.plane) return false;
  let isTouched = false;
  for (const [row, start, length, value, replaced] of runs) {
    const y = (row >> spot.level) - spot.row * SIDE;
    if (y < 0 || y >= SIDE) continue;
    const last = Math.min(((start + length - 1) >> spot.level) - spot.column * SIDE, SIDE - 1);
    for (let x = Math.max((start >> spot.level) - spot.column * SIDE, 0); x <= last; x++) {
      if (replaced < 0 || grid.values[y * SIDE + x] === replaced) grid.values[y * SIDE + x] = value;
      isTouched = true;
    }
  }
  return isTouched;
}

/** A colour for each value, as `packed` gives it. Other values are transparent. */
export function palette() {
  const colours = new Uint32Array(256);
  for (const each of classes()) colours[each.value] = packed(each.colour);
  return colours;
}

export const paletteStyle = () =>
  classes()
    .map((each) => each.value + each.colour)
    .join();
const stamp = () => `${state.server?.run} ${state.revision}`;

export const strokes = new Layer({
  atOnce: 1,
  stamp,
  async fetch(spot) {
    const [before, grid] = [stamp(), await readGrid("strokes", spot)];
    if (!grid || before !== stamp()) return null; // It may lack an edit that was saved meanwhile.
    for (const marks of [...waitingEdits(), ...underway]) mark(grid, spot, marks);
    return grid;
  },
  style: paletteStyle,
  colour({ values }) {
    const [pixels, colours] = [new ImageData(SIDE, SIDE), palette()];
    const words = new Uint32Array(pixels.data.buffer);
    for (let index = 0; index < words.length; index++) words[index] = colours[values[index]];
    return pixels;
  },
});

/** Show part of a stroke at once, whatever the server is doing. @param {Marks} marks */
export function showMarks(marks) {
  underway.push(marks);
  for (const spot of spotsInView(viewLevel())) {
    const grid = strokes.at(spot)
      ? null
      : { values: new Uint8Array(SIDE * SIDE), width: SIDE, height: SIDE, version: 0 };
    if (grid) strokes.keep({ spot, grid, stamp: "" });
  }
  for (const tile of strokes.tiles.values()) if (mark(tile.grid, tile.spot, marks)) delete tile.drawn;
  update();
}

export function endMarks() {
  underway = [];
}
