/** Drawing the canvas: the three layers, then the cursor and the suggested place. */

/** @import {Point} from "./raster.js" */
import { say } from "./dom.js";
import { picture } from "./picture.js";
import { cursor, isMoving } from "./pointer.js";
import { predictedSpots, prediction, prepareView } from "./prediction.js";
import { disc } from "./raster.js";
import { currentClass, state, update, watch } from "./state.js";
import { strokes } from "./strokes.js";
import { spotsInView, viewLevel } from "./tiles.js";
import { canvas, resize, toCanvas, view } from "./viewport.js";

const PLACE_RADIUS = 18;
const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/** A line that shows on any background. @param {Path2D} path @param {string} colour @param {number} [width] */
function outline(path, colour, width = 1) {
  Object.assign(context, { strokeStyle: "#000a", lineWidth: (width + 2) * devicePixelRatio, lineJoin: "round" });
  context.stroke(path);
  Object.assign(context, { strokeStyle: colour, lineWidth: width * devicePixelRatio });
  context.stroke(path);
}

/** @param {Point[]} points */
function through(points) {
  const path = new Path2D();
  for (const { x, y } of points.map(toCanvas)) path.lineTo(x, y);
  return path;
}

/** @param {Point} point @param {number} radius In CSS pixels. */
function ring(point, radius) {
  const [path, { x, y }] = [new Path2D(), toCanvas(point)];
  path.arc(x, y, radius * devicePixelRatio, 0, 2 * Math.PI);
  return path;
}

function drawCursor() {
  const [{ at, corners }, { place }] = [cursor, state];
  const colour = (state.tool !== "eraser" && currentClass()?.colour) || "#fff";
  if (place?.image === state.image && place.plane === state.plane) {
    outline(ring(place, Math.max(PLACE_RADIUS * view.zoom, 24)), "#fff", 2.5);
  }
  if (corners.length) {
    outline(through(at ? [...corners, at] : corners), colour, 1.5);
    outline(ring(corners[0], 5), "#fff", 1.5);
  }
  if (at && !isMoving() && state.tool !== "polygon") {
    // The very pixels that a click would paint.
    const spans = disc(at, state.size);
    const left = spans.flatMap(([y, x]) => [
      { x, y },
      { x, y: y + 1 },
    ]);
    const right = spans.flatMap(([y, , x]) => [
      { x, y },
      { x, y: y + 1 },
    ]);
    outline(through([...left, ...right.reverse(), left[0]]), colour);
  }
}

function draw() {
  resize();
  context.clearRect(0, 0, canvas.width, canvas.height);
  if (!state.facts) return;
  const [spots, model] = [spotsInView(viewLevel()), state.server?.model];
  const [from, to] = [toCanvas({ x: 0, y: 0 }), toCanvas({ x: state.facts.width, y: state.facts.height })];
  picture.want(spots);
  strokes.want(spots);
  if (!model) {
    prediction.tiles.clear();
    prepareView();
  } else if (!state.unsaved && (state.server?.drafted === state.revision || model.revision < 0)) {
    prediction.want(predictedSpots()); // Not while a newer model is on its way, which needs the processor more.
  }
  context.save();
  context.beginPath();
  context.rect(from.x, from.y, Math.round(to.x) - from.x, Math.round(to.y) - from.y);
  context.clip();
  context.fillStyle = "#8882";
  context.fill();
  picture.draw(context, spots);
  context.globalAlpha = state.look === "fill" ? state.opacity : Math.min(2.5 * state.opacity, 1);
  if (state.hasPrediction) prediction.draw(context, predictedSpots());
  context.globalAlpha = 1;
  if (state.hasStrokes) strokes.draw(context, spots);
  context.restore();
  drawCursor();
  const { x, y } = cursor.at ?? { x: -1, y: -1 };
  const isInside = x >= 0 && y >= 0 && x < state.facts.width && y < state.facts.height;
  say("#position", isInside ? `${Math.floor(x)}, ${Math.floor(y)}` : "");
  say("#zoom", `${Number((100 * view.zoom).toPrecision(view.zoom < 1 ? 2 : 4)).toFixed(view.zoom < 0.1 ? 1 : 0)}%`);
}

export function startStage() {
  new ResizeObserver(() => update()).observe(canvas);
  addEventListener("resize", () => update());
  watch(draw);
}
