/** Calls to the server, and the shapes of its answers. */

/**
 * @typedef {{value: number, name: string, colour: string, pixels: number}} LabelClass
 * @typedef {{image: number, plane: number}} Plane
 * @typedef {Plane & {x: number, y: number}} Place
 * @typedef {{id: string, name: string, paths: string[]}} Project
 * @typedef {{planes: number, height: number, width: number, axes: [string, number][], ranges: number[][]}} ImageFacts
 * @typedef {{version: number, revision: number, isSettled: boolean}} Model
 * @typedef {{revision: number, heldOut: string, iou: Record<number, number>}} Scores
 * @typedef {{stage: string, revision: number, tasks: [string, number][], lines: string[], command: string,
 *   output: string, effort: string}} Finishing
 * @typedef {{serial: number, run: string, project: string, revision: number, drafted: number, isLoading: boolean,
 *   classes: LabelClass[], painted: Record<number, number[]>, model: Model | null, scores: Scores | null,
 *   places: Place[], problem: string, notice: string, finish: Finishing}} ServerState
 * @typedef {{values: Uint8Array | Uint16Array | Float32Array, height: number, width: number, version: number}} Grid
 * @typedef {Record<string, string | number | boolean>} Query
 */

const ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, float32: Float32Array };

/** `status` is 0 if the server did not answer. */
export class Refusal extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {string} address @param {RequestInit} [options] */
async function request(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Refusal("The server does not answer.", 0);
  });
  if (!response.ok) throw new Refusal(await response.text(), response.status);
  return response;
}

/** @param {string} name @param {Query} query */
export function addressOf(name, query) {
  return `api/${name}?${new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)]))}`;
}

/** @param {string} name @param {Query} [query] @param {AbortSignal} [signal] */
export async function read(name, query = {}, signal) {
  return (await request(addressOf(name, query), { signal })).json();
}

/** @param {string} name @param {Query} query @returns {Promise<Grid | null>} */
export async function readGrid(name, query) {
  const response = await request(addressOf(name, query));
  if (response.status === 204) return null;
  const [height, width, version] = ["height", "width", "version"].map((key) =>
    Number(response.headers.get(`x-${key}`)),
  );
  const type = /** @type {keyof typeof ARRAYS} */ (response.headers.get("x-type"));
  return { values: new ARRAYS[type](await response.arrayBuffer()), height, width, version };
}

/** @param {string} name @param {object} [body] */
export async function write(name, body = {}) {
  const headers = { "content-type": "application/json" };
  return (await request(`api/${name}`, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
