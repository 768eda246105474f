// The Pronunciation view: how the voice says the shop's names, with playback of entries that are not saved yet.

import { h, setChildren } from "../dom.js";
import { getJson, getVersioned, sendRequest } from "./api.js";
import { createField, createHeading, createSelect, showToast, wrapHandler } from "./components.js";
import { saveIfUnchanged } from "./conflict.js";
import { formatLanguage } from "./format.js";

const URL_PATH = "api/pronunciations";
const MAX_ENTRY_COUNT = 500;
const JAPANESE_LETTER = /[\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Han}]/u;

const formatEntry = ({ written, spoken, language }) => `${written} → ${spoken}${language && ` (${formatLanguage(language)})`}`;

/** List the entries that were added to `before`, or removed from it, to give `after`. */
function listDifferences(before, after) {
  const [oldLines, newLines] = [before, after].map((entries) => new Set(entries.map(formatEntry)));
  const createItems = (label, lines) => [...lines].map((line) => h("li", `${label}: ${line}`));
  return h("ul", createItems("Added", newLines.difference(oldLines)), createItems("Removed", oldLines.difference(newLines)));
}

export async function renderPronunciations() {
  let [{ value: saved, etag }, { languages, spoken: spokenLanguages }] = await Promise.all([getVersioned(URL_PATH), getJson("choices")]);
  const player = h("audio", { controls: true, hidden: true, "aria-label": "The last preview" });
  const rows = h("ol.pronunciations");
  const toOptions = (codes) => codes.map((code) => [code, formatLanguage(code)]);

  const getInputs = (row) => [...row.querySelectorAll("input, select")];
  const readRow = (row) => Object.fromEntries(getInputs(row).map((input) => [input.name, input.value]));
  const isBlank = (row) => !`${readRow(row).written}${readRow(row).spoken}`.trim();
  const isComplete = ({ written, spoken }) => written.trim() && spoken.trim();

  async function playPreview(request) {
    const response = await sendRequest("POST", `${URL_PATH}/preview`, request);
    URL.revokeObjectURL(player.src);
    player.src = URL.createObjectURL(await response.blob());
    player.hidden = false;
    await player.play().catch(() => {}); // if the browser blocks autoplay, the player's own button starts it
  }

  /** With an empty spoken form, this plays how the voice says the word by itself. */
  function playRow(row) {
    const entry = readRow(row);
    if (!entry.written.trim()) throw new Error("Type the written form first.");
    const language = entry.language || (JAPANESE_LETTER.test(entry.spoken) ? "ja" : "");
    return playPreview({ text: entry.written, language, items: isComplete(entry) ? [entry] : [] });
  }

  function createRow({ written = "", spoken = "", language = "" } = {}) {
    const createInput = (name, value, maxlength) =>
      h("input", { name, value, maxlength, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
    const removeRow = () => {
      row.remove();
      addButton.focus();
    };
    const row = h(
      "li",
      createField("Written", createInput("written", written, 100)),
      createField("Spoken as", createInput("spoken", spoken, 200)),
      createField("Language", createSelect({ name: "language" }, [["", "All"], ...toOptions(languages)], language)),
      h(
        "div.row",
        h("button", { type: "button", onclick: wrapHandler(() => playRow(row)) }, "Listen"),
        h("button.quiet", { type: "button", onclick: removeRow }, "Remove"),
      ),
    );
    return row;
  }

  const showEntries = (entries) => setChildren(rows, entries.length ? entries.map(createRow) : createRow());

  function addRow() {
    if (rows.children.length >= MAX_ENTRY_COUNT) throw new Error(`The list is full: it holds ${MAX_ENTRY_COUNT} entries.`);
    rows.appendChild(createRow()).querySelector("input").focus();
  }

  async function saveEntries(headers) {
    const items = [...rows.children].filter((row) => !isBlank(row)).map(readRow);
    const index = items.findIndex((entry) => !isComplete(entry));
    if (index >= 0) throw new Error(`“${items[index].written || items[index].spoken}” needs both a written and a spoken form.`);
    const response = await sendRequest("PUT", URL_PATH, { items }, headers);
    [saved, etag] = [await response.json(), response.headers.get("ETag")];
    showEntries(saved.items);
    showToast("Saved. New calls use this list.");
  }

  const describe = (current) => listDifferences(saved.items, current.items);
  const addButton = h("button", { type: "button", onclick: wrapHandler(addRow) }, "Add a word");
  const listForm = h(
    "form.card.padded.stack",
    { onsubmit: wrapHandler((form) => saveIfUnchanged({ form, url: URL_PATH, etag, save: saveEntries, describe })) },
    h("p.muted", "Spell each word as it should sound, such as “Nguyen” as “win”. For Japanese, use kana."),
    showEntries(saved.items),
    h("div.row", addButton, h("button.primary", "Save")),
  );

  const playSentence = ({ elements }) =>
    playPreview({
      text: elements.text.value,
      language: elements.language.value,
      items: [...rows.children].map(readRow).filter(isComplete),
    });
  const sentenceForm = h(
    "form.card.padded.stack",
    { onsubmit: wrapHandler(playSentence) },
    h(
      "div.pair",
      createField(
        "Try a sentence",
        h("input", { name: "text", required: true, maxlength: 300, autocomplete: "off" }),
        "It is read with the list above, saved or not.",
      ),
      createField("Voice", createSelect({ name: "language" }, [["", "Automatic"], ...toOptions(spokenLanguages)], "")),
    ),
    h("p", h("button", "Read it aloud")),
    player,
  );
  return [createHeading("Pronunciation", "How the voice says your names. Transcripts keep the written form."), h("div.stack", listForm, sentenceForm)];
}
