// The transcript view. It scrolls to the newest turn unless the user has scrolled up.

import { $, h } from "../dom.js";
import { renderCard } from "./card.js";
import { translate } from "./i18n.js";

const AUTO_SCROLL_THRESHOLD_PX = 48;
const BUSINESS_SPEAKERS = ["agent", "operator"];
const TIMING_FIELDS = ["gap_ms", "recognition_ms", "model_ms", "voice_ms"];

function getSpeakerLabel(speaker) {
  if (BUSINESS_SPEAKERS.includes(speaker)) return translate(`transcript.${speaker}`);
  const number = speaker.match(/\d+$/);
  return number ? translate("transcript.speaker", { number: number[0] }) : translate("transcript.you");
}

class Bubble {
  constructor(speaker) {
    this.speakerLabel = h("span");
    this.tag = h("span.tag");
    this.text = h("p.text", { dir: "auto" });
    const side = BUSINESS_SPEAKERS.includes(speaker) ? "agent" : "caller";
    this.node = h(`li.turn.${side}`, h("p.who", this.speakerLabel, this.tag), this.text);
    this.showSpeaker(speaker);
  }

  /** Diarization may correct a caller's label until the turn is final. */
  showSpeaker(speaker) {
    this.speakerLabel.textContent = getSpeakerLabel(speaker);
    this.node.classList.toggle("guest", /\d$/.test(speaker));
    this.node.classList.toggle("operator", speaker === "operator");
  }

  /** `state` is interim, typing, waiting, speaking, predicted, cut or final. */
  showState(state, tag, ...content) {
    this.node.dataset.state = state;
    this.tag.textContent = tag;
    this.text.replaceChildren(...content);
    return this;
  }

  showFinal({ text, cut, sources, timings, card }) {
    if (cut) this.showState("cut", translate("transcript.interrupted"), `${text.replace(/[\s,、—]+$/, "")}—`);
    else this.showState("final", "", text);
    if (card) this.node.append(renderCard(card));
    if (sources?.length) this.node.append(renderSources(sources));
    const timingNames = TIMING_FIELDS.filter((name) => typeof timings?.[name] === "number");
    const timingText = timingNames
      .map((name) => translate(`timings.${name}`, { duration: Math.round(timings[name]) }))
      .join(" · ");
    if (timingText) this.node.append(h("p.timings", timingText));
    return this;
  }
}

function renderSources(sources) {
  const names = [...new Set(sources.map(({ source }) => source))].join(", ");
  const quotes = sources.map(({ source, title, text }) =>
    h("blockquote", h("cite", title && title !== source ? `${source} › ${title}` : source), text),
  );
  return h("details.sources", h("summary", `${translate("transcript.sources")}: ${names}`), ...quotes);
}

export class Transcript {
  #list = $("transcript");
  #scrollContainer = $("scroll");
  #isAutoScrolling = true;
  #bubblesById = new Map();
  #replyBubble = null;
  #replyText = "";
  #predictionBubble = null;

