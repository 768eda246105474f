// Entry point of the replay view: loads the embedded data and connects the components.

import { $, h } from "../dom.js";
import { dropZone } from "./drop.js";
import { showFigures } from "./figures.js";
import { describeDecision } from "./legend.js";
import { Decisions, Transcript } from "./lists.js";
import { Player } from "./player.js";
import { formatTime } from "./time.js";
import { Timeline, drawOverview } from "./timeline.js";

const MAX_LINE_WORDS = 60;
const ZOOM_STEP = 1.5;

const study = JSON.parse($("data").textContent);
const player = new Player(requestRedraw);
const timeline = new Timeline($("timeline"), player);
const transcript = new Transcript($("transcript"), (time) => player.seek(time));
const decisionList = new Decisions($("decisions"), (time) => player.seek(time));
const state = { conversation: null, policy: null, decisions: [], scope: "This file", isRedrawPending: false };

function unpackConversation(packed) {
  const words = packed.words.map(([speaker, start, end, text], index) => ({ speaker, start, end, text, index }));
  const runs = packed.runs.map(([start, end, backchannel, indexes]) => {
    return { start, end, backchannel, speaker: words[indexes[0]].speaker, words: indexes.map((index) => words[index]) };
  });
  const lines = runs.flatMap((run) =>
    Array.from({ length: Math.ceil(run.words.length / MAX_LINE_WORDS) }, (_, part) => {
      const lineWords = run.words.slice(part * MAX_LINE_WORDS, (part + 1) * MAX_LINE_WORDS);
      return { ...run, words: lineWords, start: lineWords[0].start };
    }),
  );
  lines.sort((left, right) => left.start - right.start);
  const longestRunS = runs.reduce((longest, run) => Math.max(longest, run.end - run.start), 0);
  return { ...packed, words, runs, lines, longestRunS };
}

/** Fills `fieldset` with a radio button for each of `names`, and calls `onSelect` with the initial and each new selection. */
function renderRadioGroup(fieldset, names, selected, onSelect) {
  const labels = names.map((name) => {
    const radio = { type: "radio", name: fieldset.id, checked: name === selected, onchange: () => onSelect(name) };
    return h("label.choice", h("input", radio), name);
  });
  fieldset.replaceChildren(fieldset.firstElementChild, ...labels);
  fieldset.hidden = names.length < 2;
  onSelect(selected);
}

function showConversation(index) {
  const conversation = (state.conversation = unpackConversation(study.conversations[index]));
  const file = study.files[conversation.file];
  $("name").textContent = conversation.name;
  document.title = `${conversation.name} · Replay`;
  $("facts").textContent = file.details;
  showList($("notes"), file.notes);
  Object.assign($("position"), { min: conversation.start, max: conversation.end });
  transcript.show(conversation);
  const policies = Object.keys(conversation.policies);
  renderRadioGroup($("policies"), policies, policies.includes(state.policy) ? state.policy : policies[0], showPolicy);
  renderRadioGroup($("scope"), study.files.length > 1 ? ["This file", "All files"] : ["This file"], state.scope, (scope) => {
    state.scope = scope;
    showFigures(scope === "This file" ? file.summary : study.pooled);
  });
  player.load(conversation.start, conversation.end, conversation.audio && decodeAudioBlob(conversation.audio));
}

function decodeAudioBlob(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Blob([bytes], { type: "audio/mpeg" });
}

function showPolicy(policy) {
  const { probabilities, decisions } = state.conversation.policies[policy];
  Object.assign(state, { policy, decisions: decisions.map(describeDecision) });
  timeline.show(state.conversation, probabilities, state.decisions);
  const [filter, before] = [$("filter"), $("filter").value];
  const kinds = ["All", "Mistakes", ...new Set(state.decisions.map((decision) => decision.kind).sort())];
  filter.replaceChildren(...kinds.map((kind) => new Option(`${kind} (${getDecisionsOfKind(kind).length})`, kind, false, kind === before)));
  filterDecisions();
  handleResize();
}

function getDecisionsOfKind(kind) {
  return state.decisions.filter((item) => kind === "All" || (kind === "Mistakes" ? item.tone === "bad" : item.kind === kind));
}

function filterDecisions() {
  decisionList.show(getDecisionsOfKind($("filter").value));
  requestRedraw();
}

