// A card that runs a request and shows what came of it.

import { predict } from "../api.js";
import { catalog } from "../catalog.js";
import { fill, h } from "../dom.js";
import { duration } from "../format.js";
import { empty, notice } from "../parts.js";
import { pictureOf } from "../pictures.js";
import { explain } from "./explanation.js";
import { showOutputs } from "./outputs.js";

const MOST_PICTURES = 12;

/** `run` resolves to the reply or the refusal, or to null if a later run has overtaken it. */
export function resultPanel(title) {
  const summary = h("span.muted", { role: "status" });
  const body = h("div.stack", empty("run", "The answer shows here."));
  const element = h("section.card.result", h("header", h("h2", title), summary), body);
  let latest;

  async function run(target, values, parameters) {
    const turn = (latest = {});
    element.setAttribute("aria-busy", "true");
    summary.textContent = "Running…";
    let outcome, content, words;
    try {
      outcome = await predict(target, values, parameters);
      const { outputs = {}, inputs = {} } = catalog.find(outcome.model) ?? {};
      content = [
        await showOutputs(outputs, outcome.outputs, await describeSent(target, inputs, values)),
        explain(outcome, values),
      ];
      words = `${outcome.model === title ? "" : `${outcome.model} · `}version ${outcome.version} · ${duration(outcome.milliseconds)}`;
    } catch (error) {
      outcome = error;
      content = notice([error.status, error.code].filter(Boolean).join(" · ") || "Error", error.message);
      content.setAttribute("role", "alert");
    }
    if (turn !== latest) return null;
    element.removeAttribute("aria-busy");
    summary.textContent = words ?? "";
    fill(body, content);
    return outcome;
  }

  return { element, run };
}

async function describeSent(target, inputs, values) {
  const images = Object.keys(values).filter((name) => inputs[name]?.kind === "image");
  const files = images.length === 1 ? values[images[0]].files.slice(0, MOST_PICTURES) : [];
  const rows =
    Object.values(values)
      .map((value) => value.files?.map(({ name }) => name) ?? value.texts)
      .find(Boolean) ?? [];
  return {
    pictures: await Promise.all(files.map((file) => pictureOf(file, target.split("@")[0]))),
    captions: rows.length > 1 ? rows.map(String) : [],
  };
}
