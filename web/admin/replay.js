// The Replay view: uploads a recorded conversation for replay.

import { h } from "../dom.js";
import { dropZone } from "../replay/drop.js";
import { createHeading } from "./components.js";

export const renderReplay = () => [
  createHeading("Replay", "See, word by word, when the agent would have spoken in a recorded conversation."),
  dropZone("api/replay").form,
  h("p.muted", "To replay one of your own calls, open it under ", h("a", { href: "#/sessions?mode=voice" }, "Sessions"), "."),
];