function seekToDecision(direction) {
  const decision = decisionList.findAdjacent(player.time, direction);
  if (!decision) return;
  player.seek(decision.at);
  $("announcer").textContent = `${formatTime(decision.at)}. ${decision.title}. ${decision.text}. ${decision.explanation}`;
}

function showList(list, lines) {
  list.replaceChildren(...lines.map((line) => h("li", line)));
  list.hidden = !lines.length;
}

function handleResize() {
  drawOverview($("overview"), state.conversation, state.decisions);
  transcript.clearCurrent();
  decisionList.clearCurrent();
  requestRedraw();
}

/** Schedules a redraw, at most one per animation frame. */
function requestRedraw() {
  if (state.isRedrawPending) return;
  state.isRedrawPending = true;
  requestAnimationFrame(() => {
    state.isRedrawPending = false;
    timeline.draw();
    transcript.syncToTime(player.time);
    decisionList.syncToTime(player.time);
    Object.assign($("position"), { value: player.time, ariaValueText: formatTime(player.time) });
    $("time").textContent = `${formatTime(player.time, 1)} / ${formatTime(state.conversation.end)}`;
    const action = player.playing ? "Pause" : "Play";
    if ($("play").textContent !== action) $("play").textContent = action;
    $("add-audio").hidden = player.hasAudio;
  });
}

function handleKeydown(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  // A text field uses every key. Other controls use only some, and leave the rest to the shortcuts.
  const isHandledByControl =
    event.target.closest("input:not([type=range], [type=radio], [type=file])") ||
    (event.key.startsWith("Arrow") && event.target.closest("select, [type=radio], .scrolls")) ||
    (event.key === " " && event.target.closest("select, input:not([type=range]), .scrolls, button, a"));
  const action = {
    " ": () => player.toggle(),
    ArrowLeft: () => player.seek(player.time - (event.shiftKey ? 30 : 2)),
    ArrowRight: () => player.seek(player.time + (event.shiftKey ? 30 : 2)),
    j: () => seekToDecision(1),
    k: () => seekToDecision(-1),
    "+": () => timeline.zoom(1 / ZOOM_STEP),
    "=": () => timeline.zoom(1 / ZOOM_STEP),
    "-": () => timeline.zoom(ZOOM_STEP),
  }[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  if (isHandledByControl || !action) return;
  event.preventDefault();
  action();
}

function showStudy() {
  $("study").hidden = false;
  const picker = $("conversation");
  picker.append(...study.conversations.map((conversation) => new Option(conversation.name)));
  picker.hidden = study.conversations.length < 2;
  $("name").classList.toggle("visually-hidden", !picker.hidden);
  picker.onchange = () => showConversation(picker.selectedIndex);
  $("play").onclick = () => player.toggle();
  $("position").oninput = ({ target }) => player.seek(target.valueAsNumber);
  $("speed").onchange = ({ target }) => (player.speed = Number(target.value));
  $("zoom-in").onclick = () => timeline.zoom(1 / ZOOM_STEP);
  $("zoom-out").onclick = () => timeline.zoom(ZOOM_STEP);
  $("add-audio").onclick = () => $("audio-file").click();
  $("audio-file").onchange = ({ target }) => player.setAudio(target.files[0]);
  $("filter").onchange = filterDecisions;
  $("previous").onclick = () => seekToDecision(-1);
  $("next").onclick = () => seekToDecision(1);
  addEventListener("keydown", handleKeydown);
  addEventListener("resize", handleResize);
  matchMedia("(prefers-color-scheme: dark)").onchange = handleResize;
  showConversation(0);
}

/** Handles dropped files. A served page replays them; a saved page has no server, and accepts only audio. */
function handleFileDrops() {
  const zone = study.api === null ? null : dropZone(`${study.api}replay`);
  if (zone) {
    $("drop").append(zone.form);
    Object.assign($("admin"), { href: `${study.api}../admin`, hidden: false });
  }
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    if (event.defaultPrevented) return; // The drop zone has already handled it.
    event.preventDefault();
    const files = [...event.dataTransfer.files];
    if (zone) zone.submitFiles(files);
    else if (/^(audio|video)/.test(files[0]?.type)) player.setAudio(files[0]);
    else showList($("failures"), ["A saved view takes only audio. To replay another file, run crosstalk replay, or drop it on the admin page."]);
  });
}

showList($("failures"), study.failures);
if (study.conversations.length) showStudy();
handleFileDrops();
