/** The list of classes, with each one's area and held-out score. */

/** @import {LabelClass} from "./api.js" */
/** @import {Step} from "./history.js" */
import { write } from "./api.js";
import { find, say } from "./dom.js";
import { perform } from "./history.js";
import { areas } from "./prediction.js";
import { classes, currentClass, state, update, watch } from "./state.js";

/** @typedef {Omit<LabelClass, "pixels">} Identity */

const list = find("#classes", HTMLElement);
/** @type {Map<number, HTMLElement>} */
const rows = new Map();

/** From one state of a class to another, where null means that it does not exist. */
function changing(/** @type {Identity | null} */ from, /** @type {Identity | null} */ to) {
  /** @type {Step} */
  const step = async () => {
    if (to) await write("set_class", { value: to.value, name: to.name, colour: to.colour });
    else await write("remove_class", { value: from?.value });
    return changing(to, from);
  };
  return step;
}

export function addClass() {
  perform(async () => {
    const value = await write("set_class");
    choose(value);
    return () => changing(classes().find((each) => each.value === value) ?? { value, name: "", colour: "" }, null)();
  });
}

/** @param {number | undefined} value */
export function choose(value) {
  if (value !== undefined) update({ value, tool: state.tool === "polygon" ? "polygon" : "brush" });
}

/** @param {string} type */
function inputOfCurrent(type) {
  return rows.get(currentClass()?.value ?? 0)?.querySelector(`input[type=${type}]`);
}

export function rename(input = inputOfCurrent("text")) {
  if (!(input instanceof HTMLInputElement)) return;
  input.readOnly = false;
  input.focus();
  input.select();
}

export function recolour() {
  const input = inputOfCurrent("color");
  if (input instanceof HTMLInputElement) input.showPicker();
}

export function remove(own = currentClass()) {
  if (own && (!own.pixels || confirm(`Remove ${own.name} and its strokes in all images? Undo brings them back.`))) {
    perform(changing(own, null));
  }
}

/** @param {number} value */
function makeRow(value) {
  const template = find("#class-row", HTMLTemplateElement);
  const row = find("li", HTMLElement, document.importNode(template.content, true));
  const [name, colour] = ["text", "color"].map((type) => find(`[type=${type}]`, HTMLInputElement, row));
  const own = () => classes().find((each) => each.value === value);
  const change = (/** @type {Partial<Identity>} */ changes, before = own()) =>
    before && perform(changing(before, { ...before, ...changes }));
  row.onclick = () => choose(value);
  name.ondblclick = () => rename(name);
  name.onkeydown = (event) => {
    if (name.readOnly || !["Enter", "Escape"].includes(event.key) || event.isComposing) return;
    if (event.key === "Escape") name.value = "";
    event.stopPropagation();
    name.blur();
  };
  name.onblur = () => {
    if (!name.readOnly && name.value.trim() && name.value !== own()?.name) change({ name: name.value });
    name.readOnly = true;
    name.setSelectionRange(0, 0);
    update();
  };
  colour.onchange = () => {
    change({ colour: colour.value });
    colour.blur();
  };
  find("button", HTMLElement, row).onclick = (event) => {
    event.stopPropagation();
    remove(own());
  };
  list.append(row);
  rows.set(value, row);
  return row;
}

function render() {
  const [found, scores] = [areas(), state.server?.scores];
  for (const [value, row] of rows) {
    if (!classes().some((each) => each.value === value) && rows.delete(value)) row.remove();
  }
  classes().forEach(({ value, name, colour, pixels }, index) => {
    const row = rows.get(value) ?? makeRow(value);
    if (list.children[index] !== row) list.children[index].before(row);
    const [text, swatch] = ["text", "color"].map((type) => find(`[type=${type}]`, HTMLInputElement, row));
    if (text.readOnly && text.value !== name) text.value = name;
    if (swatch.dataset.saved !== colour) swatch.value = swatch.dataset.saved = colour;
    row.ariaCurrent = String(value === currentClass()?.value);
    const [share, iou] = [100 * (found?.shares[value] ?? 0), scores?.iou[value]];
    Object.assign(find(".bar span", HTMLElement, row).style, { width: `${share}%`, background: colour });
    say("kbd", index < 9 ? String(index + 1) : "", row);
    say(".area", pixels ? (found ? `${share.toFixed(1)}%` : "") : "no strokes", row);
    const score = say(".score", `IoU ${iou === undefined ? "–" : iou.toFixed(2)}`, row);
    score.style.opacity = scores?.revision === state.revision ? "" : "0.5";
    score.title = iou === undefined ? "Paint this class in two places, so that one can be held out." : "";
  });
  const area = found ? `Share of ${found.isWhole ? "this image" : "the tiles in view"}. ` : "";
  const held = scores
    ? `IoU on painted pixels, with ${scores.heldOut} held out in turn.`
    : "IoU needs two strokes a class.";
  say("#scored", state.server?.model ? area + held : "Double-click a name to change it.");
}

export function startClasses() {
  watch(render);
}
