/** The sliders and switches for the tool, the prediction and the display. */

import { buttonFor, clamp, find, make, say } from "./dom.js";
import { canRedo, canUndo } from "./history.js";
import { hueOf, limitsOf } from "./picture.js";
import { state, update, watch } from "./state.js";

const SIZES = [1, 3, 5, 7, 9, 13, 17, 23, 31, 41, 55, 75, 101, 151, 201];
const [size, opacity, black, white] = ["size", "opacity", "black", "white"].map((id) =>
  find(`#${id}`, HTMLInputElement),
);
const channels = find("#channels", HTMLElement);

/** @param {number} steps */
export function resizeBrush(steps) {
  update({ size: SIZES[clamp(SIZES.indexOf(state.size) + steps, 0, SIZES.length - 1)] });
}

/** @param {number} change */
export function fade(change) {
  update({ opacity: clamp(state.opacity + change, 0, 1), hasPrediction: true });
}

/** The sliders span all values, but most of their way lies near the usual ones, whatever a hot pixel holds. */
const stretched = (/** @type {number} */ share) => Math.asinh(4 * (share - 0.5));

function sliderEnds() {
  const ranges = state.channels.map((channel) => state.facts?.ranges[channel] ?? [0, 0, 1, 1]);
  const shares = ranges.flatMap(([least, low, high, most]) => [least, most].map((each) => (each - low) / (high - low)));
  return [stretched(Math.min(...shares)), stretched(Math.max(...shares))];
}

/** @param {HTMLInputElement} slider */
function shareAt(slider) {
  const [from, to] = sliderEnds();
  return Math.sinh(from + slider.valueAsNumber * (to - from)) / 4 + 0.5;
}

/** @param {number} channel */
function toggleChannel(channel) {
  const others = state.channels.filter((each) => each !== channel);
  if (others.length) update({ channels: others.length < state.channels.length ? others : [...others, channel] });
}

function renderChannels() {
  const count = state.facts?.ranges.length ?? 1;
  channels.hidden = count === 1;
  if (channels.children.length !== count) {
    const buttons = Array.from({ length: count }, (_, channel) =>
      make("button", { title: `Channel ${channel + 1}`, onclick: () => toggleChannel(channel) }, String(channel + 1)),
    );
    channels.replaceChildren(...buttons);
  }
  channels.querySelectorAll("button").forEach((button, channel) => {
    button.ariaPressed = String(state.channels.includes(channel));
    button.style.setProperty("--colour", `rgb(${hueOf(channel).map((each) => 40 + 190 * each)})`);
  });
}

function render() {
  for (const tool of ["brush", "eraser", "polygon", "pan"]) buttonFor(tool).ariaPressed = String(state.tool === tool);
  for (const look of ["fill", "outlines", "doubt"]) buttonFor(look).ariaPressed = String(state.look === look);
  buttonFor("hide").ariaPressed = String(state.hasPrediction);
  buttonFor("undo").disabled = !canUndo();
  buttonFor("redo").disabled = !canRedo();
  buttonFor("next").disabled = !state.server?.places.length;
  size.valueAsNumber = SIZES.indexOf(state.size);
  say("#size-shown", `${state.size} px`);
  opacity.valueAsNumber = state.opacity;
  say("#opacity-shown", `${Math.round(100 * state.opacity)}%`);
  const [[from, to], limits] = [sliderEnds(), limitsOf(state.channels[0])];
  const isCoarse = Math.abs(limits[1] - limits[0]) > 20;
  [state.black, state.white].forEach((share, index) => {
    [black, white][index].valueAsNumber = (stretched(share) - from) / (to - from);
    say(
      `#${["black", "white"][index]}-shown`,
      String(isCoarse ? Math.round(limits[index]) : Number(limits[index].toPrecision(3))),
    );
  });
  renderChannels();
}

export function startControls() {
  size.max = String(SIZES.length - 1);
  size.oninput = () => update({ size: SIZES[size.valueAsNumber] });
  opacity.oninput = () => update({ opacity: opacity.valueAsNumber, hasPrediction: true });
  black.oninput = () => update({ black: shareAt(black) });
  white.oninput = () => update({ white: shareAt(white) });
  watch(render);
}
