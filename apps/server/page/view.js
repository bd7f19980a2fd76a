// A view is a string, or {tag, attributes, children}. `draw` makes the DOM match one by the smallest
// changes, so a selection, the focus and a scrolled code block all survive a streaming reply.
// A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "use", "line", "polyline", "circle", "text"]);
const drawn = new WeakMap(); // element -> the view that it shows

// Children that are false, null or empty are left out.
export function h(tag, attributes = {}, children = []) {
  return { tag, attributes, children: children.filter(Boolean) };
}

export function icon(name) {
  return h("svg", { "aria-hidden": "true" }, [h("use", { href: `#icon-${name}` })]);
}

export function draw(parent, views) {
  let node = parent.firstChild;
  for (const view of views) {
    if (!node || !fits(node, view)) {
      const fresh = create(view);
      if (node) node.replaceWith(fresh);
      else parent.append(fresh);
      node = fresh;
    }
    update(node, view);
    node = node.nextSibling;
  }
  while (node) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
}

function fits(node, view) {
  if (typeof view === "string") return node.nodeType === Node.TEXT_NODE;
  return node.localName === view.tag && node.getAttribute("class") === (view.attributes.class ?? null);
}

function create(view) {
  if (typeof view === "string") return document.createTextNode(view);
  return SVG_TAGS.has(view.tag) ? document.createElementNS(SVG, view.tag) : document.createElement(view.tag);
}

function update(node, view) {
  if (typeof view === "string") {
    if (view === node.data) return;
    if (view.startsWith(node.data)) node.appendData(view.slice(node.length));
    else node.data = view;
    return;
  }
  const before = drawn.get(node);
  if (before === view) return;
  drawn.set(node, view);
  for (const name in before?.attributes) {
    if (!(name in view.attributes)) node.removeAttribute(name);
  }
  for (const [name, value] of Object.entries(view.attributes)) {
    if (before?.attributes[name] !== value) node.setAttribute(name, value);
  }
  draw(node, view.children);
}
