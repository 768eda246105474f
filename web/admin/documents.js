// The Documents view: upload, read, edit and delete documents, and test a question against them.

import { h, setChildren } from "../dom.js";
import { createFilePicker } from "../picker.js";
import { buildApiPath, getJson, getVersioned, refreshShopStatus, requestJson, shopStatus } from "./api.js";
import {
  createBadge,
  createCancelButton,
  createEmptyState,
  createErrorNotice,
  createHeading,
  createTable,
  openDialog,
  showConfirmDialog,
  showToast,
  wrapHandler,
} from "./components.js";
import { saveIfUnchanged } from "./conflict.js";
import { capitalize, formatDateTime, formatFileSize } from "./format.js";
import { renderPassage } from "./session.js";

const ACCEPTED_EXTENSIONS = ".txt,.text,.md,.markdown,.pdf,.docx,.xlsx,.rtf,.html,.htm,.csv,.tsv";
const ACRONYMS = ["pdf", "rtf", "html", "csv"];
const MAX_DISPLAY_CHARACTERS = 300_000; // a browser takes seconds to lay out much longer text

export async function renderDocuments() {
  const documentTable = h("div.card.results");
  const progress = h("div.stack", { role: "status" });
  let names;

  async function loadDocuments() {
    const { items } = await getJson("api/documents");
    names = items.map(({ name }) => name);
    setChildren(
      documentTable,
      items.length
        ? createTable(
            ["Name", "Type", "Size", "Modified", ""],
            items.map((item) => createDocumentRow(item, onChange)),
          )
        : createEmptyState(
            "No documents yet",
            "Upload your catalogue and policies. The agent answers from them, and from nothing else.",
          ),
    );
  }
  const onChange = () => Promise.all([loadDocuments(), refreshShopStatus()]);

  async function uploadDocuments(files) {
    const notices = files.map((file) => h("p.notice", `${file.name}: reading…`));
    setChildren(progress, notices);
    for (const [i, file] of files.entries()) {
      try {
        const { name } = await uploadDocument(file);
        notices[i].replaceWith(h("p.notice.good", `${name}: ${names.includes(name) ? "replaced" : "added"}.`));
        await onChange();
      } catch ({ message }) {
        notices[i].replaceWith(createErrorNotice(message.includes(file.name) ? message : `${file.name}: ${message}`));
      }
    }
  }

  await loadDocuments();
  const hint = `Text, Markdown, PDF, Word, Excel, RTF, HTML or CSV, up to ${shopStatus.largest_file_mb} MB each. The same name again replaces a document.`;
  return [
    createHeading("Documents", "What the agent knows about your shop."),
    createFilePicker(
      { label: "Drop files here, or choose them", hint, accept: ACCEPTED_EXTENSIONS, multiple: true },
      uploadDocuments,
    ),
    progress,
    documentTable,
    createQuestionTester(),
  ];
}

function uploadDocument(file, headers) {
  if (file.size > shopStatus.largest_file_mb * 2 ** 20) throw new Error(`It is larger than ${shopStatus.largest_file_mb} MB.`);
  const form = new FormData();
  form.append("file", file);
  return requestJson("POST", "api/documents", form, headers);
}

function createDocumentRow(item, onChange) {
  const confirmDelete = () =>
    showConfirmDialog(`Delete ${item.name}?`, "The agent stops answering from it at once.", "Delete", async () => {
      await requestJson("DELETE", buildApiPath("documents", item.name));
      await onChange();
    });
  return [
    h(
      "span.row",
      h("button.link", { onclick: wrapHandler(() => openDocumentDialog(item, onChange)) }, item.name),
      item.sample && createBadge("Sample"),
    ),
    ACRONYMS.includes(item.kind) ? item.kind.toUpperCase() : capitalize(item.kind),
    formatFileSize(item.size),
    formatDateTime(item.modified),
    h("button.quiet", { onclick: confirmDelete, "aria-label": `Delete ${item.name}` }, "Delete"),
  ];
}

/** Show a document's text. Plain text is editable, so that the owner can correct a saved answer. */
async function openDocumentDialog({ name, kind }, onChange) {
  const url = buildApiPath("documents", name);
  const {
    value: { text },
    etag,
  } = await getVersioned(url);
  const isComplete = text.length <= MAX_DISPLAY_CHARACTERS;
  const describe = (current) =>
    h("details", h("summary", "The text that is stored now"), h("p.verbatim", current.text.slice(0, MAX_DISPLAY_CHARACTERS)));
  const onsubmit = wrapHandler((form) => {
    async function saveDocument(headers) {
      await uploadDocument(new File(["\ufeff", form.text.value], name), headers);
      dialog.close();
      showToast(`${name} is saved.`);
      await onChange();
    }
    return saveIfUnchanged({ form, url, etag, save: saveDocument, describe });
  });
  const dialog = openDialog(
    name,
    kind === "text" && isComplete
      ? h(
          "form.stack",
          { onsubmit },
          h("textarea.document", { name: "text", "aria-label": "Text", required: true }, text),
          h("div.row.end", createCancelButton(), h("button.primary", "Save")),
        )
      : h(
          "div.stack",
          h("p.muted", isComplete ? "The text as the agent reads it." : "The beginning of the text. The agent reads all of it."),
          h("div.document.verbatim", { tabindex: 0 }, text.slice(0, MAX_DISPLAY_CHARACTERS)),
        ),
    { wide: true },
  );
}

function createQuestionTester() {
  const result = h("div.stack", { role: "status" });
  const onsubmit = wrapHandler(async (form) => {
    const { reply, found, passages, sources } = await requestJson("POST", "api/try", { question: form.question.value });
    setChildren(
      result,
      h("p", found ? createBadge("Answered from your documents", "good") : createBadge("No answer from your documents", "warn")),
      h("p.said.verbatim", reply),
      sources.slice(0, 1).map(renderPassage),
      passages.length > 0 && h("details", h("summary", "The closest passages"), passages.map(renderPassage)),
    );
  });
  return h(
    "section.card.padded.stack",
    h("h2", "Try a question"),
    h(
      "form.filters",
      { onsubmit },
      h("input", {
        type: "search",
        name: "question",
        required: true,
        maxlength: 1000,
        "aria-label": "Question",
        placeholder: "Ask as a customer would. Nothing is stored.",
      }),
      h("button.primary", "Ask"),
    ),
    result,
  );
}