  constructor() {
    let previousScrollTop = 0;
    this.#scrollContainer.addEventListener("scroll", () => {
      const { scrollTop, scrollHeight, clientHeight } = this.#scrollContainer;
      if (scrollHeight - scrollTop - clientHeight < AUTO_SCROLL_THRESHOLD_PX) this.#setAutoScroll(true);
      else if (scrollTop < previousScrollTop) this.#setAutoScroll(false);
      previousScrollTop = scrollTop;
    });
    $("latest").onclick = () => this.#scrollToEnd(true);
    const resizeObserver = new ResizeObserver(() => this.#scrollToEnd());
    for (const node of [this.#list, this.#scrollContainer]) resizeObserver.observe(node);
  }

  get hasCallerTurn() {
    return Boolean(this.#list.querySelector(".caller:not([data-state=predicted])"));
  }

  reset(history = []) {
    this.closePendingTurns();
    const visibleTurns = history.filter(({ text, card }) => text || card); // a turn may hold only tool calls
    const bubbles = visibleTurns.map((turn) => new Bubble(turn.speaker).showFinal(turn));
    this.#list.replaceChildren(...bubbles.map((bubble) => bubble.node));
    this.#scrollToEnd(true);
  }

  /** Close the unfinished turns. A partial reply is marked as interrupted, and an empty one is removed. */
  closePendingTurns() {
    this.removePrediction();
    if (this.#replyText) this.#replyBubble.showFinal({ text: this.#replyText, cut: true });
    else this.#replyBubble?.node.remove();
    this.#bubblesById.clear();
    this.#replyBubble = null;
    this.#replyText = "";
  }

  addTypedMessage(text) {
    this.#appendBubble("caller").showFinal({ text });
    this.#scrollToEnd(true);
  }

  /** Apply a `transcript` message. An empty `text` removes the turn. */
  updateTranscript({ id, speaker, text, final, cut }) {
    if (!text) {
      this.#bubblesById.get(id)?.node.remove();
      this.#bubblesById.delete(id);
      return this.removePrediction();
    }
    if (!this.#bubblesById.has(id)) this.#bubblesById.set(id, this.#appendBubble(speaker));
    const bubble = this.#bubblesById.get(id);
    bubble.showSpeaker(speaker);
    if (final) bubble.showFinal({ text, cut });
    else bubble.showState("interim", "", text);
  }

  showTypingIndicator() {
    if (this.#replyBubble) return;
    const dots = h("span.dots", { role: "img", "aria-label": translate("transcript.typing") }, h("i"), h("i"), h("i"));
    this.#replyBubble = this.#appendBubble("agent").showState("typing", "", dots);
  }

  hideTypingIndicator() {
    if (!this.#replyText) this.closePendingTurns();
  }

  /** Apply a `reply` message. During playback, the current word is highlighted. */
  updateReply(message) {
    const { text, upcoming } = message;
    this.removePrediction();
    const bubble = (this.#replyBubble ??= this.#appendBubble("agent"));
    bubble.showSpeaker(message.speaker ?? "agent");
    if (message.final) {
      if (text || message.card) bubble.showFinal({ ...message, cut: message.interrupted });
      else bubble.node.remove();
      this.#replyBubble = null;
    } else if (message.waiting) {
      bubble.showState("waiting", "", text);
    } else if (upcoming === undefined) {
      bubble.showState("interim", "", text);
    } else {
      // Japanese has no spaces to delimit the current word, so the text added since the previous message is highlighted.
      const previousLength = text.length > this.#replyText.length ? this.#replyText.length : 0;
      const wordStart = Math.max(previousLength, text.lastIndexOf(" ") + 1);
      const upcomingText = h("span.upcoming", /^[\s\u3000-\uffef]/.test(upcoming) ? "" : " ", upcoming);
      bubble.showState(
        "speaking",
        translate("voice.speaking"),
        text.slice(0, wordStart),
        h("mark", text.slice(wordStart)),
        upcomingText,
      );
    }
    this.#replyText = message.final || message.waiting ? "" : text;
  }

  /** Apply a `prediction` message, unless a reply is in progress. */
  showPrediction({ p_change: probability, speaker, text }) {
    if (this.#replyBubble) return;
    this.removePrediction();
    const percent = `${Math.round(100 * probability)}%`;
    const tag = `${translate("transcript.predicting")} · ${translate("transcript.probability", { percent })}`;
    this.#predictionBubble = new Bubble(speaker || (probability > 0.5 ? "agent" : "caller")).showState(
      "predicted",
      tag,
      `${text ?? ""}…`,
    );
    this.#predictionBubble.node.ariaHidden = "true";
    this.#list.append(this.#predictionBubble.node);
  }

  removePrediction() {
    this.#predictionBubble?.node.remove();
    this.#predictionBubble = null;
  }

  #appendBubble(speaker) {
    const bubble = new Bubble(speaker);
    this.#list.insertBefore(bubble.node, this.#predictionBubble?.node ?? null);
    return bubble;
  }

  #setAutoScroll(isAutoScrolling) {
    this.#isAutoScrolling = isAutoScrolling;
    $("latest").hidden = isAutoScrolling || !this.#list.children.length;
  }

  #scrollToEnd(force = false) {
    if (force) this.#setAutoScroll(true);
    if (this.#isAutoScrolling && this.#list.children.length) this.#scrollContainer.scrollTop = this.#scrollContainer.scrollHeight;
  }
}
