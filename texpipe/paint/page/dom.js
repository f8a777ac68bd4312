/** Typed access to the document. Users' text only ever goes into `textContent` and values. */

/**
 * @template {Element} T
 * @param {string} selector @param {new () => T} type @param {ParentNode} [root]
 */
export function find(selector, type, root = document) {
  const element = root.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`The page lacks ${selector}.`);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {object} [properties] @param {(Node | string)[]} children
 */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/** @param {string} selector @param {string} text @param {ParentNode} [root] */
export function say(selector, text, root) {
  const element = find(selector, HTMLElement, root);
  if (element.textContent !== text) element.textContent = text;
  return element;
}

/** As `say`, but with no text the element is hidden. @param {string} selector @param {string} text */
export function sayIfAny(selector, text) {
  say(selector, text).hidden = !text;
}

/** @param {string} action */
export const buttonFor = (action) => find(`[data-do="${action}"]`, HTMLButtonElement);

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
