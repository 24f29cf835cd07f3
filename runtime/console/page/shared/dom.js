// Making elements. Every string becomes a text node, and the page's policy forbids the ways of parsing one as markup.

const shown = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function populate(element, classes, children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  for (const name of classes.filter(Boolean)) element.classList.add(name);
  return add(element, children);
}

/** Makes an element, as in h("a.button.quiet", { href }, "Text"). Children that are false, null or "" are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return populate(document.createElement(tag), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return populate(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

export function add(element, ...children) {
  for (const child of shown(children)) element.append(child);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren();
  return add(element, children);
}

/** Returns a function that draws its data into `element`, unless that is there already. Focus stays on the same data-key. */
export function redrawing(element, draw) {
  let drawn;
  return (data) => {
    const wanted = JSON.stringify(data);
    if (wanted === drawn) return;
    drawn = wanted;
    const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
    fill(element, draw(data));
    if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus();
  };
}

/** Makes a collapsible section, whose body is made when it is first opened. */
export function fold(selector, summary, body, isOpen = false) {
  const element = h(`details${selector}`, { open: isOpen }, h("summary", summary));
  if (isOpen) return add(element, body());
  element.addEventListener("toggle", () => add(element, body()), { once: true });
  return element;
}

export function select(attributes, options, chosen) {
  const option = ([value, label]) => h("option", { value, selected: value === chosen }, label);
  return h("select", attributes, options.map(option));
}
