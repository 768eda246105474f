// DOM helpers. Strings become text nodes, so user input is never parsed as markup.

export const $ = (id) => document.getElementById(id);

/** Create an element, as in `h("button.primary", { onclick }, "Save")`. The attributes object is optional. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return setChildren(element, children);
}

/** Replace the children of `element` and return it. Arrays are flattened; falsy values other than 0 are skipped. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}
