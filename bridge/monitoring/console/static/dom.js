// Text reaches the page only through `element` and `show`, which never parse it.

export const byId = (id) => document.getElementById(id);

// `element("p.muted", "text", child)`. A child that is null, false or empty is left out.
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  made.append(...children.flat().filter(Boolean));
  return made;
}

export function button(label, onClick) {
  const made = element("button", label);
  made.type = "button";
  made.addEventListener("click", onClick);
  return made;
}

// Leaves what has not changed in place, so that a refresh keeps the focus and the selection.
export function show(parent, ...children) {
  const wanted = element("div", ...children).childNodes;
  [...wanted].forEach((child, at) => {
    const old = parent.childNodes[at];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  const count = children.flat().filter(Boolean).length;
  while (parent.childNodes.length > count) parent.lastChild.remove();
}

// Messages put commands in backticks.
export const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? element("code", part) : part));

export const note = (text) => element("p.muted", prose(text));

// Addresses are relative, so that the console also works under a proxy's prefix.
export async function ask(route, seconds = 10) {
  const response = await fetch(`api/${route}`, { signal: AbortSignal.timeout(seconds * 1000) });
  const document = await response.json();
  if (!response.ok) throw new Error(`${document.cause} ${document.remedy}`);
  return document;
}
