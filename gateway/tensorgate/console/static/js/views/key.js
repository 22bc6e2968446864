// Asks for a key.

import { key } from "../api.js";
import { h } from "../dom.js";
import { icon, notice } from "../parts.js";

export function keyView(refusal, retry) {
  const wasTried = Boolean(key.get());
  key.forget();
  // Without keys, a 403 is about the host's name, and no key would help.
  if (refusal.status === 403 && !wasTried)
    return { title: "Refused", element: notice("The gateway refuses this page", refusal.message) };

  const input = h("input", {
    type: "password",
    required: true,
    pattern: "\\s*[ -~]+\\s*",
    autocomplete: "off",
  });
  const reason =
    refusal.status === 403
      ? `The console needs a key for every model, and ${refusal.message}.`
      : "The gateway does not know it.";

  function onsubmit(event) {
    event.preventDefault();
    key.set(input.value.trim());
    retry();
  }

  const element = h(
    "form.card.gate",
    { onsubmit },
    icon("key"),
    h("h1", "This gateway needs a key"),
    h("p.muted", "It is kept in this tab only, until the tab is closed."),
    h("label", h("span.label", "API key"), input),
    wasTried && h("div", { role: "alert" }, notice("That key was refused", reason)),
    h("button.primary", "Open the console"),
  );
  return { title: "Key", element, update: () => input.focus() };
}
