// The Inbox and Unanswered views.

import { h } from "../dom.js";
import { buildApiPath, identity, refreshShopStatus, requestJson } from "./api.js";
import { createEmptyState, createField, createHeading, showToast, wrapHandler } from "./components.js";
import { showConflict } from "./conflict.js";
import { formatDateTime } from "./format.js";
import { createPagedList } from "./paged-list.js";

export const renderInbox = (query, tab) =>
  renderNotesView(query, tab, {
    route: "inbox",
    kind: "message",
    title: "Inbox",
    description: "Messages that customers left when they wanted a person.",
    emptyTexts: ["No messages are waiting", "When a customer asks for a person, the agent takes a message and it lands here."],
    renderBody: (note, createToggleButton) => [...renderNoteText(note), h("p", createToggleButton("Mark as done"))],
  });

export const renderUnanswered = (query, tab) =>
  renderNotesView(query, tab, {
    route: "unanswered",
    kind: "unanswered",
    title: "Unanswered questions",
    description: "Your documents had no answer to these. Write one, and the agent uses it from now on.",
    emptyTexts: ["No questions are waiting", "When the agent cannot find an answer in your documents, the question lands here."],
    renderBody: createAnswerForm,
  });

/** Return the note's text and, if it has a contact, a link that dials or writes to it. */
function renderNoteText({ text, contact }) {
  const body = h("p.verbatim", text);
  if (!contact) return [body];
  const href = contact.includes("@")
    ? `mailto:${contact.split("@").map(encodeURIComponent).join("@")}`
    : `tel:${contact.replace(/[^\d+]/g, "")}`;
  return [body, h("p.contact", "Contact: ", h("a", { href }, contact))];
}

async function renderNotesView(query, tab, { route, kind, title, description, emptyTexts, renderBody }) {
  const done = tab === "done";
  const list = createPagedList({
    url: "api/notes",
    query,
    fixedQuery: { kind, done },
    renderItems: (notes) => h("ul.notes", notes.map(renderNote)),
    renderEmpty: () =>
      done ? createEmptyState("Nothing here yet", "What you have dealt with is kept here.") : createEmptyState(...emptyTexts),
  });

  function renderNote(note) {
    const onChange = () => Promise.all([list.loadPage(), refreshShopStatus()]);
    const onclick = wrapHandler(() => requestJson("PATCH", buildApiPath("notes", note.id), { done: !done }).then(onChange));
    const createToggleButton = (label) => h("button", { type: "button", onclick }, label);
    return h(
      "li.stack",
      h(
        "p.about",
        formatDateTime(note.at),
        identity.is_admin && h("a", { href: `#/sessions/${encodeURIComponent(note.session)}` }, "Read the session"),
      ),
      done
        ? [...renderNoteText(note), h("p", createToggleButton("Move back to waiting"))]
        : renderBody(note, createToggleButton, onChange),
    );
  }

  await list.loadPage();
  const createTab = (href, label, isCurrent) => h("a", { href, "aria-current": isCurrent && "true" }, label);
  const tabs = h("div.tabs", createTab(`#/${route}`, "Waiting", !done), createTab(`#/${route}/done`, "Done", done));
  return [createHeading(title, description, tabs), list.element];
}

/** Unsaved form values by note ID. Saving one answer re-renders the list, which would otherwise clear the others. */
const drafts = new Map();

function createAnswerForm(note, createToggleButton, onChange) {
  const { question = note.text.slice(0, 500), answer = "" } = drafts.get(note.id) ?? {};
  const readForm = (form) => Object.fromEntries(new FormData(form));
  async function saveAnswer(form, replace) {
    const { document } = await requestJson("POST", buildApiPath("notes", note.id, "answer"), { ...readForm(form), replace });
    drafts.delete(note.id);
    showToast(`Added to the document “${document}”.`);
    await onChange();
  }
  const onsubmit = wrapHandler((form) =>
    saveAnswer(form, false).catch((error) => {
      if (error.status !== 409) throw error;
      showConflict(form, error.message, null, () => saveAnswer(form, true));
    }),
  );
  return h(
    "form.stack",
    { onsubmit, oninput: ({ currentTarget }) => drafts.set(note.id, readForm(currentTarget)) },
    createField(
      "Question",
      h("input.question", { name: "question", value: question, required: true, maxlength: 500 }),
      "Used only to recognise the same question. Other customers get your answer, never this wording.",
    ),
    createField(
      "Your answer",
      h(
        "textarea",
        { name: "answer", rows: 2, required: true, maxlength: 4000, placeholder: "A full sentence, as the agent should say it" },
        answer,
      ),
    ),
    h("div.row", h("button.primary", "Save the answer"), createToggleButton("Ignore")),
  );
}
