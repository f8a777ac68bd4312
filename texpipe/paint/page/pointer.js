/** Mouse, pen, trackpad and fingers on the canvas. */

/** @import {Plane} from "./api.js" */
/** @import {Point, Span} from "./raster.js" */
import { painting, perform } from "./history.js";
import { expectStroke, focusOn } from "./prediction.js";
import { line, polygon, toRuns } from "./raster.js";
import { currentClass, state, update, watch } from "./state.js";
import { endMarks, showMarks } from "./strokes.js";
import { canvas, pan, pointOf, view, zoomBy } from "./viewport.js";

const [PEN_ERASER, CLOSING_DISTANCE, WHEEL_NOTCH, GESTURE_MILLISECONDS] = [5, 8, 40, 250];

/** @typedef {Plane & {width: number, height: number, value: number, spans: Span[], last: Point, pointer: number}} Stroke */

export const cursor = {
  /** @type {Point | null} */
  at: null,
  /** @type {Point[]} Of the polygon that is being drawn. */
  corners: [],
  isSpaceDown: false,
};
/** @type {Stroke | null} */
let stroke = null;
/** @type {Map<number, PointerEvent>} The pointers that move the image. */
const movers = new Map();

export const isMoving = () => state.tool === "pan" || cursor.isSpaceDown || movers.size > 0;

/** @param {Point} last @param {boolean} isErasing @param {number} pointer */
function begin(last, isErasing, pointer) {
  const [{ image, plane, facts }, value] = [state, isErasing ? 0 : currentClass()?.value];
  if (!facts || value === undefined) return;
  stroke = { image, plane, width: facts.width, height: facts.height, value, spans: [], last, pointer };
  expectStroke(last);
  update({ hasStrokes: true, place: null });
}

/** @param {Span[]} spans */
function add(spans) {
  if (!stroke) return;
  for (const span of spans) stroke.spans.push(span);
  showMarks({ image: stroke.image, plane: stroke.plane, runs: toRuns(spans, stroke, stroke.value) });
}

/** @param {Point} point */
function extend(point) {
  if (!stroke) return;
  add(line(stroke.last, point, state.size));
  stroke.last = point;
}

export function endStroke() {
  if (!stroke) return;
  const runs = toRuns(stroke.spans, stroke, stroke.value);
  if (runs.length) perform(painting({ image: stroke.image, plane: stroke.plane, runs }));
  focusOn(stroke.last);
  endMarks();
  stroke = null;
}

export function closePolygon() {
  dropStaleCorners();
  const corners = cursor.corners.splice(0);
  if (corners.length >= 3 && state.facts) {
    begin(corners[0], false, -1);
    add(polygon(corners, state.facts.height));
    endStroke();
  }
  update();
}

let cornersContext = "";

/** A polygon belongs to one plane and one tool. Panning keeps it. */
function dropStaleCorners() {
  const context = [state.image, state.plane, state.tool === "pan" ? "polygon" : state.tool].join();
  if (context !== cornersContext) cursor.corners.length = 0;
  cornersContext = context;
}

/** A click on the first corner closes it, and so does a second click on the last. @param {Point} point */
function addCorner(point) {
  dropStaleCorners(); // The click may come before the frame that follows a change of tool.
  const isOn = (/** @type {Point} */ corner) =>
    Math.hypot(corner.x - point.x, corner.y - point.y) * view.zoom < CLOSING_DISTANCE;
  const { corners } = cursor;
  if (corners.length >= 3 && (isOn(corners[0]) || isOn(corners[corners.length - 1]))) closePolygon();
  else corners.push(point);
}

/** @param {PointerEvent} event */
function press(event) {
  if (stroke) return; // Such as the hand that holds the pen.
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  canvas.setPointerCapture(event.pointerId);
  const isPenEraser = event.button === PEN_ERASER;
  const wantsMove = state.tool === "pan" || cursor.isSpaceDown || event.pointerType === "touch";
  if (wantsMove || (event.button !== 0 && !isPenEraser)) movers.set(event.pointerId, event);
  else if (state.tool === "polygon" && !isPenEraser) addCorner(pointOf(event));
  else {
    begin(pointOf(event), isPenEraser || state.tool === "eraser", event.pointerId);
    extend(pointOf(event));
  }
  update();
}

/** @param {PointerEvent} event */
function drag(event) {
  const before = movers.get(event.pointerId);
  if (before && !stroke) {
    const other = [...movers.values()].find((each) => each !== before);
    const gap = (/** @type {PointerEvent} */ own) =>
      other ? Math.hypot(own.clientX - other.clientX, own.clientY - other.clientY) || 1 : 1;
    pan((before.clientX - event.clientX) / movers.size, (before.clientY - event.clientY) / movers.size);
    if (other) {
      const middle = { clientX: (event.clientX + other.clientX) / 2, clientY: (event.clientY + other.clientY) / 2 };
      zoomBy(gap(event) / gap(before), pointOf(middle));
    }
  }
  if (before) movers.set(event.pointerId, event);
  if (stroke?.pointer === event.pointerId) {
    const path = event.getCoalescedEvents?.() ?? [];
    for (const each of path.length ? path : [event]) extend(pointOf(each));
  }
  cursor.at = event.pointerType === "touch" ? null : pointOf(event);
  update();
}

/** @param {PointerEvent} event */
function release(event) {
  movers.delete(event.pointerId);
  if (stroke?.pointer === event.pointerId) endStroke();
  update();
}

let gesture = { time: -Infinity, isTrackpad: false };

/** A wheel or a pinch zooms. Two fingers, which begin with small or sideways steps, move. @param {WheelEvent} event */
function roll(event) {
  event.preventDefault();
  const isInPixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL;
  const isNew = event.timeStamp - gesture.time > GESTURE_MILLISECONDS;
  const isFine = isInPixels && (event.deltaX !== 0 || Math.abs(event.deltaY) < WHEEL_NOTCH);
  gesture = { time: event.timeStamp, isTrackpad: isNew ? isFine : gesture.isTrackpad };
  if (gesture.isTrackpad && !event.ctrlKey && !event.metaKey) pan(event.deltaX, event.deltaY);
  else zoomBy(2 ** (-event.deltaY / (isInPixels ? (gesture.isTrackpad ? 70 : 300) : 9)), pointOf(event));
  cursor.at = pointOf(event);
}

export function listenToPointers() {
  canvas.addEventListener("pointerdown", press);
  canvas.addEventListener("pointermove", drag);
  canvas.addEventListener("pointerup", release);
  canvas.addEventListener("lostpointercapture", release);
  canvas.addEventListener("pointerleave", () => {
    cursor.at = null;
    update();
  });
  canvas.addEventListener("wheel", roll, { passive: false });
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  addEventListener("pagehide", endStroke);
  watch(() => {
    dropStaleCorners();
    canvas.classList.toggle("moving", isMoving());
  });
}
