// The order import dialog: it previews a file, and lets the owner correct how it is read before saving.

import { h, setChildren } from "../dom.js";
import { createFilePicker } from "../picker.js";
import { SignedOutError, requestJson } from "./api.js";
import { createCancelButton, createErrorNotice, openDialog, showToast, wrapHandler } from "./components.js";
import { capitalize, formatCount, formatNumber } from "./format.js";
import { FIELD_LABELS, createColumnSection, createStatusSection } from "./order-import-mapping.js";
import { createChangeSection, createOrderSection, createProblemSection, createSkipSection } from "./order-import-preview.js";

const ACCEPTED_EXTENSIONS = ".csv,.tsv,.txt,.xlsx,.json,.jsonl";

export function openImportDialog(onChange) {
  const body = h("div.stack");
  const dialog = openDialog("Import orders", body, { wide: true });
  let file;
  let options;
  let latestRequestId = 0;

  function postFile(url) {
    const form = new FormData();
    form.append("file", file);
    form.append("options", JSON.stringify(options));
    return requestJson("POST", url, form);
  }

  function showFilePicker(errorMessage) {
    const hint = "CSV, Excel or JSON, such as your web shop’s export. You see a preview before anything is saved.";
    const onFiles = ([chosen]) => {
      [file, options] = [chosen, { skip_rows: [], skip_orders: [], skip_sheets: [] }];
      setChildren(body, h("p.notice", { role: "status" }, `Reading ${file.name}…`));
      loadPreview();
    };
    setChildren(
      body,
      createFilePicker({ label: "Drop a file here, or choose one", hint, accept: ACCEPTED_EXTENSIONS }, onFiles),
      errorMessage && createErrorNotice(errorMessage),
    );
  }

  async function loadPreview() {
    const requestId = ++latestRequestId;
    body.querySelector(".primary")?.setAttribute("disabled", "");
    try {
      const preview = await postFile("api/import/orders/preview");
      if (requestId !== latestRequestId) return;
      // From here on the options hold the whole mapping, so that the owner can also remove a remembered choice.
      Object.assign(options, preview.mapping, { forget: true });
      renderPreview(preview);
    } catch (error) {
      if (requestId === latestRequestId && !(error instanceof SignedOutError)) showFilePicker(error.message);
    }
  }

  const onsubmit = wrapHandler(async () => {
    const { added, updated } = await postFile("api/import/orders");
    dialog.close();
    showToast(`${formatCount(added, "order")} added, ${formatNumber(updated)} updated.`);
    await onChange();
  });

  function onchange({ target, currentTarget: form }) {
    const [, kind, name] = /^(\w+)-?(.*)$/s.exec(target.name);
    if (kind === "column") options.columns[name] = [...new Set(new FormData(form).getAll(target.name))].filter(Boolean);
    else if (kind === "status") options.statuses = { ...options.statuses, [name]: target.value };
    else options[kind] = target.value || null;
    loadPreview();
  }

  /** Add `value` to the list `options[name]`, or remove it if it is there. */
  function toggleSkip(name, value) {
    const values = options[name];
    options[name] = values.includes(value) ? values.filter((other) => other !== value) : [...values, value];
    loadPreview();
  }

  function renderPreview(preview) {
    const { added, updated, fault, shop_format } = preview;
    const focused = body.contains(document.activeElement) && document.activeElement;
    const isOpen = (name) => body.querySelector(`details.${name}`)?.open;
    const summary = fault
      ? createErrorNotice(describePreviewError(preview))
      : h("p.notice.good", { role: "status" }, `Ready: ${formatCount(added, "order")} to add, ${formatNumber(updated)} to update.`);
    summary.tabIndex = -1;
    setChildren(
      body,
      h(
        "form.stack",
        { onsubmit, onchange },
        h(
          "p.row",
          h("strong.verbatim", file.name),
          shop_format && h("span.muted", `An export from ${shop_format}`),
          h("button.link", { type: "button", onclick: () => (latestRequestId++, showFilePicker()) }, "Choose another file"),
        ),
        summary,
        preview.notices?.map((notice) => h("p.notice", notice)),
        createStatusSection(preview, isOpen("statuses")),
        createProblemSection(preview, toggleSkip),
        createSkipSection(preview, options, toggleSkip),
        createColumnSection(preview, isOpen("fields")),
        createChangeSection(preview),
        createOrderSection(preview),
        h(
          "div.row.end.footer",
          createCancelButton(),
          h("button.primary", { disabled: Boolean(fault) }, fault ? "Import" : `Import ${formatCount(added + updated, "order")}`),
        ),
      ),
    );
    if (focused) ((focused.name && body.querySelector(`[name="${CSS.escape(focused.name)}"]`)) || summary).focus();
  }

  showFilePicker();
}

function describePreviewError({ fault, columns, required }) {
  const missingLabels = required.filter((name) => !columns[name].length).map((name) => FIELD_LABELS[name].toLowerCase());
  return missingLabels.length
    ? `Choose the column for: ${missingLabels.join(", ")}.`
    : `${capitalize(fault)}. Nothing is imported until every row is read or skipped.`;
}
