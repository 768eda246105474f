// Renders the scores as tables and SVG charts.

import { $, h } from "../dom.js";
import { getHueVariable, formatPercent } from "./legend.js";

const PLOT = { width: 520, height: 330, left: 52, right: 14, top: 12, bottom: 44 };

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Returns a chart and its legend. Each series has a name, a color, points and an optional highlighted point. */
function renderChart(series, xAxis, yAxis, diagonal = false) {
  if (!series.some((item) => item.points.length)) return [h("p.empty.muted", xAxis.emptyMessage)];
  const toX = (value) => PLOT.left + (value / xAxis.max) * (PLOT.width - PLOT.left - PLOT.right);
  const toY = (value) => PLOT.height - PLOT.bottom - value * (PLOT.height - PLOT.top - PLOT.bottom);
  const label = `${yAxis.title} against ${xAxis.title}. ${series.flatMap((item) => item.points.map((point) => point.title)).join(". ")}`;
  const svg = createSvgElement("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": label });
  for (const fraction of [0, 0.25, 0.5, 0.75, 1]) {
    svg.append(
      createSvgElement("path", { class: "grid", d: `M${toX(0)} ${toY(fraction)}H${toX(xAxis.max)}M${toX(fraction * xAxis.max)} ${toY(0)}V${toY(1)}` }),
      createSvgElement("text", { x: toX(0) - 6, y: toY(fraction) + 4, "text-anchor": "end" }, formatPercent(fraction)),
      createSvgElement("text", { x: toX(fraction * xAxis.max), y: toY(0) + 17, "text-anchor": fraction < 1 ? "middle" : "end" }, xAxis.format(fraction * xAxis.max)),
    );
  }
  svg.append(
    createSvgElement("text", { x: toX(xAxis.max / 2), y: PLOT.height - 5, "text-anchor": "middle" }, xAxis.title),
    createSvgElement("text", { transform: `translate(11 ${toY(0.5)}) rotate(-90)`, "text-anchor": "middle" }, yAxis.title),
  );
  if (diagonal) svg.append(createSvgElement("path", { class: "ideal", d: `M${toX(0)} ${toY(0)}L${toX(1)} ${toY(1)}` }));
  const legend = h("p.key");
  for (const { name, color, points, highlight } of series.filter((item) => item.points.length)) {
    const group = createSvgElement("g", {}, createSvgElement("polyline", { points: points.map((point) => `${toX(point.x)},${toY(point.y)}`).join(" ") }));
    for (const point of points) {
      if (point.range) group.append(createSvgElement("path", { class: "range", d: `M${toX(point.x)} ${toY(point.range[0])}V${toY(point.range[1])}` }));
      group.append(createSvgElement("circle", { cx: toX(point.x), cy: toY(point.y), r: point.radius ?? 4 }, createSvgElement("title", {}, point.title)));
    }
    if (highlight) group.append(createSvgElement("circle", { class: "ring", cx: toX(highlight.x), cy: toY(highlight.y), r: 9 }));
    const entry = h("b", `● ${name}`);
    group.style.color = entry.style.color = `var(${color})`;
    svg.append(group);
    legend.append(entry);
  }
  return [svg, legend];
}

function renderTradeoff(policies) {
  const toPoint = (scores) => (scores.gap_mean_s === null || scores.cut_in_rate === null ? null : { x: scores.gap_mean_s, y: scores.cut_in_rate });
  const series = policies.map(({ policy, scores, sweep }, index) => ({
    name: policy,
    color: getHueVariable(index),
    highlight: toPoint(scores),
    points: sweep.filter((point) => toPoint(point.scores)).map(({ scores, wait_s, patience }) => ({
      ...toPoint(scores),
      range: scores.intervals.cut_in_rate,
      title: `${policy}, ${wait_s ? `wait ${wait_s} s` : `patience ${patience}`}: gap ${scores.gap_mean_s.toFixed(2)} s, cut-ins ${formatPercent(scores.cut_in_rate)}`,
    })),
  }));
  const max = Math.ceil(Math.max(1, ...series.flatMap((item) => [...item.points, item.highlight].map((point) => point?.x ?? 0))));
  const titleSuffix = policies.some((item) => item.scores.estimated) ? " (from estimated times)" : "";
  const emptyMessage = "The curve needs pauses of both kinds: some that end a turn, and some that do not.";
  return renderChart(series, { title: `mean gap${titleSuffix}`, max, format: (seconds) => `${seconds} s`, emptyMessage }, { title: "holds cut into" });
}

function renderCalibration(policies) {
  const series = policies.map(({ policy, scores }, index) => ({
    name: policy,
    color: getHueVariable(index),
    points: scores.calibration.map(({ count, predicted, observed }) => ({
      x: predicted,
      y: observed,
      radius: 3 + 12 * Math.sqrt(count / (scores.changes + scores.holds)),
      title: `${count} pauses: predicted ${formatPercent(predicted)}, observed ${formatPercent(observed)}`,
    })),
  }));
  const emptyMessage = "No pause here has a predicted chance.";
  return renderChart(series, { title: "predicted chance of a change", max: 1, format: formatPercent, emptyMessage }, { title: "changes observed" }, true);
}

function renderTable(headings, rows) {
  const head = h("tr", h("td"), ...headings.map((heading) => h("th", { scope: "col" }, heading)));
  const body = rows.map(([title, ...cells]) =>
    h("tr", h("th", { scope: "row" }, title), ...cells.map((cell) => h("td", ...splitInterval(cell)))),
  );
  return h("table", h("thead", head), h("tbody", ...body));
}

function splitInterval(text) {
  const [value, interval] = text.split(" [");
  return interval ? [value, h("small.muted", ` [${interval}`)] : [value];
}

export function showFigures(summary) {
  const policies = [summary, ...summary.compared];
  $("tradeoff").replaceChildren(...renderTradeoff(policies));
  $("calibration").replaceChildren(...renderCalibration(policies));
  $("scores").replaceChildren(renderTable(policies.map((item) => item.policy), summary.score_rows));
  $("caveats").textContent = summary.caveats.join(" ");
  $("statistics").replaceChildren(renderTable(["count", "mean", "median", "90%"], summary.statistics_rows));
}
