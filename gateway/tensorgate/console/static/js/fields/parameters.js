// A line of small fields for a request's parameters. An empty one leaves the model's default.

import { h } from "../dom.js";
import { select } from "../parts.js";

/** The value maps each parameter that is set to its JSON. */
export function parametersField(parameters) {
  const controls = Object.entries(parameters).map(([name, spec]) => [name, spec, control(name, spec)]);
  const asJson = ({ dtype }, { value }) => (dtype === "bytes" ? JSON.stringify(value) : dtype === "bool" ? value : String(Number(value)));
  return {
    element:
      controls.length > 0 &&
      h(
        "fieldset",
        h("legend", h("strong", "parameters")),
        h(
          "div.row",
          controls.map(([name, , input]) => h("label.parameter", name, input)),
        ),
      ),
    value: () =>
      Object.fromEntries(
        controls.filter(([, , { value }]) => value).map(([name, spec, input]) => [name, asJson(spec, input)]),
      ),
  };
}

function control(name, { dtype, range, default: usual }) {
  const placeholder = String(usual ?? "");
  if (dtype === "bytes") return h("input", { placeholder });
  if (dtype === "bool") {
    const choices = [["", placeholder || "default"], ["true", "true"], ["false", "false"]];
    return select(name, choices, "", () => {});
  }
  const [min, max] = range ?? [];
  return h("input", { type: "number", min, max, step: dtype.includes("int") ? 1 : "any", placeholder });
}
