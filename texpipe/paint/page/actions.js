/** All that a key or a button can do. */

/** @import {Place} from "./api.js" */
import { addClass, choose, recolour, remove, rename } from "./classes.js";
import { fade, resizeBrush } from "./controls.js";
import { find, make } from "./dom.js";
import { openFinish } from "./finish.js";
import { redo, undo } from "./history.js";
import { show, showNextPainted } from "./images.js";
import { closePolygon, cursor, endStroke } from "./pointer.js";
import { classes, currentClass, state, update } from "./state.js";
import { fit, lookAt, pan, view, zoomBy } from "./viewport.js";

const [PAN_STEP, SAME_PLACE, PLACE_ZOOM] = [120, 48, 2];
const help = find("#help", HTMLDialogElement);
/** @type {Place[]} Those shown lately, which are not offered again at once. */
let visited = [];

async function showNextPlace() {
  const isNew = (/** @type {Place} */ { image, plane, x, y }) =>
    !visited.some(
      (each) => each.image === image && each.plane === plane && Math.hypot(each.x - x, each.y - y) < SAME_PLACE,
    );
  const places = state.server?.places ?? [];
  if (!places.some(isNew)) visited = [];
  const place = places.find(isNew);
  if (!place) return;
  visited = [...visited.slice(-20), place];
  const zoom = Math.max(view.zoom, PLACE_ZOOM);
  await show(place.image, place.plane);
  lookAt(place, zoom);
  update({ place });
}

function cancel() {
  cursor.corners.length = 0;
  update({ place: null });
}

function letGo() {
  cursor.isSpaceDown = false;
  update();
}

/** @param {typeof state.look} look Asked for twice, it goes back to the fill. */
const lookAs = (look) =>
  update({ look: state.look === look && state.hasPrediction ? "fill" : look, hasPrediction: true });
/** @param {number} steps */
const zoomInSteps = (steps) => zoomBy(2 ** ((Math.round(2 * Math.log2(view.zoom)) + steps) / 2) / view.zoom);
const nextClass = () =>
  classes()[(classes().findIndex((each) => each.value === currentClass()?.value) + 1) % classes().length];

/** @type {Record<string, [keys: string[], about: string, run: (key: string) => unknown]>} */
const ACTIONS = {
  brush: [["b"], "Brush", () => update({ tool: "brush" })],
  eraser: [["e"], "Eraser", () => update({ tool: "eraser" })],
  polygon: [["p"], "Polygon", () => update({ tool: "polygon" })],
  pan: [["h"], "Move", () => update({ tool: "pan" })],
  size: [["[", "]"], "Smaller, larger brush", (key) => resizeBrush(key === "[" ? -1 : 1)],
  close: [["Enter"], "Close the polygon", closePolygon],
  back: [["Backspace"], "Drop its last corner", () => cursor.corners.pop()],
  escape: [["Escape"], "Cancel it", cancel],
  undo: [["Ctrl+z"], "Undo", () => (cursor.corners.pop() ? update() : undo())],
  redo: [["Ctrl+Shift+z", "Ctrl+y"], "Redo", redo],
  choose: [[..."123456789"], "Choose a class", (key) => choose(classes().at(Number(key) - 1)?.value)],
  nextClass: [["x"], "Next class", () => choose(nextClass()?.value)],
  addClass: [["a"], "Add a class", addClass],
  rename: [["F2"], "Rename it", () => rename()],
  recolour: [["c"], "Recolour it", recolour],
  remove: [["Delete"], "Remove it", () => remove()],
  finish: [["Ctrl+Enter"], "Finish", openFinish],
  hide: [["v"], "Hide or show the prediction", () => update({ hasPrediction: !state.hasPrediction })],
  fill: [["l"], "As a fill", () => lookAs("fill")],
  outlines: [["o"], "As outlines", () => lookAs("outlines")],
  doubt: [["u"], "Where it is unsure", () => lookAs("doubt")],
  fade: [[",", "."], "Fainter, stronger", (key) => fade(key === "," ? -0.1 : 0.1)],
  strokes: [["s"], "Hide or show the strokes", () => update({ hasStrokes: !state.hasStrokes })],
  next: [["n"], "Where to label next", showNextPlace],
  image: [
    ["ArrowLeft", "ArrowRight"],
    "Previous, next image",
    (key) => show(state.image + (key === "ArrowLeft" ? -1 : 1)),
  ],
  plane: [
    ["ArrowUp", "ArrowDown"],
    "Previous, next slice",
    (key) => show(state.image, state.plane + (key === "ArrowUp" ? -1 : 1)),
  ],
  painted: [["g"], "Next one with strokes", showNextPainted],
  across: [
    ["Shift+ArrowLeft", "Shift+ArrowRight"],
    "Move across",
    (key) => pan(key.endsWith("Left") ? -PAN_STEP : PAN_STEP, 0),
  ],
  down: [
    ["Shift+ArrowUp", "Shift+ArrowDown"],
    "Move up, down",
    (key) => pan(0, key.endsWith("Up") ? -PAN_STEP : PAN_STEP),
  ],
  zoom: [["-", "+", "="], "Zoom out, in", (key) => zoomInSteps(key === "-" ? -1 : 1)],
  fit: [["f"], "Fit to the window", fit],
  actual: [["0"], "Zoom to 100%", () => lookAt(view, 1)],
  contrast: [["r"], "Automatic contrast", () => update({ black: 0, white: 1 })],
  help: [["?"], "These keys", () => help.showModal()],
};

