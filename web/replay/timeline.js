// Draws speaker lanes, speaker-change probabilities and decisions on a canvas, for the visible time range only.

import { getHueVariable } from "./legend.js";
import { formatTime, countAtOrBefore } from "./time.js";

const RULER_HEIGHT = 22;
const CHART_HEIGHT = 96;
const MARKER_HEIGHT = 34;
const TICKS_S = [0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 21600];
const TONE_COLORS = { good: "--good", bad: "--danger", plain: "--muted" };
const PLAYHEAD_FRACTION = 0.4;
const MAX_VISIBLE_S = 600; // The overview displays longer ranges.

function prepareCanvas(canvas, height) {
  const [ratio, width] = [devicePixelRatio, canvas.clientWidth];
  if (canvas.width !== Math.round(width * ratio) || canvas.height !== Math.round(height * ratio)) {
    Object.assign(canvas, { width: Math.round(width * ratio), height: Math.round(height * ratio) });
    canvas.style.height = `${height}px`;
  }
  const context = canvas.getContext("2d");
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, width, height);
  const [style, colors] = [getComputedStyle(canvas), {}];
  const setColor = (name, alpha = 1) => {
    context.fillStyle = context.strokeStyle = colors[name] ??= style.getPropertyValue(name);
    context.globalAlpha = alpha;
  };
  Object.assign(context, { font: `12px ${style.fontFamily}`, textBaseline: "middle", textAlign: "left" });
  return { context, setColor, width };
}

function truncateText(context, text, width) {
  if (context.measureText(text).width <= width) return text;
  let prefix = text.slice(0, 30);
  while (prefix.length > 1 && context.measureText(`${prefix}…`).width > width) prefix = prefix.slice(0, -1);
  return `${prefix}…`;
}

export function drawOverview(canvas, conversation, decisions) {
  const { context, setColor, width } = prepareCanvas(canvas, 40);
  const toX = (time) => ((time - conversation.start) / (conversation.end - conversation.start)) * width;
  const laneHeight = 28 / conversation.speakers.length;
  for (const run of conversation.runs) {
    setColor(getHueVariable(run.speaker), 0.75);
    context.fillRect(toX(run.start), 9 + run.speaker * laneHeight, Math.max(0.4, toX(run.end) - toX(run.start)), Math.max(1, laneHeight - 1));
  }
  setColor("--danger");
  for (const decision of decisions) if (decision.tone === "bad") context.fillRect(toX(decision.at) - 0.5, 2, 1.5, 5);
}

export class Timeline {
  #visibleS = 0;
  #frame = null;

