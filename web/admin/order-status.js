// The control that changes an order's status in the list.

import { $, h } from "../dom.js";
import { buildApiPath, getVersioned, requestJson } from "./api.js";
import { createSelect, showToast, wrapHandler } from "./components.js";
import { STATUS_OPTIONS } from "./order-form.js";

const NON_SELECTING_KEYS = ["Enter", " ", "Tab", "Escape", "Alt", "Shift", "Control", "Meta", "F4"];

/**
 * Create the status selector. A selection from the open list is saved immediately. Arrow and letter keys change a closed
 * list's value on every press, so such a selection is saved only on Enter or the Save button.
 */
export function createStatusControl(order, onChange) {
  const url = buildApiPath("orders", order.key);
  let isStepping = false;

  const saveStatus = wrapHandler(async () => {
    const status = statusSelect.value;
    try {
      const { value: current, etag } = await getVersioned(url);
      if (![order.status, status].includes(current.status)) {
        throw new Error(`Conflict: order ${order.id} was changed elsewhere to ${current.status}, so ${status} was not saved.`);
      }
      await requestJson("PATCH", url, { status }, { "If-Match": etag });
      showToast(`Order ${order.id} is now ${status}.`);
    } finally {
      await onChange();
      $(statusSelect.id)?.focus();
    }
  });

  function onkeydown(event) {
    isStepping = !event.altKey && !NON_SELECTING_KEYS.includes(event.key);
    if (saveButton.hidden) return;
    if (event.key === "Enter") saveStatus(event);
    if (event.key === "Escape") [statusSelect.value, saveButton.hidden] = [order.status, true];
  }

  function onchange(event) {
    if (isStepping) saveButton.hidden = statusSelect.value === order.status;
    else saveStatus(event);
  }

  const stopStepping = () => (isStepping = false);
  const handlers = { onkeydown, onchange, onpointerdown: stopStepping, onblur: stopStepping };
  const statusSelect = createSelect(
    { id: `status-${order.key}`, "aria-label": `Status of ${order.id}`, ...handlers },
    STATUS_OPTIONS,
    order.status,
  );
  const saveButton = h(
    "button.primary",
    { hidden: true, "aria-label": `Save the status of ${order.id}`, onclick: saveStatus },
    "Save",
  );
  return h("span.row", statusSelect, saveButton);
}
