// Everything that is served.

import { KINDS, catalog, linkTo } from "../catalog.js";
import { h, narrow, region } from "../dom.js";
import { factsOf, inputType, plural, tensorType } from "../format.js";
import { drawGraph, graphOf } from "../graph.js";
import { badge, chips, empty, heading, icon, notice } from "../parts.js";

const MOST_TENSORS = 4;

export function overview() {
  const lead = h("span");
  const filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter",
    oninput: update,
  });
  const groups = h("div.stack.loose");
  const showGroups = region(groups, ({ entries, isUpright }) => {
    if (!entries.length) return h("section.card", empty("model", "Nothing matches."));
    return Object.entries(KINDS).map(([kind, title]) => {
      const cards = entries
        .filter((entry) => entry.kind === kind)
        .map((entry) => entryCard(entry, isUpright));
      return (
        cards.length > 0 && h("section.stack.tight", h("h2.label", title), h(`div.cards.${kind}s`, cards))
      );
    });
  });

  function update() {
    const ready = catalog.endpoints.filter(({ state }) => state === "ready").length;
    const counts = Object.keys(KINDS).map((kind) => [
      catalog.endpoints.filter((entry) => entry.kind === kind).length,
      kind,
    ]);
    const served = counts.filter(([number]) => number).map((pair) => plural(...pair));
    lead.textContent = `${served.join(", ")}. ${ready === catalog.endpoints.length ? "All" : ready} ready.`;
    const wanted = filter.value.trim().toLowerCase();
    const matches = ({ name, state, facts }) =>
      [name, state, ...facts].join(" ").toLowerCase().includes(wanted);
    showGroups({ entries: catalog.endpoints.map(summarize).filter(matches), isUpright: narrow.matches });
  }

  return { title: "Models", element: [heading("Models", lead, filter), groups], update };
}

function summarize(endpoint) {
  const { name, kind, state, error, inputs = {}, outputs = {} } = endpoint;
  const tensors = [
    ...Object.entries(inputs).map(([key, input]) => ["in", key, inputType(input)]),
    ...Object.entries(outputs).map(([key, output]) => ["out", key, tensorType(output)]),
  ];
  return { name, kind, state, error, tensors, facts: factsOf(endpoint), graph: graphOf(endpoint) };
}

function entryCard({ name, kind, state, error, tensors, facts, graph }, isUpright) {
  const rows = tensors
    .slice(0, MOST_TENSORS)
    .map(([side, key, type]) =>
      h("li", h("span.label", side), h("span", key), h("code", { title: type }, type)),
    );
  const more = tensors.length > MOST_TENSORS && h("li.muted", `and ${tensors.length - MOST_TENSORS} more`);
  return h(
    "article.card.entry",
    h("header", h("h3", icon(kind), h("a", { href: linkTo(name) }, name)), badge(state)),
    !graph && chips(facts),
    error && notice("Why it failed", error),
    graph ? drawGraph(graph, isUpright) : rows.length > 0 && h("ul.signature", rows, more),
  );
}
