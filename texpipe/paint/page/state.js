/** All that the page knows. Whoever changes it calls `update`, and every part then redraws itself from it. */

/** @import {ImageFacts, Place, Project, ServerState} from "./api.js" */

export const state = {
  /** @type {Project} */
  project: { id: "", name: "", paths: [] },
  /** @type {ServerState | null} */
  server: null,
  isConnected: true,
  /** The server's revision of the strokes, which a saved edit may tell before the server's state does. */
  revision: 0,
  unsaved: 0,
  /** Why saving fails, while it does. */
  failure: "",
  /** A passing message about something that was refused. */
  complaint: "",

  image: 0,
  plane: 0,
  /** @type {ImageFacts | null} */
  facts: null,
  imageProblem: "",
  /** @type {number[]} */
  channels: [0],
  /** The values shown as black and white, where 0 and 1 are the automatic ones. */
  black: 0,
  white: 1,

  /** @type {"brush" | "eraser" | "polygon" | "pan"} */
  tool: "brush",
  size: 9,
  value: 0,
  /** @type {"fill" | "outlines" | "doubt"} */
  look: "fill",
  opacity: 0.4,
  hasPrediction: true,
  hasStrokes: true,
  /** @type {Place | null} */
  place: null,
};

/** @type {(() => void)[]} */
const views = [];
let isDue = false;

/** @param {() => void} view Called once a frame at most, after any change. */
export function watch(view) {
  views.push(view);
}

/** @param {Partial<typeof state>} [changes] */
export function update(changes) {
  Object.assign(state, changes);
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    for (const view of views) view();
  });
}

export const classes = () => state.server?.classes ?? [];
export const currentClass = () => classes().find((each) => each.value === state.value) ?? classes().at(0);

let complaintTimer = 0;

/** @param {unknown} error */
export function complain(error) {
  update({ complaint: error instanceof Error ? error.message : String(error) });
  clearTimeout(complaintTimer);
  complaintTimer = setTimeout(() => update({ complaint: "" }), 8000);
}
