/** Edits on their way to the disk. Each stays in the browser's storage, and is tried again, until the server has it. */

/** @import {Marks} from "./strokes.js" */
/** @import {Run} from "./raster.js" */
import { pause, Refusal, write } from "./api.js";
import { complain, state, update } from "./state.js";

/** @typedef {Marks & {id: string, project: string}} Edit */

const [RETRY_MILLISECONDS, PATIENCE_MILLISECONDS] = [1000, 3000];

/** @type {Edit[]} */
const waiting = [];
/** @type {Promise<unknown>} */
let queue = Promise.resolve();
let count = 0;

export const waitingEdits = () => waiting;
const prefix = () => `texpipe ${state.project.id} `;

/** Storage may be full or switched off. The edit is then kept in the page alone. @param {() => void} use */
function inStorage(use) {
  try {
    use();
    return true;
  } catch {
    return false;
  }
}

/** @param {Edit} edit @param {boolean} isStored @returns {Promise<{undoing: Run[], revision: number}>} */
async function deliver(edit, isStored) {
  const fail = (/** @type {string} */ reason) =>
    update({
      failure: `${reason} ${isStored ? "This browser keeps your strokes" : "Keep this page open"} until it works again.`,
    });
  for (;;) {
    const timer = setTimeout(fail, PATIENCE_MILLISECONDS, "The server is slow to answer.");
    try {
      return await write("edit", edit);
    } catch (error) {
      if (error instanceof Refusal && [400, 413].includes(error.status)) {
        complain(`A stroke was not saved: ${error.message}`);
        return { undoing: [], revision: state.revision };
      }
      fail(/** @type {Error} */ (error).message);
    } finally {
      clearTimeout(timer);
    }
    await pause(RETRY_MILLISECONDS);
  }
}

/** @param {Edit} edit */
function post(edit) {
  const isStored = inStorage(() => localStorage.setItem(prefix() + edit.id, JSON.stringify(edit)));
  waiting.push(edit);
  update({ unsaved: waiting.length });
  const saved = queue.then(async () => {
    const { undoing, revision } = await deliver(edit, isStored);
    inStorage(() => localStorage.removeItem(prefix() + edit.id));
    waiting.shift();
    update({ unsaved: waiting.length, failure: "", revision: Math.max(revision, state.revision) });
    return undoing;
  });
  queue = saved;
  return saved;
}

/** Resolves, once it is on the disk, to the runs that undo it. @param {Marks} marks */
export function save(marks) {
  const id = `${Date.now()}-${String(count++).padStart(6, "0")}-${crypto.randomUUID()}`;
  return post({ ...marks, id, project: state.project.id });
}

/** Hand over what an earlier page could not. */
export function resume() {
  inStorage(() => {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix()));
    for (const key of keys.sort()) void post(JSON.parse(localStorage.getItem(key) ?? ""));
  });
  addEventListener("beforeunload", (event) => state.failure && event.preventDefault());
}
