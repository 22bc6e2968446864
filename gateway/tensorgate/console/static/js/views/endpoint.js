// One model, route or pipeline: try it, and see what it is.

import { catalog } from "../catalog.js";
import { fill, h, narrow, region } from "../dom.js";
import { inputForm } from "../form.js";
import { count, element, factsOf, inputType, plural, tensorType } from "../format.js";
import { drawGraph, graphOf } from "../graph.js";
import { badge, card, chips, empty, figure, notice, select, table } from "../parts.js";
import { shadowAgreement } from "../results/agreement.js";
import { resultPanel } from "../results/panel.js";
import { snippets } from "../snippets.js";

export function endpointView(name = "") {
  const slots = Array.from({ length: 6 }, () => h("div.slot"));
  const [top, trial, graph, shadow, contract, running] = slots;
  const parts = [
    [
      region(top, header),
      (it) => ({ name, state: it.state, facts: factsOf(it), error: it.error, reload: it.reload_error }),
    ],
    [
      region(trial, tryIt),
      ({ state, inputs, parameters, example, versions }) => ({
        name,
        inputs,
        parameters,
        example,
        versions,
        rests: !inputs && state === "unloaded",
      }),
    ],
    [
      region(graph, graphCard),
      (it) => ({ graph: graphOf(it), sticky: it.sticky, isUpright: narrow.matches }),
    ],
    [region(shadow, shadowCard), ({ shadow, outputs }) => ({ shadow, outputs })],
    [region(contract, contractCard), ({ inputs, outputs }) => ({ inputs, outputs })],
    [
      region(running, runningCard),
      ({ engine, batching, workers, threads, restarts, notes }) => ({
        engine,
        batching,
        workers,
        threads,
        restarts,
        notes,
      }),
    ],
  ];
  const found = h("div.stack", top, h("div.trial", trial, contract), graph, shadow, running);
  const missing = h("section.card", empty("model", `Nothing named “${name}” is served.`));

  function update() {
    const endpoint = catalog.find(name);
    found.hidden = !endpoint;
    missing.hidden = Boolean(endpoint);
    if (endpoint) for (const [show, pick] of parts) show(pick(endpoint));
  }

  return { title: name, element: [found, missing], update };
}

function header({ name, state, facts, error, reload }) {
  const links = ["compare", "live"].map((view) =>
    h(
      "a.button",
      { href: `#/${view}/${encodeURIComponent(name)}` },
      view === "live" ? "Live traffic" : "Compare",
    ),
  );
  return [
    h(
      "header.heading",
      h("div", h("div.row", h("h1", name), badge(state)), chips(facts)),
      h("div.row", links),
    ),
    error && notice("Why it failed", error),
    reload && notice("The last change was not applied", reload, "busy"),
  ];
}

function tryIt({ name, inputs, parameters, example, versions = [], rests }) {
  if (rests) return loadCard(name);
  if (!inputs) return null;
  let target = name;
  const [result, code] = [resultPanel("Result"), snippets()];

  async function run(values, given) {
    const asked = target;
    const outcome = await result.run(asked, values, given);
    if (!outcome) return;
    const reply = outcome.text ?? JSON.stringify({ error: outcome.message, code: outcome.code });
    code.show(asked, values, given, reply);
  }

  const options = [
    [name, "Current version"],
    ...versions.map((number) => [`${name}@${number}`, `Version ${number}`]),
  ];
  const menu = versions.length > 1 && select("Version", options, name, (chosen) => (target = chosen));
  const form = h(
    "section.card",
    h("header", h("h2", "Try it"), menu),
    inputForm({ name, inputs, parameters, example }, run),
  );
  return [form, result.element, code.element];
}

/** A model that has never been loaded has no contract yet. Any request loads it, so one with no inputs will do. */
function loadCard(name) {
  const outcome = h("div.slot");
  async function load() {
    const refusal = await resultPanel("").run(name, {});
    if (refusal.status !== 400) fill(outcome, notice("It did not load", refusal.message));
  }
  const button = h("div.row", h("button.primary", { onclick: load }, "Load it"));
  return card(
    "Try it",
    h("p.muted", "This model is not loaded, so its contract is not known yet."),
    button,
    outcome,
  );
}

function graphCard({ graph, sticky, isUpright }) {
  return (
    graph &&
    card(
      "Graph",
      drawGraph(graph, isUpright),
      sticky && h("p.muted", `Each value of the header ${sticky} keeps to one target.`),
    )
  );
}

function shadowCard({ shadow, outputs }) {
  return shadow && card(`Shadow: ${shadow.model}, on live traffic`, shadowAgreement(shadow, outputs));
}

function contractCard({ inputs, outputs }) {
  if (!inputs) return null;
  const row = (side, name, type, details) => [
    h("span.label", side),
    h("strong", name),
    [h("code", type), details.filter(Boolean).map((detail) => h("p.muted", detail))],
  ];
  const traits = ({ layout, range, ragged, optional }) =>
    [layout, range && `from ${range.join(" to ")}`, ragged && "ragged", optional && "optional"]
      .filter(Boolean)
      .join(", ");
  const fed = (input) =>
    [input.tensor ?? input.tensors ?? []]
      .flat()
      .map((tensor) => `feeds ${tensor.name}: ${tensorType(tensor)} ${tensor.layout ?? ""}`);
  const rows = [
    ...Object.entries(inputs).map(([name, input]) =>
      row("in", name, inputType(input), [traits(input), input.steps?.join(" → "), ...fed(input)]),
    ),
    ...Object.entries(outputs).map(([name, output]) =>
      row("out", name, tensorType(output), [traits(output)]),
    ),
  ];
  return card("Contract", table("Contract", null, rows));
}

function runningCard({ engine, batching, workers = [], threads, restarts, notes = [] }) {
  if (!batching) return null;
  const figures = [
    figure("Engine", engine.name, engineDetails(engine).join(". ")),
    figure("Batching", batching.enabled ? `Up to ${count(batching.max_size)}` : "Off", batching.reason),
    figure("Workers", count(workers.length), threads && plural(threads, "thread")),
    figure("Restarts", count(restarts)),
  ];
  return card(
    "How it runs",
    h("div.figures", figures),
    notes.map((note) => h("p.muted", note)),
  );
}

function engineDetails({ speed_up: gains, difference, precision, passed_over: others = {} }) {
  const reasons = Object.entries(others).map(([name, reason]) => `${name}: ${reason}`);
  if (!gains) return reasons;
  const gain = Math.max(...Object.values(gains));
  return [`${precision}, up to ${gain}× as fast, within ${element(difference, 1)}`, ...reasons];
}
