// The Overview view: open tasks, summary statistics and charts.

import { h } from "../dom.js";
import { getJson, shopStatus } from "./api.js";
import { createColumnChart, createRowChart } from "./charts.js";
import { createHeading, createSelect } from "./components.js";
import { formatCount, formatDate, formatNumber, formatPercent, formatSeconds, sum } from "./format.js";

const PERIODS_DAYS = ["7", "30", "90"];
const GAP_BIN_COUNT = 12;
const SHORT_DATE_STYLE = { month: "short", day: "numeric" };

export async function renderOverview(query) {
  const period = PERIODS_DAYS.includes(query.get("days")) ? query.get("days") : "30";
  const statistics = await getJson("api/overview", { days: period });
  const onchange = ({ target }) => (location.hash = `#/overview?days=${target.value}`);
  return [
    createHeading(
      "Overview",
      "How your agent is doing.",
      createSelect(
        { "aria-label": "Period", onchange },
        PERIODS_DAYS.map((days) => [days, `Last ${days} days`]),
        period,
      ),
    ),
    renderTasks(),
    renderTiles(statistics),
    h(
      "div.charts",
      renderVolumeChart(statistics),
      renderRatingChart(statistics),
      renderGapChart(statistics),
      renderInterruptionChart(statistics),
    ),
  ];
}

function renderTasks() {
  const tasks = [
    !shopStatus.documents && ["#/documents", "Upload your catalogue and policies"],
    !shopStatus.shop.name && ["#/settings", "Name your shop"],
    shopStatus.messages && ["#/inbox", `Read ${formatCount(shopStatus.messages, "message")}`],
    shopStatus.unanswered && ["#/unanswered", `Answer ${formatCount(shopStatus.unanswered, "question")}`],
  ].filter(Boolean);
  return (
    tasks.length > 0 &&
    h(
      "p.row",
      h("strong", "To do"),
      tasks.map(([href, task]) => h("a.button", { href }, `${task} →`)),
    )
  );
}

function renderTiles({ days, ratings, resolved, unresolved, median_gap_ms: gap }) {
  const [calls, chats] = ["calls", "chats"].map((kind) => sum(days.map((entry) => entry[kind])));
  const ratingCount = sum(Object.values(ratings));
  const starCount = sum(Object.entries(ratings).map(([value, count]) => value * count));
  const outcomeCount = resolved + unresolved;
  const createTile = (name, value, detail) =>
    h("div.card", h("dt", name), h("dd", h("strong", value || "–"), h("span.muted", detail)));
  return h(
    "dl.tiles",
    createTile("Sessions", formatNumber(calls + chats), `${formatCount(calls, "call")}, ${formatCount(chats, "chat")}`),
    createTile(
      "Resolved",
      outcomeCount && formatPercent(resolved, outcomeCount),
      outcomeCount ? `of ${formatNumber(outcomeCount)} with a clear outcome` : "no outcomes yet",
    ),
    createTile("Average rating", ratingCount && `${(starCount / ratingCount).toFixed(1)} ★`, formatCount(ratingCount, "rating")),
    createTile("Typical reply gap", gap && formatSeconds(gap), gap ? "half of replies come sooner" : "no spoken replies yet"),
  );
}

const createFigure = (title, description, chart, emptyText) =>
  h("figure.card", h("figcaption", h("h2", title), h("p.muted", description)), chart || h("p.blank.muted", emptyText));

function renderVolumeChart({ days }) {
  const columns = days.map(({ day: date, calls, chats }) => ({
    label: formatDate(date, SHORT_DATE_STYLE),
    values: [calls, chats],
    description: `${formatDate(date)}: ${formatCount(calls, "call")}, ${formatCount(chats, "chat")}`,
  }));
  const chart = days.some(({ calls, chats }) => calls + chats) && createColumnChart(columns, { series: ["Calls", "Chats"] });
  return createFigure("Volume", "Calls and chats each day.", chart, "Nobody has called or chatted in this period.");
}

function renderRatingChart({ ratings, days }) {
  const rows = [5, 4, 3, 2, 1].map((starCount) => ({
    label: formatCount(starCount, "star"),
    value: ratings[starCount],
    href: `#/sessions?rating=${starCount}&first_day=${days[0].day}`,
  }));
  const chart = rows.some(({ value }) => value) && createRowChart(rows);
  return createFigure("Ratings", "What customers gave at the end.", chart, "Nobody has left a rating in this period.");
}

/** Render the histogram of reply gaps, with the narrowest bins that cover the 95th percentile. The last bin is unbounded. */
function renderGapChart({ gaps }) {
  const counts = Object.entries(gaps).map(([ms, count]) => [Number(ms), count]);
  const countInRange = (from, to) => sum(counts.filter(([ms]) => ms >= from && ms < to).map(([, count]) => count));
  const total = countInRange(0, Infinity);
  const binWidthMs = [100, 200, 250, 500].find((ms) => countInRange(0, ms * (GAP_BIN_COUNT - 1)) >= total * 0.95) ?? 1000;
  const columns = Array.from({ length: GAP_BIN_COUNT }, (_, bin) => {
    const [from, to] = [bin * binWidthMs, bin === GAP_BIN_COUNT - 1 ? Infinity : (bin + 1) * binWidthMs];
    const range = to === Infinity ? `${formatSeconds(from)} or more` : `${formatSeconds(from)} to ${formatSeconds(to)}`;
    return {
      label: formatSeconds(from),
      values: [countInRange(from, to)],
      description: `${range}: ${formatNumber(countInRange(from, to))} of ${formatNumber(total)} replies`,
    };
  });
  return createFigure(
    "Reply gaps",
    "How many replies began how soon after the caller finished.",
    total && createColumnChart(columns),
    "No calls in this period.",
  );
}

function renderInterruptionChart({ days }) {
  const columns = days.map(({ day: date, spoken_replies: replies, interrupted }) => ({
    label: formatDate(date, SHORT_DATE_STYLE),
    values: [replies && (100 * interrupted) / replies],
    description: `${formatDate(date)}: ${formatNumber(interrupted)} of ${formatNumber(replies)} replies interrupted`,
  }));
  const [replies, interruptedCount] = ["spoken_replies", "interrupted"].map((kind) => sum(days.map((entry) => entry[kind])));
  const description = `The share of spoken replies that a caller cut short${replies ? `: ${formatPercent(interruptedCount, replies)} in all` : ""}.`;
  return createFigure(
    "Interruptions",
    description,
    replies && createColumnChart(columns, { unit: "%" }),
    "No calls in this period.",
  );
}