  constructor(canvas, player) {
    Object.assign(this, { canvas, player });
    let drag = null;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      drag = { x: event.clientX, time: player.time, moved: false };
    };
    canvas.onpointermove = (event) => {
      const hoveredDecision = this.#findDecisionAt(event);
      canvas.title = hoveredDecision ? `${hoveredDecision.title}: ${hoveredDecision.explanation}` : "";
      canvas.style.cursor = hoveredDecision ? "pointer" : "";
      if (!drag) return;
      drag.moved ||= Math.abs(event.clientX - drag.x) > 4;
      if (drag.moved) player.seek(drag.time - (event.clientX - drag.x) / this.#frame.scale);
    };
    canvas.onpointerup = (event) => {
      const { from, gutter, scale } = this.#frame;
      if (drag && !drag.moved) player.seek(this.#findDecisionAt(event)?.at ?? from + (event.offsetX - gutter) / scale);
      drag = null;
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
  }

  show(conversation, probabilities, decisions) {
    Object.assign(this, { conversation, probabilities, decisions });
    this.#visibleS ||= Math.max(5, this.canvas.clientWidth / 85);
  }

  zoom(factor) {
    this.#visibleS = Math.min(Math.max(this.#visibleS * factor, 2), MAX_VISIBLE_S);
    this.player.onChange();
  }

  #handleWheel(event) {
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(event.deltaY / 300));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.player.seek(this.player.time + event.deltaX / this.#frame.scale);
    else return;
    event.preventDefault();
  }

  #findDecisionAt({ offsetX, offsetY }) {
    if (!this.#frame || offsetY < RULER_HEIGHT + CHART_HEIGHT || offsetY > RULER_HEIGHT + CHART_HEIGHT + MARKER_HEIGHT) return undefined;
    return this.#frame.decisions.find((decision) => Math.abs(this.#frame.toX(decision.at) - offsetX) < 8);
  }

  draw() {
    const { conversation } = this;
    const laneHeight = Math.max(18, Math.min(38, Math.floor(280 / conversation.speakers.length)));
    const height = RULER_HEIGHT + CHART_HEIGHT + MARKER_HEIGHT + laneHeight * conversation.speakers.length;
    const surface = prepareCanvas(this.canvas, height);
    const gutter = surface.width < 600 ? 64 : 104;
    const scale = (surface.width - gutter) / this.#visibleS;
    const earliest = Math.max(conversation.start, Math.min(this.player.time - this.#visibleS * PLAYHEAD_FRACTION, conversation.end - this.#visibleS));
    const [from, to] = [earliest, earliest + this.#visibleS];
    const sliceVisible = (items, key, before, after) => items.slice(countAtOrBefore(items, key, from - before), countAtOrBefore(items, key, to + after));
    const frame = (this.#frame = {
      ...surface, from, to, gutter, scale, laneHeight, height,
      toX: (time) => gutter + (time - from) * scale,
      words: sliceVisible(conversation.words, "start", 10, 0),
      runs: sliceVisible(conversation.runs, "start", conversation.longestRunS + 1, 0).filter((run) => run.end >= from),
      decisions: sliceVisible(this.decisions, "at", 1, 10),
    });
    const { context, setColor } = frame;
    this.#drawLabels(frame);
    context.save();
    context.beginPath();
    context.rect(gutter, 0, frame.width, height);
    context.clip();
    this.#drawRuler(frame);
    this.#drawProbabilities(frame);
    this.#drawLanes(frame);
    this.#drawDecisions(frame);
    setColor("--text");
    context.fillRect(frame.toX(this.player.time) - 0.75, RULER_HEIGHT - 4, 1.5, height);
    context.restore();
  }

  #drawLabels({ context, setColor, gutter, laneHeight, width }) {
    setColor("--border");
    for (const y of [RULER_HEIGHT + 6, RULER_HEIGHT + CHART_HEIGHT / 2 + 3, RULER_HEIGHT + CHART_HEIGHT, RULER_HEIGHT + CHART_HEIGHT + MARKER_HEIGHT]) context.fillRect(gutter, y, width, 1);
    setColor("--muted");
    context.fillText("Chance of", 0, RULER_HEIGHT + CHART_HEIGHT / 2 - 4);
    context.fillText("a change", 0, RULER_HEIGHT + CHART_HEIGHT / 2 + 11);
    context.fillText("Decisions", 0, RULER_HEIGHT + CHART_HEIGHT + MARKER_HEIGHT / 2);
    context.fillText("1", gutter - 12, RULER_HEIGHT + 8);
    context.fillText("0", gutter - 12, RULER_HEIGHT + CHART_HEIGHT - 3);
    this.conversation.speakers.forEach((name, index) => {
      setColor(getHueVariable(index));
      context.fillText(truncateText(context, name, gutter - 8), 0, RULER_HEIGHT + CHART_HEIGHT + MARKER_HEIGHT + (index + 0.5) * laneHeight);
    });
  }

  #drawRuler({ context, setColor, toX, from, to, scale, height }) {
    const step = TICKS_S.find((seconds) => seconds * scale >= 72) ?? TICKS_S.at(-1);
    for (let time = Math.floor(from / step) * step; time <= to; time += step) {
      setColor("--border", 0.6);
      context.fillRect(toX(time), 4, 1, height);
      setColor("--muted");
      context.fillText(formatTime(time, step < 1 ? 1 : 0), toX(time) + 5, 11);
    }
  }

  #drawProbabilities({ context, setColor, toX, words, runs, scale, gutter }) {
    const toY = (probability) => RULER_HEIGHT + CHART_HEIGHT - probability * (CHART_HEIGHT - 6);
    if (!this.probabilities) {
      setColor("--muted");
      return context.fillText("Nothing is predicted here.", gutter + 12, RULER_HEIGHT + CHART_HEIGHT / 4 + 4);
    }
    const drawDot = (word, radius) => {
      if (this.probabilities[word.index] === null) return;
      context.beginPath();
      context.arc(toX(word.end), toY(this.probabilities[word.index]), radius, 0, 7);
      context.fill();
    };
    const [first, last] = [words[0]?.index, words.at(-1)?.index];
    for (const run of runs) {
      const predictedWords = run.words.filter((word) => word.index >= first && word.index <= last + 4 && this.probabilities[word.index] !== null);
      if (!predictedWords.length) continue;
      context.beginPath();
      for (const word of predictedWords) context.lineTo(toX(word.end), toY(this.probabilities[word.index]));
      setColor(getHueVariable(run.speaker));
      context.lineWidth = 1.5;
      context.stroke();
      context.lineTo(toX(predictedWords.at(-1).end), toY(0));
      context.lineTo(toX(predictedWords[0].end), toY(0));
      setColor(getHueVariable(run.speaker), 0.12);
      context.fill();
      setColor(getHueVariable(run.speaker));
      if (scale > 25) for (const word of predictedWords) drawDot(word, 1.8);
      drawDot(run.words.at(-1), scale > 8 ? 3.8 : 1.5);
    }
  }

