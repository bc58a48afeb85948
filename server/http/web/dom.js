// Makes elements. A child that is a string becomes text, so nothing that users wrote is ever markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== false && child !== "") element.append(child);
  }
  return element;
}

// An attribute or a child that is `false` is left out.
export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Makes `parent` hold the like of `wanted`, and changes only what differs. That keeps the reader's
// selection, focus and scrolling. Listeners on the new elements may be lost; put them on `parent`.
export function update(parent, ...wanted) {
  const nodes = wanted.flat().filter(Boolean);
  const old = [...parent.childNodes];
  nodes.forEach((node, i) => {
    if (i >= old.length) parent.append(node);
    else if (old[i].isEqualNode(node)) return;
    else if (node.firstChild && old[i].cloneNode().isEqualNode(node.cloneNode())) {
      update(old[i], [...node.childNodes]);
    } else old[i].replaceWith(node);
  });
  for (const node of old.slice(nodes.length)) node.remove();
}

export const muted = (...children) => html("span", { class: "muted" }, children);
export const chip = (text) => html("span", { class: "chip" }, text);
export const notice = (...children) => html("p", { class: "notice" }, children);
export const code = (text) => html("code", {}, text);

export const card = (title, control, ...children) =>
  html("section", { class: "card" }, html("div", { class: "head" }, html("h2", {}, title), control), children);

// A column is its heading, a function that gives a row's cell, and perhaps a class.
export function table(columns, rows) {
  const head = columns.map(([heading, , kind = false]) => html("th", { class: kind }, heading));
  const cells = (row) => columns.map(([, cell, kind = false]) => html("td", { class: kind }, cell(row)));
  const body = rows.map((row) => html("tr", {}, cells(row)));
  return html("div", { class: "scroll" },
    html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body)));
}

export function filterBox(label, onInput) {
  const box = html("input", { type: "search", placeholder: label, "aria-label": label });
  box.addEventListener("input", onInput);
  return box;
}

// Whether the text has every word that is typed in the box.
export const matches = (box, text) =>
  box.value.toLowerCase().split(" ").every((word) => text.toLowerCase().includes(word));
