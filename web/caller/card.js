// Renders the subset of Adaptive Cards that an itinerary uses. An LLM generates the card, so every field is untrusted.

import { h } from "../dom.js";

const MAX_DEPTH = 6;

const toArray = (value) => (Array.isArray(value) ? value : []);
const toText = (value) => String(value ?? "");

function renderElement(item, depth) {
  if (depth > MAX_DEPTH) return null;
  switch (item?.type) {
    case "TextBlock": {
      const large = /large/i.test(toText(item.size));
      const tag = large ? "h3" : /bolder/i.test(toText(item.weight)) ? "h4" : "p";
      return h(tag, { class: Boolean(item.isSubtle) && "muted" }, toText(item.text));
    }
    case "Container":
      return h("section", ...toArray(item.items).map((child) => renderElement(child, depth + 1)));
    case "FactSet":
      return h("dl", ...toArray(item.facts).flatMap(renderFact));
    default:
      return null;
  }
}

const renderFact = (item) => [h("dt", toText(item?.title)), h("dd", toText(item?.value))];

export function renderCard(card) {
  return h("article.itinerary", ...toArray(card.body).map((item) => renderElement(item, 0)));
}