  #drawLanes({ context, setColor, toX, words, runs, scale, laneHeight }) {
    const getLaneTop = (speaker) => RULER_HEIGHT + CHART_HEIGHT + MARKER_HEIGHT + speaker * laneHeight + 4;
    for (const run of runs) {
      setColor(getHueVariable(run.speaker), (scale > 25 ? 0.22 : 0.7) * (run.backchannel ? 0.5 : 1));
      context.beginPath();
      context.roundRect(toX(run.start), getLaneTop(run.speaker), Math.max(1, (run.end - run.start) * scale), laneHeight - 7, 5);
      context.fill();
    }
    if (scale <= 25) return;
    context.textAlign = "center";
    for (const word of words) {
      const width = (word.end - word.start) * scale;
      const isActive = word.start <= this.player.time && this.player.time < word.end;
      setColor(getHueVariable(word.speaker), 0.3);
      if (isActive) context.fillRect(toX(word.start), getLaneTop(word.speaker), width, laneHeight - 7);
      setColor("--text");
      if (context.measureText(word.text).width * 0.6 > width) continue;
      context.fillText(word.text, toX(word.start) + width / 2, getLaneTop(word.speaker) + (laneHeight - 7) / 2 + 1, Math.max(width - 2, 1));
    }
  }

  #drawDecisions({ context, setColor, toX, decisions, height }) {
    const middle = RULER_HEIGHT + CHART_HEIGHT + MARKER_HEIGHT / 2 + 1;
    context.textAlign = "center";
    context.font = context.font.replace("12px", "bold 14px");
    for (const decision of decisions) {
      setColor(TONE_COLORS[decision.tone], 0.5);
      context.fillRect(toX(decision.since), middle - 1, Math.max(0, toX(decision.at) - toX(decision.since) - 6), 2);
      if (decision.action === "speak" || decision.tone === "bad") context.fillRect(toX(decision.at) - 0.5, middle + 9, 1, height);
      setColor(TONE_COLORS[decision.tone]);
      context.fillText(decision.glyph, toX(decision.at), middle);
    }
  }
}
