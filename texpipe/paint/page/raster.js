/** From the pointer's path to whole pixels. Pixel (x, y) covers [x, x + 1) by [y, y + 1). */

/**
 * @typedef {{x: number, y: number}} Point
 * @typedef {[row: number, start: number, stop: number]} Span
 * @typedef {[row: number, start: number, length: number, value: number, replaced: number]} Run
 */

const ANY = -1;

/**
 * The pixels whose centres lie within a disc about a point's pixel.
 * @param {Point} point @param {number} size An odd diameter. @returns {Span[]}
 */
export function disc(point, size) {
  const [x, y, reach] = [Math.floor(point.x), Math.floor(point.y), (size - 1) / 2];
  return Array.from({ length: size }, (_, index) => {
    const half = Math.floor(Math.sqrt((size / 2) ** 2 - (index - reach) ** 2));
    return [y + index - reach, x - half, x + half + 1];
  });
}

/** A disc at every pixel of a line. @param {Point} from @param {Point} to @param {number} size */
export function line(from, to, size) {
  const [x, y] = [Math.floor(from.x), Math.floor(from.y)];
  const [across, down] = [Math.floor(to.x) - x, Math.floor(to.y) - y];
  const steps = Math.max(Math.abs(across), Math.abs(down), 1);
  const shape = disc({ x, y }, size);
  /** @type {Map<number, Span>} */
  const rows = new Map();
  for (let step = 0; step <= steps; step++) {
    const [right, below] = [Math.round((across * step) / steps), Math.round((down * step) / steps)];
    for (const [row, start, stop] of shape) {
      const [, first, last] = rows.get(row + below) ?? [0, Infinity, -Infinity];
      rows.set(row + below, [row + below, Math.min(first, start + right), Math.max(last, stop + right)]);
    }
  }
  return [...rows.values()];
}

/** The pixels whose centres lie inside, by the even-odd rule. @param {Point[]} corners @param {number} height */
export function polygon(corners, height) {
  const levels = corners.map((each) => each.y);
  /** @type {Span[]} */
  const spans = [];
  for (let row = Math.max(Math.floor(Math.min(...levels)), 0); row < Math.min(Math.max(...levels), height); row++) {
    const y = row + 0.5;
    const crossings = corners.flatMap((from, index) => {
      const to = corners[(index + 1) % corners.length];
      return from.y <= y === to.y <= y
        ? []
        : [Math.ceil(from.x + ((y - from.y) * (to.x - from.x)) / (to.y - from.y) - 0.5)];
    });
    crossings.sort((one, other) => one - other);
    for (let index = 0; index < crossings.length; index += 2) spans.push([row, crossings[index], crossings[index + 1]]);
  }
  return spans;
}

/**
 * Spans joined where they touch, and cut to the image.
 * @param {Span[]} spans @param {{width: number, height: number}} image @param {number} value
 */
export function toRuns(spans, image, value) {
  /** @type {Run[]} */
  const runs = [];
  for (const [row, first, last] of spans.toSorted((one, other) => one[0] - other[0] || one[1] - other[1])) {
    const [start, stop, before] = [Math.max(first, 0), Math.min(last, image.width), runs.at(-1)];
    if (row < 0 || row >= image.height || stop <= start) continue;
    if (before?.[0] === row && start <= before[1] + before[2]) before[2] = Math.max(before[2], stop - before[1]);
    else runs.push([row, start, stop - start, value, ANY]);
  }
  return runs;
}
