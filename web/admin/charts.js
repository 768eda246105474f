// Bar charts built from HTML elements, so that they reflow, follow the theme and are accessible to screen readers.

import { h } from "../dom.js";
import { formatNumber, sum } from "./format.js";

const GRID_LINE_COUNT = 4;
const MAX_LABEL_COUNT = 5;

/** Return the smallest round integer step for which `GRID_LINE_COUNT` steps cover `maxValue`. */
function computeGridStep(maxValue) {
  const minStep = Math.max(1, maxValue / GRID_LINE_COUNT);
  const power = 10 ** Math.floor(Math.log10(minStep));
  return [1, 2, 3, 4, 5, 6, 8, 10].map((digit) => digit * power).find((step) => step >= minStep);
}

/** Create a stacked column chart. Each column is `{ label, values, description }`; `description` is its text alternative. */
export function createColumnChart(columns, { series = [], unit = "" } = {}) {
  const step = computeGridStep(Math.max(...columns.map(({ values }) => sum(values))));
  const labelInterval = Math.ceil(columns.length / MAX_LABEL_COUNT);
  const ticks = Array.from({ length: GRID_LINE_COUNT + 1 }, (_, i) =>
    h("span", formatNumber(step * (GRID_LINE_COUNT - i)) + unit),
  );
  const bars = columns.map(({ label, values, description }, index) =>
    h(
      "li",
      { title: description },
      h("span.visually-hidden", description),
      values.map(
        (value, i) => value > 0 && h(`i.series-${i}`, { style: `height: ${(100 * value) / (step * GRID_LINE_COUNT)}%` }),
      ),
      index % labelInterval === Math.floor(labelInterval / 2) && h("b", { "aria-hidden": "true" }, label),
    ),
  );
  return [
    h("div.columns", h("div.axis", { "aria-hidden": "true" }, ticks), h("ol", bars)),
    series.length > 0 &&
      h(
        "p.legend",
        series.map((name, i) => h("span", h(`i.series-${i}`), name)),
      ),
  ];
}

/** Create a horizontal bar chart. Each row is `{ label, value, href }`. */
export function createRowChart(rows) {
  const maxValue = Math.max(...rows.map(({ value }) => value));
  return h(
    "ol.bars",
    rows.map(({ label, value, href }) =>
      h(
        "li",
        h("a", { href }, label),
        h("span", h("i.series-0", { style: `width: ${(100 * value) / maxValue}%` })),
        h("b", formatNumber(value)),
      ),
    ),
  );
}
