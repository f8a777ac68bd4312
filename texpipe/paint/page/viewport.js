/** Which part of the image the canvas shows. It counts in the display's own pixels, so that edges stay crisp. */

/** @import {Point} from "./raster.js" */
import { clamp, find } from "./dom.js";
import { state, update } from "./state.js";

const [MOST_ZOOM, FIT_MARGIN] = [64, 48];

export const canvas = find("#canvas", HTMLCanvasElement);
/** The image point in the middle, and CSS pixels per image pixel. */
export const view = { x: 0, y: 0, zoom: 1 };

export const scale = () => view.zoom * devicePixelRatio;
const origin = () => ({
  x: Math.round(canvas.width / 2 - view.x * scale()),
  y: Math.round(canvas.height / 2 - view.y * scale()),
});

/** @param {Point} point */
export function toCanvas(point) {
  const { x, y } = origin();
  return { x: x + point.x * scale(), y: y + point.y * scale() };
}

/** @param {Point} point On the canvas. */
export function toImage(point) {
  const { x, y } = origin();
  return { x: (point.x - x) / scale(), y: (point.y - y) / scale() };
}

/** The image point under a pointer. @param {{clientX: number, clientY: number}} event */
export function pointOf(event) {
  const box = canvas.getBoundingClientRect();
  const [across, down] = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  return toImage({ x: across * canvas.width, y: down * canvas.height });
}

function fittingZoom() {
  const { width, height } = state.facts ?? { width: 1, height: 1 };
  const room = (/** @type {number} */ side) => Math.max(side - 2 * FIT_MARGIN, FIT_MARGIN);
  return Math.min(room(canvas.clientWidth + FIT_MARGIN) / width, room(canvas.clientHeight) / height, MOST_ZOOM);
}

/** @param {number} zoom */
const allowed = (zoom) => clamp(zoom, Math.min(fittingZoom() / 2, 1), MOST_ZOOM);

/** @param {Point} centre @param {number} [zoom] */
export function lookAt(centre, zoom = view.zoom) {
  if (!state.facts) return;
  view.x = clamp(centre.x, 0, state.facts.width);
  view.y = clamp(centre.y, 0, state.facts.height);
  view.zoom = allowed(zoom);
  update();
}

export function fit() {
  if (state.facts) lookAt({ x: state.facts.width / 2, y: state.facts.height / 2 }, fittingZoom());
}

/** @param {number} right @param {number} down In CSS pixels. */
export function pan(right, down) {
  lookAt({ x: view.x + right / view.zoom, y: view.y + down / view.zoom });
}

/** @param {number} factor @param {Point} [fixed] The image point that stays where it is. */
export function zoomBy(factor, fixed = view) {
  const zoom = allowed(view.zoom * factor);
  const shrink = view.zoom / zoom;
  lookAt({ x: fixed.x + (view.x - fixed.x) * shrink, y: fixed.y + (view.y - fixed.y) * shrink }, zoom);
}

export function resize() {
  const box = canvas.getBoundingClientRect();
  const width = Math.round(box.right * devicePixelRatio) - Math.round(box.left * devicePixelRatio);
  const height = Math.round(box.bottom * devicePixelRatio) - Math.round(box.top * devicePixelRatio);
  if (width !== canvas.width || height !== canvas.height) Object.assign(canvas, { width, height });
}
