// Shows a reply's outputs. Each presenter takes those that it recognises by their contract and values.

import { h } from "../dom.js";
import { boxes } from "./boxes.js";
import { files } from "./files.js";
import { distributions, labels } from "./labels.js";
import { objects } from "./objects.js";
import { columns, tensors } from "./tables.js";

const PRESENTERS = [boxes, objects, files, labels, distributions, columns, tensors];

/** `sent` has the `pictures` of the request, and a caption for each of its rows where those have one. */
export async function showOutputs(contract, reply, sent) {
  const left = Object.entries(reply).map(([name, data]) => ({
    name,
    data,
    spec: contract[name] ?? { dtype: "", shape: [] },
  }));
  const sections = [];
  for (const present of PRESENTERS) {
    for (const [title, ...content] of await present(left, sent))
      sections.push(h("div.output", h("h3", title), content));
  }
  return sections;
}
