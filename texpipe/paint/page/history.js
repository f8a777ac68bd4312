/** Undo and redo, of this tab's own changes. */

/** @import {Marks} from "./strokes.js" */
import { show } from "./images.js";
import { save } from "./outbox.js";
import { complain, state, update } from "./state.js";

/** @typedef {() => Promise<Step>} Step Makes a change, and gives the step that takes it back. */

const MOST_STEPS = 200;

/** @type {Promise<Step>[]} */
const done = [];
/** @type {Promise<Step>[]} */
const undone = [];
/** @type {Promise<unknown>} */
let queue = Promise.resolve();

export const canUndo = () => done.length > 0 && !state.failure;
export const canRedo = () => undone.length > 0 && !state.failure;

/** @param {Step} step */
function attempt(step) {
  /** @type {Step} */
  const nothing = () => Promise.resolve(nothing);
  return step().catch((error) => {
    complain(error);
    return nothing;
  });
}

/** Take a step now, and remember the way back. @param {Step} step */
export function perform(step) {
  done.push(attempt(step));
  done.splice(0, done.length - MOST_STEPS);
  undone.length = 0;
  update();
}

/** @param {Promise<Step>[]} from @param {Promise<Step>[]} to */
function move(from, to) {
  const step = from.pop();
  if (!step) return;
  const back = queue.then(() => step).then(attempt);
  queue = back;
  to.push(back);
  update();
}

export const undo = () => canUndo() && move(done, undone);
export const redo = () => canRedo() && move(undone, done);

/** @param {Marks} marks @returns {Step} */
export function painting(marks) {
  return async () => {
    const back = painting({ ...marks, runs: await save(marks) });
    return () => {
      void show(marks.image, marks.plane); // Nothing is undone out of sight.
      return back();
    };
  };
}
