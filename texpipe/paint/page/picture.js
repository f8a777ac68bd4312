/** The image itself. Its values come as they are stored, so that contrast follows the sliders at once. */

import { readGrid } from "./api.js";
import { state } from "./state.js";
import { Layer } from "./tiles.js";

const HUES = [
  [1, 0, 0],
  [0, 1, 0],
  [0, 0, 1],
  [1, 0, 1],
  [0, 1, 1],
  [1, 1, 0],
];

/** A lone channel is grey. Red, green and blue keep their own hues. @param {number} channel */
export function hueOf(channel) {
  if (state.channels.length === 1) return [1, 1, 1];
  const isFew = (state.facts?.ranges.length ?? 0) <= HUES.length;
  return HUES[(isFew ? channel : Math.max(state.channels.indexOf(channel), 0)) % HUES.length];
}

/** The values of a channel that are shown as black and white. @param {number} channel */
export function limitsOf(channel) {
  const [, low, high] = state.facts?.ranges[channel] ?? [0, 0, 1];
  return [state.black, state.white].map((share) => low + share * (high - low));
}

/** @type {WeakMap<object, number[]>} The channels that each grid holds. */
const channelsIn = new WeakMap();

export const picture = new Layer({
  atOnce: 2,
  stamp: () => state.channels.join(),
  async fetch(spot) {
    const { channels } = state;
    const grid = await readGrid("pixels", { ...spot, channels: channels.join() });
    if (grid) channelsIn.set(grid, channels);
    return grid;
  },
  style: () => [state.black, state.white, state.channels].join(),
  colour(grid) {
    const [pixels, channels, { values }] = [new ImageData(grid.width, grid.height), channelsIn.get(grid) ?? [], grid];
    const { data } = pixels;
    channels.forEach((channel, index) => {
      const [[black, white], [red, green, blue]] = [limitsOf(channel), hueOf(channel)];
      const gain = 255 / (white - black || Number.MIN_VALUE);
      for (let from = index, to = 0; from < values.length; from += channels.length, to += 4) {
        const level = Math.min(Math.max((values[from] - black) * gain, 0), 255);
        if (Number.isNaN(level)) continue; // Nodata stays transparent.
        data[to] += red * level;
        data[to + 1] += green * level;
        data[to + 2] += blue * level;
        data[to + 3] = 255;
      }
    });
    return pixels;
  },
});
