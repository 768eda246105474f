// The Operators view: the sign-in links of the staff who take over calls and chats.

import { h, setChildren } from "../dom.js";
import { buildApiPath, getJson, requestJson } from "./api.js";
import {
  createEmptyState,
  createField,
  createHeading,
  createTable,
  openDialog,
  showConfirmDialog,
  showToast,
  wrapHandler,
} from "./components.js";
import { formatDateTime } from "./format.js";

export async function renderOperators() {
  const results = h("div.card.results");

  async function loadOperators() {
    const { items } = await getJson("api/operators");
    const rows = items.map((operator) => [
      operator.name,
      formatDateTime(operator.created),
      h("button.quiet", { "aria-label": `Revoke ${operator.name}`, onclick: () => confirmRevocation(operator) }, "Revoke"),
    ]);
    const emptyState = createEmptyState("No operators yet", "Give each member of staff their own link.");
    setChildren(results, rows.length ? createTable(["Name", "Added", ""], rows) : emptyState);
  }

  const confirmRevocation = ({ id, name }) =>
    showConfirmDialog(`Revoke the link of ${name}?`, "They are signed out, and their sessions return to the agent.", "Revoke", async () => {
      await requestJson("DELETE", buildApiPath("operators", id));
      showToast("The link is revoked.");
      await loadOperators();
    });

  const onsubmit = wrapHandler(async (form) => {
    const { name, link } = await requestJson("POST", "api/operators", { name: form.elements.name.value });
    form.reset();
    await loadOperators();
    const input = h("input", { readonly: true, value: link, onfocus: () => input.select() });
    openDialog(`The link of ${name}`, createField("Sign-in link", input, "Copy it now. It is not shown again."));
    input.focus();
  });

  await loadOperators();
  return [
    createHeading("Operators", "An operator’s link opens the live sessions and the inbox, and nothing else."),
    h(
      "form.card.padded.stack.narrow",
      { onsubmit },
      createField("Name", h("input", { name: "name", required: true, maxlength: 60, autocomplete: "off" })),
      h("p", h("button.primary", "Create a link")),
    ),
    results,
  ];
}
