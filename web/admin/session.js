// The detail view of a session: its transcript, analysis, recording and exports.

import { h } from "../dom.js";
import { buildApiPath, getJson, refreshShopStatus, requestJson, sendRequest } from "./api.js";
import { createBadge, createDownloadLink, createHeading, showConfirmDialog, showToast, wrapHandler } from "./components.js";
import { capitalize, formatCount, formatDateTime, formatLanguage, formatSeconds, formatTime } from "./format.js";

const SENTIMENT_VARIANTS = { positive: "good", neutral: "plain", negative: "bad" };

export function formatSessionKind({ mode, channel }) {
  const kind = mode === "voice" ? "call" : "chat";
  return capitalize(channel === "web" ? kind : `${channel} ${kind}`);
}

export const formatSpeaker = ({ speaker, operator }) =>
  operator ? `${operator} (operator)` : capitalize(speaker.replace("caller", "customer"));

export const formatInquiry = (item) => capitalize((item.analysis ?? item).inquiry);

export const renderRating = ({ rating }) =>
  rating
    ? h("span.stars", { role: "img", "aria-label": formatCount(rating, "star") }, "★".repeat(rating) + "☆".repeat(5 - rating))
    : h("span.muted", "Not rated");

export function renderOutcome({ analysis, ended }) {
  if (!analysis) return createBadge(ended ? "Being analysed" : "Open", "busy");
  if (analysis.resolved === null) return createBadge("Unclear");
  return analysis.resolved ? createBadge("Resolved", "good") : createBadge("Not resolved", "warn");
}

export const renderPassage = ({ source, title, text }) =>
  h("blockquote", h("cite", [source, title].filter(Boolean).join(" · ")), h("p.verbatim", text));

export async function renderSession(id) {
  const url = buildApiPath("sessions", id);
  const item = await getJson(url);
  const hasWordTimings = item.turns.some((turn) => turn.words.length);
  const confirmDelete = () =>
    showConfirmDialog(
      "Delete this session?",
      "Its transcript, messages and any recording are deleted for good.",
      "Delete",
      async () => {
        await requestJson("DELETE", url);
        showToast("The session is deleted.");
        await refreshShopStatus();
        location.replace("#/sessions");
      },
    );
  return [
    h("p", h("a", { href: "#/sessions" }, "← All sessions")),
    createHeading(
      `${formatSessionKind(item)} on ${formatDateTime(item.started)}`,
      null,
      h("a.button", { href: `${url}/replay`, onclick: () => showToast("Preparing the replay…", "busy") }, "Open in replay"),
      createDownloadLink("a.button", `${url}/scenario`, "Save as scenario"),
      h("button.danger", { onclick: confirmDelete }, "Delete"),
    ),
    h(
      "div.split",
      h("section.card.padded.stack", h("h2", "Transcript"), h("ol.transcript", item.turns.map(renderTurn))),
      h("div.stack", renderAnalysis(item), item.audio_s > 0 && renderRecording(url), renderDetails(item, url, hasWordTimings)),
    ),
  ];
}

function renderTurn(turn) {
  const createDisclosure = (summary, content) => h("details", h("summary", summary), content);
  return h(
    `li.${turn.role}${turn.operator ? ".operator" : ""}`,
    h(
      "p.about",
      h("strong", formatSpeaker(turn)),
      h("time", { datetime: turn.at }, formatTime(turn.at)),
      turn.sentiment && createBadge(capitalize(turn.sentiment), SENTIMENT_VARIANTS[turn.sentiment]),
      turn.cut && createBadge("Cut short", "warn"),
      turn.aborted && createBadge("Call ended"),
      turn.timings?.gap_ms > 0 && h("span", `after ${formatSeconds(turn.timings.gap_ms)}`),
    ),
    turn.text && h("p.said.verbatim", turn.text),
    turn.sources.length > 0 && createDisclosure(formatCount(turn.sources.length, "source"), turn.sources.map(renderPassage)),
    turn.tools.map(({ name, arguments: given, result }) =>
      createDisclosure(`Used “${name.replaceAll("_", " ")}”`, h("pre.verbatim", JSON.stringify({ given, result }, null, 2))),
    ),
    turn.card && createDisclosure("Sent a card", h("pre.verbatim", JSON.stringify(turn.card, null, 2))),
  );
}

function renderAnalysis(item) {
  const { summary = "The analysis is written when the session ends.", suggestions = [] } = item.analysis ?? {};
  return h(
    "section.card.padded.stack",
    h("h2", "Analysis"),
    h("p.row", renderOutcome(item), renderRating(item)),
    h("p", summary),
    suggestions.length > 0 && [
      h("h3", "Suggestions"),
      h(
        "ul",
        suggestions.map((text) => h("li", text)),
      ),
    ],
  );
}

/** Render the recording card. The audio is fetched on demand as one blob, so that the player can seek. */
function renderRecording(url) {
  const onclick = wrapHandler(async (button) => {
    const src = URL.createObjectURL(await (await sendRequest("GET", `${url}/audio`)).blob());
    const player = h("audio", { src, controls: true, autoplay: true, "aria-label": "Recording" });
    button.replaceWith(player);
    player.focus(); // so that Space pauses it
    addEventListener("hashchange", () => URL.revokeObjectURL(src), { once: true });
  });
  return h("section.card.padded.stack", h("h2", "Recording"), h("button", { onclick }, "Play the recording"));
}

function renderDetails(item, url, hasWordTimings) {
  const durationS = item.ended && Math.round((new Date(item.ended) - new Date(item.started)) / 1000);
  const fields = {
    Inquiry: formatInquiry(item),
    Language: formatLanguage(item.language),
    Length: durationS && `${Math.floor(durationS / 60)} min ${durationS % 60} s`,
    Persona: capitalize(item.persona),
    Id: h("code", item.id),
  };
  const formats = [["txt", "Text"], ["json", "JSON"], ["vtt", "Subtitles"], hasWordTimings && ["rttm", "RTTM"]].filter(Boolean);
  return h(
    "section.card.padded.stack",
    h("h2", "Details"),
    h(
      "dl.facts",
      Object.entries(fields).map(([name, value]) => (value ? [h("dt", name), h("dd", value)] : null)),
    ),
    h("h3", "Download"),
    h(
      "p.row",
      formats.map(([format, name]) => createDownloadLink("a", `${url}/export?format=${format}`, name)),
    ),
  );
}
