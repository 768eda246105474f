// A file input that also accepts dropped files.

import { h } from "./dom.js";

/** Create the picker. `onFiles` receives a non-empty array of files. */
export function createFilePicker({ label, hint, accept, multiple }, onFiles) {
  const emitFiles = (files) => files.length && onFiles([...files]);
  const input = h("input.visually-hidden", { type: "file", accept, multiple });
  input.onchange = () => {
    emitFiles(input.files);
    input.value = "";
  };
  const zone = h("label.picker", input, h("strong", label), h("span.muted", hint));
  zone.ondragover = zone.ondragleave = zone.ondrop = (event) => {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") emitFiles(event.dataTransfer.files);
  };
  return zone;
}
