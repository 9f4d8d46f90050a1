// Making and finding elements. Text from the daemon only ever becomes a text node or an attribute's value.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @param {ParentNode} within
 * @returns {T}
 */
export function find(selector, kind, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
export function part(selector, within = document) {
  return find(selector, HTMLElement, within);
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * Leaves text that is the same alone, so that it can be selected and is announced once.
 * @param {Element} element
 * @param {string} text
 */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Gives `parent` exactly `count` children, keeping those that it has.
 * @param {Element} parent
 * @param {number} count
 * @param {() => Node} make
 */
export function fit(parent, count, make) {
  while (parent.children.length > count) parent.lastElementChild?.remove();
  while (parent.children.length < count) parent.append(make());
  return [...parent.children];
}

/** @param {HTMLCanvasElement} canvas */
export function context(canvas) {
  const found = canvas.getContext("2d");
  if (!found) throw new Error("this browser cannot draw on a canvas");
  return found;
}

/**
 * Copies an image to a canvas of its size, and frees it.
 * @param {HTMLCanvasElement} canvas
 * @param {ImageBitmap | null} image
 */
export function display(canvas, image) {
  canvas.width = image?.width ?? canvas.width;
  canvas.height = image?.height ?? canvas.height;
  if (image) context(canvas).drawImage(image, 0, 0);
  image?.close();
}

/**
 * An SVG path through the points, broken wherever one is missing.
 * @param {(import("./message.js").Point | null)[]} points
 */
export function line(points) {
  return points.map((point, i) => (point ? `${points[i - 1] ? "L" : "M"}${point[0]} ${point[1]}` : "")).join("");
}

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}