/** Cmd counts as Ctrl. Shift and AltGr do not count where a keyboard needs them for a sign. @param {KeyboardEvent} event */
function nameOf(event) {
  const isCtrl = (event.ctrlKey || event.metaKey) && !event.altKey;
  const isShift = event.shiftKey && (isCtrl || event.key.length > 1);
  if (event.altKey && !"[]".includes(event.key)) return "";
  return `${isCtrl ? "Ctrl+" : ""}${isShift ? "Shift+" : ""}${event.key.length === 1 ? event.key.toLowerCase() : event.key}`;
}

/** Whether the key belongs to the control that has the focus. @param {KeyboardEvent} event */
function isTaken({ target, key }) {
  if (document.querySelector("dialog[open]")) return true;
  if (target instanceof HTMLInputElement && target.type === "text") return !target.readOnly;
  if (target instanceof HTMLInputElement && target.type === "range") return key.startsWith("Arrow");
  return target instanceof HTMLButtonElement && (key === "Enter" || key === " ");
}

/** @param {KeyboardEvent} event */
function press(event) {
  if (isTaken(event)) return;
  const key = nameOf(event);
  const action = Object.values(ACTIONS).find(([keys]) => keys.includes(key));
  if (key === " ") cursor.isSpaceDown = true;
  else if (!action) return;
  event.preventDefault();
  if (action && action !== ACTIONS.size) endStroke();
  action?.[2](key);
  update();
}

/** @param {string[]} keys */
function written(keys) {
  const arrows = { Left: "←", Right: "→", Up: "↑", Down: "↓" };
  const names = keys.map((key) =>
    key
      .replace(/Arrow(\w+)/, (_, /** @type {keyof typeof arrows} */ way) => arrows[way])
      .replace(/\b[a-z]$/, (letter) => letter.toUpperCase()),
  );
  return names.length > 3 ? [`${names[0]} to ${names.at(-1)}`] : names.slice(0, 2);
}

export function startActions() {
  addEventListener("keydown", press);
  addEventListener("keyup", (event) => event.key === " " && letGo());
  addEventListener("blur", letGo);
  // After a click, the keys are the canvas's again.
  addEventListener("click", ({ detail }) => {
    const focused = document.activeElement;
    if (detail && focused instanceof HTMLElement && focused.matches("button, [type=range]")) focused.blur();
  });
  for (const button of document.querySelectorAll("button")) {
    const { do: name } = button.dataset;
    if (name) button.onclick = () => ACTIONS[name][2]("");
  }
  for (const [keys, about] of Object.values(ACTIONS)) {
    const shown = written(keys).flatMap((key) => [" ", make("kbd", {}, key)]);
    find("#keys", HTMLElement).append(make("div", {}, make("dt", {}, about), make("dd", {}, ...shown)));
  }
}
