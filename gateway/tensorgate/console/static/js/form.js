// The form that a contract asks for.

import { h } from "./dom.js";
import { imageField } from "./fields/image.js";
import { numbersField } from "./fields/numbers.js";
import { textField } from "./fields/text.js";
import { inputType } from "./format.js";
import { icon } from "./parts.js";

/**
 * A field is `{element, value}`. Its value is null while it is empty, and otherwise one of `{json}`, `{texts}`,
 * `{table}` and `{files}`. `run` gets the values by name.
 */
export function inputForm(endpoint, run) {
  const fields = Object.entries(endpoint.inputs).map(([name, input]) => {
    const make =
      input.kind === "image"
        ? imageField
        : input.kind === "text" || input.dtype === "bytes"
          ? textField
          : numbersField;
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
    hint.textContent = filled.length
      ? "Ctrl + Enter"
      : `Fill in ${fields.map(({ name }) => name).join(", ")} first.`;
    if (filled.length) run(Object.fromEntries(filled.map((field) => [field.name, field.value()])));
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  }

  const form = h(
    "form.inputs",
    { onsubmit: submit, onkeydown },
    fields.map(({ name, input, element }) =>
      h(
        "fieldset",
        h("legend", h("strong", name), h("code", inputType(input), input.optional && ", optional")),
        element,
      ),
    ),
    h("div.row", h("button.primary", icon("run"), "Run"), hint),
  );
  return form;
}
