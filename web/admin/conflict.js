// Optimistic concurrency for forms whose record may have changed since it was read.

import { h } from "../dom.js";
import { ApiError, getVersioned } from "./api.js";
import { wrapHandler } from "./components.js";

/** Show `message` and `details` at the end of `form`, with a button that calls `overwrite`. */
export function showConflict(form, message, details, overwrite) {
  // `overwrite` runs as the form's handler, which removes this notice and displays any error instead.
  const onclick = () => {
    if (form.reportValidity()) wrapHandler(overwrite)({ preventDefault() {}, currentTarget: form });
  };
  const notice = h(
    "div.notice.bad.stack",
    { role: "alert" },
    h("p", h("strong", "Conflict: "), message, " Nothing was saved, and what you typed is still here."),
    details,
    h("p", h("button", { type: "button", onclick }, "Overwrite with my changes")),
  );
  form.appendChild(notice).scrollIntoView({ block: "nearest" });
}

/**
 * Call `save(headers)` on condition that the record at `url` still has `etag`. If it does not, show the conflict in
 * `form`, with `describe(currentRecord)`. Overwriting is conditional too, on the version that was shown.
 */
export async function saveIfUnchanged({ form, url, etag, save, describe }) {
  try {
    await save(etag ? { "If-Match": etag } : {});
  } catch (error) {
    if (error.status !== 412) throw error;
    const current = await getVersioned(url).catch((readError) => {
      if (!(readError instanceof ApiError && readError.status === 404)) throw readError;
    });
    showConflict(form, error.message, current && describe(current.value), () =>
      saveIfUnchanged({ form, url, etag: current?.etag, save, describe }),
    );
  }
}

/** Return the fields of `after` whose values differ from those in `before`. */
export const getChangedFields = (before, after) =>
  Object.fromEntries(Object.entries(after).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name])));

/** List the current value of each field that changed. Both arguments map a label to a text. */
export const listChanges = (before, after) =>
  h(
    "ul",
    Object.entries(getChangedFields(before, after)).map(([label, text]) => h("li", `${label} is now: ${text || "empty"}`)),
  );
