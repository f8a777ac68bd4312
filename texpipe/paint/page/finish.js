/** The dialog that runs `texpipe segment` on the project. */

import { write } from "./api.js";
import { buttonFor, find, make, say, sayIfAny } from "./dom.js";
import { classes, complain, state, update, watch } from "./state.js";

const dialog = find("#finish", HTMLDialogElement);
const effort = find("#effort", HTMLSelectElement);
const [start, cancel, close, copy] = ["#finish-start", "#finish-cancel", "#finish-close", "#copy"].map((id) =>
  find(id, HTMLButtonElement),
);
const TITLES = /** @type {Record<string, string>} */ ({
  running: "Finishing…",
  done: "Finished",
  failed: "It could not be finished",
  cancelled: "Cancelled",
});

export function openFinish() {
  if (!buttonFor("finish").disabled || state.server?.finish.stage === "running") dialog.showModal();
  update();
}

function render() {
  if (!state.server) return;
  const { stage, revision, tasks, lines, command, output, effort: used } = state.server.finish;
  const isRunning = stage === "running";
  say('[data-do="finish"]', isRunning ? "Finishing…" : "Finish…");
  if (!dialog.open) return;
  const [count, isStale] = [state.project.paths.length, revision !== state.revision];
  const bare = classes()
    .filter((each) => !each.pixels)
    .map((each) => each.name);
  const about = [
    stage === "done" && !isStale
      ? `The model, label maps, measurements and report are in ${output}.`
      : `Trains on all strokes, labels ${count === 1 ? "the image" : `all ${count} images`}, and writes the model, label maps, measurements and report to ${output}.`,
    isStale && (isRunning || stage === "done") ? "The strokes have changed since this run began." : "",
    bare.length ? `With no strokes, and so left out: ${bare.join(", ")}.` : "",
  ];
  say("#finish-title", (isStale && !isRunning ? "" : TITLES[stage]) || "Finish");
  say("#finish-about", about.join(" ").trim());
  sayIfAny("#finish-lines", stage === "cancelled" || (isStale && !isRunning) ? "" : lines.join("\n"));
  if (isRunning) effort.value = used;
  say("#command", effort.value === "standard" ? command : `${command} --effort ${effort.value}`);
  const bars = tasks.map(([name, value]) => make("label", {}, name.replaceAll("_", " "), make("progress", { value })));
  const progress = find("#finish-tasks", HTMLElement);
  progress.replaceChildren(...(bars.length ? bars : [make("label", {}, "starting", make("progress"))]));
  progress.hidden = cancel.hidden = !isRunning;
  start.hidden = effort.disabled = isRunning;
  start.disabled = state.unsaved > 0;
  start.textContent = stage === "idle" ? "Start" : "Start again";
  find("#report", HTMLElement).hidden = stage !== "done";
}

export function startFinish() {
  const ask = (/** @type {string} */ name, body = {}) =>
    write(name, body).catch((error) => {
      dialog.close();
      complain(error);
    });
  start.onclick = () => ask("finish", { effort: effort.value });
  cancel.onclick = () => ask("cancel");
  close.onclick = () => dialog.close();
  copy.onclick = () => navigator.clipboard.writeText(find("#command", HTMLElement).textContent).catch(complain);
  effort.onchange = () => update();
  watch(render);
}
