// Small pieces that several views share.

import { fill, h, svg } from "./dom.js";

const ICONS = {
  model: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  route: "M3 12h6c4 0 3-6 7-6h5M9 12c4 0 3 6 7 6h5M18 3l3 3-3 3M18 15l3 3-3 3",
  pipeline: "M3 4h7v6H3zM14 14h7v6h-7zM10 7h4.5a3 3 0 0 1 3 3v4",
  grid: "M4 4h6.5v6.5H4zM13.5 4H20v6.5h-6.5zM4 13.5h6.5V20H4zM13.5 13.5H20V20h-6.5z",
  compare: "M4 5h16v14H4zM12 3v18",
  live: "M3 12h4l3-8 4 16 3-8h4",
  picture: "M4 5h16v14H4zM4 16l5-5 4 4 2-2 5 5M15.5 9h.01",
  run: "M7 5l12 7-12 7z",
  theme: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5z",
  key: "M12 8a4 4 0 1 0 8 0 4 4 0 1 0-8 0M13 11l-9 9M6.5 17.5 9 20M9.5 14.5l2 2",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

const TONES = { ready: "good", unloaded: "idle", loading: "busy", restarting: "busy" };

export const toneOf = (state) => TONES[state] ?? "bad";

export const badge = (state) => h(`span.badge.${toneOf(state)}`, state);

export const chips = (words) =>
  h(
    "ul.chips",
    words.filter(Boolean).map((word) => h("li", word)),
  );

export const card = (title, ...children) => h("section.card", h("h2", title), children);

export const heading = (title, lead, ...controls) =>
  h("header.heading", h("div", h("h1", title), h("p.muted", lead)), controls);

export const notice = (title, message, tone = "bad") =>
  h(`div.notice.${tone}`, h("strong", title), h("p", message));

export const empty = (symbol, message) => h("div.empty", icon(symbol), h("p", message));

export const figure = (label, value, detail) =>
  h("div.figure", h("span.label", label), h("strong", value), detail && h("span.muted", detail));

/** Its box scrolls, so it takes the focus. */
export function table(label, titles, rows) {
  const head =
    titles &&
    h(
      "thead",
      h(
        "tr",
        titles.map((title) => h("th", { scope: "col" }, title)),
      ),
    );
  const body = h(
    "tbody",
    rows.map((cells) =>
      h(
        "tr",
        cells.map((cell) => h("td", cell)),
      ),
    ),
  );
  return h("div.scroll", { tabindex: 0, role: "group", "aria-label": label }, h("table", head, body));
}

/** Buttons of which one is pressed. `choose` is called with the first at once. */
export function switcher(label, names, choose, first = names[0]) {
  const buttons = names.map((name) => h("button", { type: "button", onclick: () => press(name) }, name));
  function press(chosen) {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", names[index] === chosen));
    choose(chosen);
  }
  press(first);
  return h("div.switcher", { role: "group", "aria-label": label }, buttons);
}

/** `options` are pairs of a value and its words. */
export function select(label, options, chosen, choose) {
  const menu = h("select", { "aria-label": label, onchange: () => choose(menu.value) });
  return fill(
    menu,
    options.map(([value, words]) => h("option", { value, selected: value === chosen }, words)),
  );
}
