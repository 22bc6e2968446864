// What happened to a request on its way: normalization, the picture after the steps, and where the time went.

import { catalog } from "../catalog.js";
import { fill, h } from "../dom.js";
import { element, tensorType } from "../format.js";
import { canvasOf, fromGateway } from "../pictures.js";
import { timeBar } from "../timebar.js";

export function explain(reply, values) {
  const inputs = Object.entries(reply.normalized ?? {}).map(([name, notes]) => {
    const file = values[name]?.files?.[0];
    const steps = notes.length
      ? h(
          "ol.steps",
          notes.map((note) => h("li", note)),
        )
      : h("p.muted", "It fitted the contract as it was sent.");
    const views = file ? viewers(reply, name).map((viewer) => seenBy(viewer, file)) : [];
    return h("div.output", h("h3", `What was done to ${name}`), h("div.explained", steps, views));
  });
  // A name with a dot is a part of one of a pipeline's stages.
  const stages = reply.stages.filter(([name]) => name !== "total" && !name.includes("."));
  return [inputs, stages.length > 0 && h("div.output", h("h3", "Time in the gateway"), timeBar(stages))];
}

/** The models that ran steps on this input: the one that answered, or a pipeline's first stages. */
function viewers({ model, version }, name) {
  const { stages } = catalog.find(model) ?? {};
  const fed = Object.values(stages ?? {}).flatMap((stage) =>
    Object.entries(stage.inputs)
      .filter(([, source]) => source === name)
      .map(([input]) => [stage.model, input]),
  );
  return (stages ? fed : [[`${model}@${version}`, name]]).filter(([target, input]) => {
    const { kind, inputs } = catalog.find(target) ?? {};
    return (
      kind === "model" && inputs?.[input]?.kind === "image" && (!stages || inputs[input].steps.length > 0)
    );
  });
}

function seenBy([target, input], file) {
  const [name, version] = target.split("@");
  const figure = h("figure.seen");
  const title = `As ${name} saw it`;
  fromGateway(file, name, { input, ...(version && { version }) }).then(
    (picture) => {
      const range = picture.range.map((value) => element(value, 3)).join(" to ");
      fill(
        figure,
        canvasOf(picture, title),
        h("figcaption", h("strong", title), h("code", tensorType(picture)), `Values from ${range}`),
      );
    },
    (error) => fill(figure, h("figcaption", h("strong", title), `Not shown: ${error.message}`)),
  );
  return figure;
}
