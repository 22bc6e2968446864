// Starts the console: polls the gateway, and shows the view that the URL's fragment names.

import { catalog } from "./catalog.js";
import { fill, h, narrow } from "./dom.js";
import { history } from "./live/history.js";
import { empty, notice } from "./parts.js";
import { showSidebar } from "./sidebar.js";
import { compareView } from "./views/compare.js";
import { endpointView } from "./views/endpoint.js";
import { keyView } from "./views/key.js";
import { liveView } from "./views/live.js";
import { overview } from "./views/overview.js";

const POLL_MILLISECONDS = 2000;

/** A view is made from the fragment's further segments, and is `{title, element, update}`. */
const VIEWS = { "": overview, models: endpointView, compare: compareView, live: liveView };

const main = document.querySelector("main");
const connection = document.querySelector("#connection");
let view, timer;
let locked = false;

function show(next) {
  view = next;
  document.title = `${view.title} · tensorgate`;
  fill(main, view.element);
  update();
}

function update() {
  view.update?.();
  showSidebar(locked);
}

function viewOfFragment() {
  const [name = "", ...segments] = location.hash.split("/").slice(1);
  if (Object.hasOwn(VIEWS, name)) return VIEWS[name](...segments.map(decoded));
  return { title: "Not found", element: h("section.card", empty("grid", "The console has no such page.")) };
}

function decoded(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

async function poll() {
  clearTimeout(timer);
  try {
    await catalog.refresh();
  } catch (error) {
    if (error.status === 401 || error.status === 403) return lock(error);
    fill(connection, notice("No connection", `${error.message} Trying again.`));
    return pollSoon();
  }
  fill(connection);
  if (locked || !view) {
    locked = false;
    show(viewOfFragment());
  }
  await history.refresh();
  update();
  pollSoon();
}

function pollSoon() {
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || poll(), POLL_MILLISECONDS);
}

function lock(refusal) {
  locked = true;
  catalog.endpoints = [];
  fill(connection);
  show(keyView(refusal, poll));
}

addEventListener("hashchange", () => {
  if (locked || !view) return;
  show(viewOfFragment());
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
document.addEventListener("visibilitychange", () => document.hidden || locked || poll());
narrow.addEventListener("change", () => view && update());
document.querySelector("#skip").addEventListener("click", () => main.focus());
showSidebar(locked);
poll();
