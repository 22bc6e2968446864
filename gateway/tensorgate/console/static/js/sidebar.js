// The navigation, and the theme and key buttons.

import { key } from "./api.js";
import { KINDS, catalog, linkTo } from "./catalog.js";
import { h, region } from "./dom.js";
import { icon, toneOf } from "./parts.js";

const THEME = "tensorgate theme";
const VIEWS = [
  ["", "Models", "grid"],
  ["compare", "Compare", "compare"],
  ["live", "Live", "live"],
];

const showViews = region(document.querySelector("#views"), ({ current, locked }) =>
  VIEWS.map(
    ([path, title, symbol]) =>
      !locked &&
      h("a", { href: `#/${path}`, "aria-current": path === current && "page" }, icon(symbol), title),
  ),
);

const showEndpoints = region(document.querySelector("#endpoints"), ({ entries, hash }) =>
  Object.entries(KINDS).map(([kind, title]) => {
    const links = entries.filter((entry) => entry.kind === kind).map((entry) => link(entry, hash));
    return links.length > 0 && [h("span.label", title), links];
  }),
);

function link({ name, state }, hash) {
  const dot = h(`i.dot.${toneOf(state)}`, { role: "img", "aria-label": state, title: state });
  return h(
    "a",
    { href: linkTo(name), "aria-current": hash === linkTo(name) && "page" },
    dot,
    h("span", name),
  );
}

const showSettings = region(document.querySelector("#settings"), (hasKey) => [
  h(
    "button.quiet",
    { onclick: switchTheme, "aria-label": "Switch the theme" },
    icon("theme"),
    h("span", "Theme"),
  ),
  hasKey &&
    h(
      "button.quiet",
      { onclick: forgetKey, "aria-label": "Forget the key" },
      icon("key"),
      h("span", "Forget key"),
    ),
]);

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (localStorage.getItem(THEME) ?? system) === "dark" ? "light" : "dark";
  if (theme === system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, theme);
  applyTheme();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

function forgetKey() {
  key.forget();
  location.reload();
}

export function showSidebar(locked) {
  showViews({ current: location.hash.split("/")[1] ?? "", locked });
  const entries = catalog.endpoints.map(({ name, kind, state }) => ({ name, kind, state }));
  showEndpoints({ entries, hash: location.hash });
  showSettings(!locked && Boolean(key.get()));
}

applyTheme();
