// A form that posts dropped or selected files for replay. The response is the view, as a new page.

import { setChildren, h } from "../dom.js";
import { createFilePicker } from "../picker.js";

const MAX_UPLOAD_MB = 50; // The server refuses more, and may close the connection before a browser reads explanation.
const PICKER_OPTIONS = {
  label: "Drop a transcript or a recording here, or choose one",
  hint: "Deepgram, AWS, AssemblyAI, Whisper, WebVTT, SRT, RTTM, STM, CTM, TextGrid, ELAN, CHAT, CSV or text. Drop a transcript with its audio to hear it.",
  multiple: true,
};

/** Returns the form, which posts to `action`, and `submitFiles(files)` for files dropped outside it. */
export function dropZone(action) {
  const status = h("p", { role: "status" });
  const form = h("form.drop-zone", { action, method: "post", enctype: "multipart/form-data" },
    createFilePicker(PICKER_OPTIONS, submitFiles),
    status,
    h("label", "The agent takes the seat of ", h("input", { name: "seat", maxlength: 100, placeholder: "whoever is listening" })));

  function submitFiles(files) {
    if (!files.length) return;
    if (files.reduce((size, file) => size + file.size, 0) > MAX_UPLOAD_MB * 2 ** 20) {
      setChildren(status, h("strong", { role: "alert" }, `That is too large: the limit is ${MAX_UPLOAD_MB} MB. For longer recordings, use crosstalk replay.`));
      status.scrollIntoView({ block: "nearest" });
      return;
    }
    // The progress bar is indeterminate, because the server responds only when the whole page is ready.
    setChildren(status, h("progress", { "aria-label": "Replaying" }), `Replaying ${files.map((file) => file.name).join(", ")}…`);
    status.scrollIntoView({ block: "nearest" });
    form.onformdata = ({ formData }) => files.forEach((file) => formData.append("files", file));
    form.submit();
  }

  form.onsubmit = (event) => event.preventDefault(); // Enter in the speaker field must not submit without files.
  addEventListener("pageshow", () => setChildren(status)); // Clear the status after back navigation.
  return { form, submitFiles };
}
