// The form that a contract asks for.

import { h } from "./dom.js";
import { imageField } from "./fields/image.js";
import { jsonField } from "./fields/json.js";
import { numbersField } from "./fields/numbers.js";
import { parametersField } from "./fields/parameters.js";
import { textField } from "./fields/text.js";
import { inputType } from "./format.js";
import { icon } from "./parts.js";

// An export may list each of its weights as an optional input.
const MOST_SHOWN = 4;
const FIELDS = { image: imageField, text: textField, bytes: textField, json: jsonField };

/**
 * A field is `{element, value}`. Its value is null while it is empty, and otherwise one of `{json}`, `{texts}`,
 * `{table}` and `{files}`. `run` gets the values by name, and the parameters.
 */
export function inputForm(endpoint, run) {
  const parameters = parametersField(endpoint.parameters ?? {});
  const inputs = Object.entries(endpoint.inputs).filter(([name]) => !endpoint.parameters?.[name]);
  const fields = inputs.map(([name, input]) => {
    const make = FIELDS[input.kind] ?? FIELDS[input.dtype] ?? numbersField;
    const example = endpoint.example?.inputs[name];
    return {
      name,
      input,
      ...make({ name, input, example, endpoint: endpoint.name, changed: runIfComplete }),
    };
  });
  const hint = h("span.muted", { role: "status" }, "Ctrl + Enter");
  const missing = () => fields.filter((field) => !field.value() && !field.input.optional);

  function runIfComplete() {
    if (!missing().length) form.requestSubmit();
  }

  function submit(event) {
    event.preventDefault();
    const filled = fields.filter((field) => field.value());
    // With some inputs filled, the gateway is the one to say whether the rest are needed.
    const isReady = filled.length > 0 || !missing().length;
    hint.textContent = isReady
      ? "Ctrl + Enter"
      : `Fill in ${fields.map(({ name }) => name).join(", ")} first.`;
    const values = Object.fromEntries(filled.map((field) => [field.name, field.value()]));
    if (isReady) run(values, parameters.value());
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  }

  const fieldset = ({ name, input, element }) =>
    h(
      "fieldset",
      h("legend", h("strong", name), h("code", inputType(input), input.optional && ", optional")),
      element,
    );
  const optional = fields.filter(({ input }) => input.optional).map(fieldset);
  const form = h(
    "form.inputs",
    { onsubmit: submit, onkeydown },
    fields.filter(({ input }) => !input.optional).map(fieldset),
    optional.length > MOST_SHOWN
      ? h("details", h("summary", `${optional.length} optional inputs`), optional)
      : optional,
    parameters.element,
    h("div.row", h("button.primary", icon("run"), "Run"), hint),
  );
  return form;
}
