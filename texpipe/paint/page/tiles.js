/** A layer of tiles: which are in view, fetching and keeping them, and drawing the best at hand. */

/** @import {Grid} from "./api.js" */
/** @import {Point} from "./raster.js" */
import { clamp } from "./dom.js";
import { state, update } from "./state.js";
import { canvas, scale, toCanvas, toImage, view } from "./viewport.js";

/**
 * @typedef {{image: number, plane: number, level: number, row: number, column: number}} Spot
 * @typedef {object} Tile
 * @property {Spot} spot
 * @property {Grid} grid
 * @property {string} stamp What the grid was fetched for.
 * @property {{style: string, canvas: OffscreenCanvas}} [drawn]
 */

export const SIDE = 512;
const [KEPT_TILES, RETRY_MILLISECONDS] = [160, 1500];

/** @param {Spot} spot */
const keyOf = (spot) => [spot.image, spot.plane, spot.level, spot.row, spot.column].join();

function topLevel() {
  return Math.max(Math.ceil(Math.log2(Math.max(state.facts?.width ?? 1, state.facts?.height ?? 1) / SIDE)), 0);
}

/** The level whose pixels are about as large as the display's. */
export const viewLevel = () => clamp(Math.floor(0.6 - Math.log2(scale())), 0, topLevel());

/** The tiles in view, nearest first. @param {number} level @param {Point} [focus] */
export function spotsInView(level, focus = view) {
  const { image, plane, facts } = state;
  if (!facts) return [];
  const [from, to] = [toImage({ x: 0, y: 0 }), toImage({ x: canvas.width, y: canvas.height })];
  const side = SIDE * 2 ** level;
  /** @type {Spot[]} */
  const spots = [];
  for (let row = Math.max(Math.floor(from.y / side), 0); row * side < Math.min(to.y, facts.height); row++) {
    for (let column = Math.max(Math.floor(from.x / side), 0); column * side < Math.min(to.x, facts.width); column++) {
      spots.push({ image, plane, level, row, column });
    }
  }
  const distance = (/** @type {Spot} */ spot) =>
    Math.hypot((spot.column + 0.5) * side - focus.x, (spot.row + 0.5) * side - focus.y);
  return spots.sort((one, other) => distance(one) - distance(other));
}

/** Left, top, width and height on the canvas. Neighbours meet exactly. @param {Spot} spot @param {Grid} [grid] */
function boxOf(spot, grid) {
  const step = 2 ** spot.level;
  const corner = { x: spot.column * SIDE * step, y: spot.row * SIDE * step };
  const from = toCanvas(corner);
  const to = toCanvas({ x: corner.x + (grid?.width ?? SIDE) * step, y: corner.y + (grid?.height ?? SIDE) * step });
  const [left, top] = [Math.round(from.x), Math.round(from.y)];
  return /** @type {const} */ ([left, top, Math.round(to.x) - left, Math.round(to.y) - top]);
}

/** A colour as the 32 bits of an `ImageData` pixel. @param {string} colour "#rrggbb" @param {number} [alpha] */
export function packed(colour, alpha = 255) {
  const bytes = [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
  return new Uint32Array(Uint8Array.of(...bytes, alpha).buffer)[0];
}

export class Layer {
  /** @type {Map<string, Tile>} */
  tiles = new Map();
  /** Why the last fetch failed. */
  problem = "";
  /** @type {Set<string>} */
  #busy = new Set();

  /**
   * @param {object} source
   * @param {number} source.atOnce Browsers allow six requests, and saving must always find one free.
   * @param {() => string} source.stamp Tiles are fetched again when it changes, and shown as they are meanwhile.
   * @param {(spot: Spot, rank: number) => Promise<Grid | null>} source.fetch
   * @param {() => string} source.style Tiles are coloured again when it changes.
   * @param {(grid: Grid) => ImageData} source.colour
   */
  constructor(source) {
    this.source = source;
  }

  /** @param {Spot} spot */
  at(spot) {
    return this.tiles.get(keyOf(spot));
  }

  /** @param {Spot} spot */
  isCurrent(spot) {
    return this.at(spot)?.stamp === this.source.stamp();
  }

  /** @param {Tile} tile */
  keep(tile) {
    this.tiles.delete(keyOf(tile.spot));
    this.tiles.set(keyOf(tile.spot), tile);
  }

  /** Fetch what is missing or stale among `spots`, and drop the tiles that were not wanted for longest. @param {Spot[]} spots */
  want(spots) {
    spots.forEach((spot, rank) => {
      const tile = this.at(spot);
      if (tile) this.keep(tile);
      const isFree = this.#busy.size < this.source.atOnce && !this.#busy.has(keyOf(spot));
      if (isFree && !this.isCurrent(spot)) void this.#fetch(spot, rank);
    });
    for (const key of this.tiles.keys()) if (this.tiles.size > KEPT_TILES + spots.length) this.tiles.delete(key);
  }

  /** @param {Spot} spot @param {number} rank */
  async #fetch(spot, rank) {
    const stamp = this.source.stamp();
    this.#busy.add(keyOf(spot));
    try {
      const grid = await this.source.fetch(spot, rank);
      if (grid) this.keep({ spot, grid, stamp });
      this.problem = "";
    } catch (error) {
      this.problem = /** @type {Error} */ (error).message;
      update();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
    this.#busy.delete(keyOf(spot));
    update();
  }

  /** @param {CanvasRenderingContext2D} context @param {Tile} tile @param {string} style */
  #drawTile(context, tile, style) {
    if (tile.drawn?.style !== style) {
      const pixels = this.source.colour(tile.grid);
      tile.drawn = { style, canvas: new OffscreenCanvas(pixels.width, pixels.height) };
      tile.drawn.canvas.getContext("2d")?.putImageData(pixels, 0, 0);
    }
    const box = boxOf(tile.spot, tile.grid);
    context.imageSmoothingEnabled = box[2] < tile.drawn.canvas.width || tile.spot.level > 0;
    context.drawImage(tile.drawn.canvas, ...box);
  }

  /** A missing tile's place is filled from a coarser one, or else from finer ones. @param {Spot} spot */
  #standIns(spot) {
    const { level, row, column } = spot;
    for (let up = 0; level + up <= topLevel(); up++) {
      const tile = this.at({ ...spot, level: level + up, row: row >> up, column: column >> up });
      if (tile) return [tile];
    }
    return [0, 1, 2, 3].flatMap(
      (part) =>
        this.at({ ...spot, level: level - 1, row: 2 * row + (part >> 1), column: 2 * column + (part & 1) }) ?? [],
    );
  }

  /** @param {CanvasRenderingContext2D} context @param {Spot[]} spots */
  draw(context, spots) {
    const style = this.source.style();
    for (const spot of spots) {
      for (const tile of this.#standIns(spot)) {
        context.save();
        context.beginPath();
        context.rect(...boxOf(spot));
        context.clip();
        this.#drawTile(context, tile, style);
        context.restore();
      }
    }
  }
}
