// Where a request's time went, as one bar.

import { h } from "./dom.js";
import { duration } from "./format.js";

/** In a request's order, each with its colour's number. A pipeline's stages share those that it leaves free. */
export const STAGES = { parse: 4, steps: 1, queue: 2, model: 0, "output-steps": 3, encode: 5 };
const FREE = [0, 2, 3];

/** `stages` are pairs of a name and its milliseconds. */
export function timeBar(stages) {
  const sum = stages.reduce((total, [, milliseconds]) => total + milliseconds, 0) || 1;
  const looks = stages.map(([name, milliseconds], index) => ({
    "--colour": `var(--series-${STAGES[name] ?? FREE[(index + 1) % FREE.length]})`,
    "--share": milliseconds / sum,
  }));
  const entry = ([name, milliseconds], index) =>
    h("li", looks[index], name, h("strong", duration(milliseconds)));
  return [
    h(
      "div.timebar",
      looks.map((look) => h("i", look)),
    ),
    h("ul.legend", stages.map(entry)),
  ];
}
