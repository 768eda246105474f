// The Settings view: the shop's name, greeting, time zone, currency and suggested questions.

import { h } from "../dom.js";
import { getJson, getVersioned, refreshShopStatus, sendRequest, shopStatus } from "./api.js";
import { createField, createHeading, createSelect, showToast, wrapHandler } from "./components.js";
import { getChangedFields, listChanges, saveIfUnchanged } from "./conflict.js";
import { formatLanguage } from "./format.js";

const CURRENCY_NAMES = new Intl.DisplayNames("en", { type: "currency" });

export const createCurrencySelect = (selectedCode) =>
  createSelect(
    { name: "currency" },
    [...new Set([...shopStatus.currencies, selectedCode])].map((code) => [code, `${code} – ${CURRENCY_NAMES.of(code)}`]),
    selectedCode,
  );

const describeShop = (shop) => ({
  "The shop name": shop.name,
  "The greeting": shop.greeting,
  "The time zone": shop.time_zone,
  "The currency": shop.currency,
  "The list of suggested questions": Object.values(shop.suggestions).flat().join(" / "),
});

function readForm(form) {
  const { name, greeting, time_zone, currency, ...suggestionTexts } = Object.fromEntries(new FormData(form));
  const splitLines = (text) => text.split("\n").filter((line) => line.trim());
  const suggestions = Object.fromEntries(Object.entries(suggestionTexts).map(([language, text]) => [language, splitLines(text)]));
  return { name, greeting, time_zone, currency, suggestions };
}

export async function renderSettings() {
  const url = "api/shop";
  let [{ value: shop, etag }, { languages }] = await Promise.all([getVersioned(url), getJson("choices")]);
  const browserTimeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const timeZones = [...new Set([browserTimeZone, "UTC", shop.time_zone, ...Intl.supportedValuesOf("timeZone")])];

  /** Only the fields that the owner changed are sent, so overwriting keeps other changes made elsewhere. */
  async function saveSettings(headers) {
    const values = readForm(form);
    const changes = {
      ...getChangedFields(initial, values),
      suggestions: getChangedFields(initial.suggestions, values.suggestions),
    };
    const response = await sendRequest("PATCH", url, changes, headers);
    [shop, etag] = [await response.json(), response.headers.get("ETag")];
    for (const name of ["name", "greeting", "time_zone", "currency"]) form.elements[name].value = shop[name];
    for (const code of languages) form.elements[code].value = (shop.suggestions[code] ?? []).join("\n");
    initial = readForm(form);
    await refreshShopStatus();
    showToast("Saved. New calls and chats use these settings.");
  }

  const describe = (current) => listChanges(describeShop(shop), describeShop(current));
  const onsubmit = wrapHandler(() => saveIfUnchanged({ form, url, etag, save: saveSettings, describe }));
  const form = h(
    "form.card.padded.stack.narrow",
    { onsubmit },
    createField("Shop name", h("input", { name: "name", value: shop.name, maxlength: 100 })),
    createField(
      "Greeting",
      h("textarea", { name: "greeting", rows: 2, maxlength: 500 }, shop.greeting),
      "The agent’s first words. Left empty, it greets in the customer’s language, with your shop’s name.",
    ),
    h(
      "div.pair",
      createField(
        "Time zone",
        createSelect(
          { name: "time_zone" },
          timeZones.map((zone) => [zone, zone.replaceAll("_", " ")]),
          shop.time_zone,
        ),
        "For the times on these pages, when an order is overdue, and how a date such as 03/04/2027 is read aloud.",
      ),
      createField("Currency", createCurrencySelect(shop.currency), "For new orders, and imports that name none."),
    ),
    languages.map((code) =>
      createField(
        `Suggested questions in ${formatLanguage(code)}`,
        h("textarea", { name: code, lang: code, rows: 4 }, (shop.suggestions[code] ?? []).join("\n")),
        "Offered on the customer’s page. One a line, eight at most.",
      ),
    ),
    h("p", h("button.primary", "Save")),
  );
  let initial = readForm(form);
  return [createHeading("Settings", "How the agent presents your shop."), form];
}
