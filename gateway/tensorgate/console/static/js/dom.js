// Building elements. Children are nodes or text and never markup, so what a model or a client says stays text.

const SVG = "http://www.w3.org/2000/svg";

/** `h("a.card.wide", {href, onclick}, "text", child)`. Attributes are optional, and falsy children dropped. */
export const h = (selector, ...rest) => build((tag) => document.createElement(tag), selector, rest);
export const svg = (selector, ...rest) => build((tag) => document.createElementNS(SVG, tag), selector, rest);

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  return fill(element, rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Returns a function that redraws `element` if its data has changed, and keeps the focus and scrolling. */
export function region(element, render) {
  let shown;
  return (data) => {
    const key = JSON.stringify([data]);
    if (key === shown) return;
    shown = key;
    const stops = () => [...element.querySelectorAll("a, button, .scroll")];
    const before = stops().map((stop) => [stop === document.activeElement, stop.scrollLeft, stop.scrollTop]);
    fill(element, render(data));
    if (stops().length !== before.length) return;
    stops().forEach((stop, index) => {
      const [hadFocus, left, top] = before[index];
      if (left || top) stop.scrollTo(left, top);
      if (hadFocus) stop.focus({ preventScroll: true });
    });
  };
}

/** Graphs turn upright, and the sidebar becomes a bar, at this width. The style sheets have it too. */
export const narrow = matchMedia("(max-width: 760px)");
