/** Moving among images and planes. The address remembers the view, so that a reload or a link returns to it. */

/** @import {ImageFacts} from "./api.js" */
import { addressOf, read } from "./api.js";
import { clamp, find, make, say } from "./dom.js";
import { state, update, watch } from "./state.js";
import { fit, lookAt, view } from "./viewport.js";

const AXES = /** @type {Record<string, string>} */ ({ Z: "Slice", T: "Time" });
const strip = find("#images", HTMLElement);
const sliders = find("#planes", HTMLElement);
let visits = 0;

/** @param {string} path */
const nameOf = (path) => path.split("/").at(-1) ?? "";

/** Images of one size share the view, and those with as many channels share the display settings. */
export async function show(/** @type {number} */ number, plane = 0) {
  const [image, visit, before] = [clamp(number, 0, state.project.paths.length - 1), ++visits, state.facts];
  if (image === state.image && before) return update({ plane: clamp(plane, 0, before.planes - 1) });
  update({ image, plane: 0, facts: null, imageProblem: "" });
  strip.children[image].scrollIntoView({ block: "nearest" });
  try {
    /** @type {ImageFacts} */
    const facts = await read("image", { image });
    if (visit !== visits) return;
    update({ facts, plane: clamp(plane, 0, facts.planes - 1) });
    if (facts.ranges.length !== before?.ranges.length) {
      update({ channels: [0, 1, 2].slice(0, facts.ranges.length), black: 0, white: 1 });
    }
    if (facts.width !== before?.width || facts.height !== before.height) fit();
    makeSliders(facts);
  } catch (error) {
    if (visit === visits) update({ imageProblem: /** @type {Error} */ (error).message });
  }
}

/** Planes are numbered with the last axis fastest. @param {ImageFacts} facts */
function axesOf(facts) {
  const strideOf = (/** @type {number} */ index) =>
    facts.axes.slice(index + 1).reduce((all, [, size]) => all * size, 1);
  return facts.axes
    .map(([axis, size], index) => ({ axis, size, stride: strideOf(index) }))
    .filter((each) => each.size > 1);
}

/** @param {{size: number, stride: number}} axis */
const indexAlong = ({ size, stride }) => Math.floor(state.plane / stride) % size;

/** @param {ImageFacts} facts */
function makeSliders(facts) {
  const labels = axesOf(facts).map((each) => {
    const input = make("input", { type: "range", min: "0", max: String(each.size - 1) });
    input.oninput = () => update({ plane: state.plane + (input.valueAsNumber - indexAlong(each)) * each.stride });
    return make("label", {}, AXES[each.axis] ?? "Plane", input, make("output"));
  });
  sliders.replaceChildren(...labels);
}

/** Go to the next plane that has strokes, in any image. */
export function showNextPainted() {
  const all = Object.entries(state.server?.painted ?? {}).flatMap(([image, planes]) =>
    planes.map((plane) => [Number(image), plane]),
  );
  const next = all.find(([image, plane]) => (image - state.image || plane - state.plane) > 0) ?? all.at(0);
  if (next) void show(next[0], next[1]);
}

async function followAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const [image, plane, x, y, zoom] = ["image", "plane", "x", "y", "zoom"].map((key) => Number(given.get(key)) || 0);
  await show(Math.floor(image), Math.floor(plane));
  if (zoom) lookAt({ x, y }, zoom);
}

let [stripShown, addressTimer] = ["", 0];

function render() {
  const { image, plane, facts, project } = state;
  const size = facts ? ` · ${facts.width} × ${facts.height}` : "";
  say("#file", `${nameOf(project.paths[image])}${size}`);
  const painted = state.server?.painted ?? {};
  const marked = [image, Object.keys(painted)].join(" ");
  if (stripShown !== marked) {
    stripShown = marked;
    [...strip.children].forEach((button, number) => {
      button.ariaCurrent = String(number === image);
      button.classList.toggle("painted", number in painted);
    });
  }
  sliders.hidden = !facts || facts.planes === 1;
  (facts ? axesOf(facts) : []).forEach((each, index) => {
    const label = sliders.children[index];
    find("input", HTMLInputElement, label).valueAsNumber = indexAlong(each);
    say("output", `${indexAlong(each) + 1} / ${each.size}${painted[image]?.includes(plane) ? " ✓" : ""}`, label);
  });
  clearTimeout(addressTimer);
  const hash = `#image=${image}&plane=${plane}&x=${view.x.toFixed(2)}&y=${view.y.toFixed(2)}&zoom=${view.zoom.toPrecision(5)}`;
  if (facts) addressTimer = setTimeout(() => history.replaceState(null, "", hash), 200);
}

export async function startImages() {
  for (const [image, path] of state.project.paths.entries()) {
    const picture = make("img", {
      loading: "lazy",
      fetchPriority: "low",
      alt: "",
      src: addressOf("thumbnail", { image }),
    });
    strip.append(make("button", { title: path, onclick: () => show(image) }, picture, make("span", {}, nameOf(path))));
  }
  strip.hidden = state.project.paths.length === 1;
  addEventListener("hashchange", followAddress);
  watch(render);
  await followAddress();
}
