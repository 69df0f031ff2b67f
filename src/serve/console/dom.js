// Draws descriptions of elements. A string only ever becomes a text node or an attribute's value, never markup.
// An element that stays is changed in place, so focus, selection and scrolling outlast a redraw.

/**
 * @typedef {{[name: `on${string}`]: (event: Event) => unknown, [name: string]: unknown}} Props
 * @typedef {{tag: string, props: Props, children: Child[]}} View
 * @typedef {View | string | false | null | undefined | Children} Child
 * @typedef {Child[]} Children
 */

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Element, Map<string, ChildNode>>} */
const drawnChildren = new WeakMap();
/** @type {WeakMap<Element, Props>} */
const drawnProps = new WeakMap();
let drawPage = () => {};

/**
 * @param {string} selector A tag and its classes, as in `p.note`.
 * @param {Props} props Attributes, handlers, and a `key` for an item of a list.
 * @param {Child[]} children
 * @returns {View}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return { tag, props: classes.length > 0 ? { ...props, class: classes.join(" ") } : props, children };
}

/** @param {Element} root @param {() => Child} view */
export function mount(root, view) {
  drawPage = () => draw(root, [view()]);
}

/** Each handler is followed by this, so only what changes later needs to call it. */
export function redraw() {
  drawPage();
}

/** @param {string} id */
export function focusOn(id) {
  redraw();
  document.getElementById(id)?.focus();
}

/** @param {Element} parent @param {Child[]} children */
export function draw(parent, children) {
  const before = drawnChildren.get(parent) ?? new Map();
  const wanted = keyed(children, "", new Map());
  /** @type {Map<string, ChildNode>} */
  const after = new Map();
  for (const [key, node] of before) if (!wanted.has(key)) node.remove();
  let next = parent.firstChild;
  for (const [key, view] of wanted) {
    const node = before.get(key) ?? create(view, parent);
    update(node, view);
    // Moving a node would take its focus or selection, so the others move around it.
    if (node === next || (before.has(key) && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
    after.set(key, node);
  }
  drawnChildren.set(parent, after);
}

/**
 * A child without a key goes by its place, which one that is left out still takes up.
 * @param {Child[]} children @param {string} path @param {Map<string, View | string>} found
 */
function keyed(children, path, found) {
  children.forEach((child, index) => {
    if (Array.isArray(child)) keyed(child, `${path}${index}/`, found);
    else if (typeof child === "string") found.set(`${path}${index}`, child);
    else if (child) {
      const key = `${path}${child.tag} ${child.props.key ?? index}`;
      found.set(found.has(key) ? `${index} ${key}` : key, child);
    }
  });
  return found;
}

/** @param {Node} node */
function isInUse(node) {
  return node.contains(document.activeElement) || node.contains(getSelection()?.anchorNode ?? null);
}

/** @param {View | string} view @param {Element} parent */
function create(view, parent) {
  if (typeof view === "string") return document.createTextNode(view);
  const isSvg = view.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, view.tag) : document.createElement(view.tag);
}

/** @param {Node} node @param {View | string} view */
function update(node, view) {
  if (typeof view === "string") {
    if (node.nodeValue !== view) node.nodeValue = view;
    return;
  }
  const element = /** @type {Element} */ (node);
  const before = drawnProps.get(element) ?? {};
  // A select's options must be there before its value.
  draw(element, view.children);
  for (const name of Object.keys({ ...before, ...view.props })) assign(element, name, view.props[name], before[name]);
  drawnProps.set(element, view.props);
}

/** @param {Element} element @param {string} name @param {unknown} value @param {unknown} before */
function assign(element, name, value, before) {
  if (name.startsWith("on")) {
    Reflect.set(element, name, (/** @type {Event} */ event) => {
      if (typeof value === "function") value(event);
      redraw();
    });
  } else if (name === "checked" || name === "indeterminate") {
    Reflect.set(element, name, value);
  } else if (name === "key" || value === before) {
    return;
  } else if (name === "value" && element.matches("input, select, textarea")) {
    if (Reflect.get(element, name) !== value) Reflect.set(element, name, value);
  } else if (value === false || value === null || value === undefined) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, String(value));
  }
}
