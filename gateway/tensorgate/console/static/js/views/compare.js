// Two models side by side on one input.

import { catalog, linkTo } from "../catalog.js";
import { fill, h, region } from "../dom.js";
import { inputForm } from "../form.js";
import { card, empty, heading, select } from "../parts.js";
import { compareOutputs, shadowAgreement } from "../results/agreement.js";
import { resultPanel } from "../results/panel.js";

/** Two endpoints can share a form if their inputs are of the same kinds, and have the same names or are just one. */
function formKey({ inputs }) {
  const kindOf = (input) => (input.dtype === "bytes" ? "text" : input.kind);
  const entries = Object.entries(inputs).map(([name, input]) => [name, kindOf(input)]);
  return JSON.stringify(entries.length === 1 ? entries[0][1] : entries.sort());
}

const partnersOf = (endpoint) =>
  catalog.endpoints.filter((other) => other.inputs && formKey(other) === formKey(endpoint));

/** Names, and each version of a model that has several. */
const targetsOf = (endpoints) =>
  endpoints.flatMap(({ name, versions = [] }) => [
    name,
    ...(versions.length > 1 ? versions.map((number) => `${name}@${number}`) : []),
  ]);

/** Another endpoint with the same outputs, where there is one. */
function twinOf(endpoint) {
  const outputs = (it) =>
    JSON.stringify(
      Object.entries(it.outputs).map(([name, { dtype, shape }]) => [name, dtype, shape.slice(1)]),
    );
  return partnersOf(endpoint).find((other) => other !== endpoint && outputs(other) === outputs(endpoint));
}

export function compareView(first, second) {
  const [bench, shadows] = [h("div.slot"), h("div.slot")];
  const showBench = region(bench, (targets) =>
    targets.length
      ? benchOf(targets, first, second, shadows)
      : h("section.card", empty("compare", "No model has loaded yet.")),
  );
  const showShadows = region(shadows, (routes) =>
    routes.map(({ name, shadow, outputs }) =>
      card(
        [h("a", { href: linkTo(name) }, name), ` and its shadow ${shadow.model}, on live traffic`],
        shadowAgreement(shadow, outputs),
      ),
    ),
  );

  function update() {
    showBench(targetsOf(catalog.endpoints.filter(({ inputs }) => inputs)));
    showShadows(catalog.endpoints.filter(({ shadow }) => shadow));
  }

  const element = [heading("Compare", "One input, two models."), h("div.stack", bench)];
  return { title: "Compare", element, update };
}

function benchOf(targets, first, second, shadows) {
  const chosen = [
    targets.includes(first) ? first : (targets.find((target) => twinOf(catalog.find(target))) ?? targets[0]),
    second,
  ];
  const [secondMenu, form, results, verdict] = [
    h("span.slot"),
    h("div.slot"),
    h("div.pair"),
    h("section.card"),
  ];
  let shownForm, panels, values, parameters;

  function arrange() {
    const endpoint = catalog.find(chosen[0]);
    const partners = targetsOf(partnersOf(endpoint));
    if (!partners.includes(chosen[1]))
      chosen[1] = twinOf(endpoint)?.name ?? partners.find((target) => target !== chosen[0]) ?? chosen[0];
    fill(secondMenu, menu("Second model", partners, 1));
    if (shownForm !== formKey(endpoint)) {
      shownForm = formKey(endpoint);
      values = null;
      fill(form, inputForm(endpoint, run));
    }
    reset();
  }

  function reset() {
    history.replaceState(null, "", `#/compare/${chosen.map(encodeURIComponent).join("/")}`);
    panels = chosen.map((target) => resultPanel(target));
    fill(
      results,
      panels.map(({ element }) => element),
    );
    fill(verdict, h("h2", "Agreement"), h("p.muted", "Run both to see how they differ."));
    if (values) run(values, parameters);
  }

  function menu(label, options, side) {
    return select(
      label,
      options.map((target) => [target, target]),
      chosen[side],
      (target) => {
        chosen[side] = target;
        (side ? reset : arrange)();
      },
    );
  }

  async function run(sent, given) {
    [values, parameters] = [sent, given];
    const running = panels;
    const [left, right] = await Promise.all(
      chosen.map((target, side) => running[side].run(target, renamedFor(target, sent), given)),
    );
    if (!left || !right || running !== panels) return;
    const { outputs = {} } = catalog.find(chosen[0]) ?? {};
    const content =
      left.outputs && right.outputs
        ? compareOutputs(outputs, left.outputs, right.outputs)
        : h("p.muted", "Both have to answer.");
    fill(verdict, h("h2", "Agreement"), content);
  }

  const menus = h("div.versus", menu("First model", targets, 0), h("span.muted", "and"), secondMenu);
  arrange();
  return [h("div.pair", h("section.card", menus, form), h("div.stack", verdict, shadows)), results];
}

function renamedFor(target, values) {
  const inputs = Object.entries(catalog.find(target)?.inputs ?? {});
  const names = inputs.filter(([, { optional }]) => !optional).map(([name]) => name);
  return names.length === 1 && Object.keys(values).length === 1
    ? { [names[0]]: Object.values(values)[0] }
    : values;
}
