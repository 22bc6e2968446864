// A line chart over the last minutes.

import { fill, h, svg } from "../dom.js";
import { KEPT_SECONDS } from "./history.js";

const LEAST_SECONDS = 30;

/** `series` are each a label, a key of the measures and a colour. The legend reads out the point under the pointer. */
export function chart(title, series, format) {
  const [legend, scale, times] = [h("ul.legend"), h("div.scale"), h("div.times")];
  const plot = svg("svg", {
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": title,
  });
  const element = h(
    "section.card.chart",
    h("header", h("h2", title), legend),
    h("div.plot", scale, plot, times),
  );
  let points = [];
  let pointer = null;

  function draw() {
    const end = points.at(-1)?.time ?? 0;
    const span = Math.min(KEPT_SECONDS, Math.max(LEAST_SECONDS, end - (points[0]?.time ?? 0)));
    const top = roundUp(Math.max(0, ...series.flatMap(([, key]) => points.map((point) => point[key] ?? 0))));
    const x = ({ time }) => 100 - (100 * (end - time)) / span;
    const nearest = (best, point) =>
      Math.abs(x(point) - pointer) < Math.abs(x(best) - pointer) ? point : best;
    const read = pointer === null || !points.length ? points.at(-1) : points.reduce(nearest);
    fill(
      plot,
      svg("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
      series.map(([, key, colour], index) => {
        const runs = runsOf(points, key).map((run) =>
          run.map((point) => [x(point), 100 - (100 * point[key]) / top]),
        );
        const area = runs.map((run) => `M${run[0][0]} 100L${run.join("L")}V100z`).join("");
        const line = runs.map((run) => `M${run.join("L")}h0`).join("");
        return svg(
          "g",
          { "--colour": `var(${colour})` },
          index === 0 && svg("path.area", { d: area }),
          svg("path.line", { d: line }),
        );
      }),
      pointer !== null && read && svg("path.cursor", { d: `M${x(read)} 0V100` }),
    );
    fill(
      scale,
      [top, top / 2, 0].map((value) => h("span", format(value))),
    );
    fill(
      times,
      h("span", span < 120 ? `${Math.round(span)} s ago` : `${Math.round(span / 60)} min ago`),
      h("span", "now"),
    );
    const valueOf = (key) => (read?.[key] == null ? "–" : format(read[key]));
    fill(
      legend,
      series.map(([label, key, colour]) =>
        h("li", { "--colour": `var(${colour})` }, label, h("strong", valueOf(key))),
      ),
    );
  }

  function point(event) {
    const { left, width } = plot.getBoundingClientRect();
    pointer = event.type === "pointerleave" ? null : (100 * (event.clientX - left)) / width;
    draw();
  }

  plot.addEventListener("pointermove", point);
  plot.addEventListener("pointerleave", point);
  return {
    element,
    show(measures) {
      points = measures;
      draw();
    },
  };
}

/** A line breaks where there was nothing to measure. */
function runsOf(points, key) {
  const runs = [[]];
  for (const point of points) {
    if (point[key] === null) runs.push([]);
    else runs.at(-1).push(point);
  }
  return runs.filter((run) => run.length);
}

function roundUp(value) {
  if (!value) return 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value) * power;
}
