// The page's messages. Each language is one file in locales/; a missing file or key falls back to English.

export const FALLBACK_LANGUAGE = "en";

/** The loaded messages, by language code. */
const catalogs = new Map();
let currentLanguage = FALLBACK_LANGUAGE;

/** Load the locale file of `language`. Never rejects; a load that failed is retried by the next call. */
export async function loadLocale(language) {
  if (catalogs.has(language)) return;
  try {
    const response = await fetch(new URL(`locales/${language}.json`, import.meta.url));
    if (response.ok) catalogs.set(language, await response.json());
  } catch (error) {
    console.error(`Cannot load locales/${language}.json.`, error);
  }
}

export const isLocaleLoaded = (language) => catalogs.has(language);

/** Return the message for `key` in the current language or in English, or undefined if neither has it. */
export const findMessage = (key) => catalogs.get(currentLanguage)?.[key] ?? catalogs.get(FALLBACK_LANGUAGE)?.[key];

/** Return the message for `key`, with each `{name}` placeholder replaced by `values[name]`. */
export const translate = (key, values = {}) =>
  (findMessage(key) ?? key).replace(/\{(\w+)\}/g, (placeholder, name) => values[name] ?? placeholder);

/**
 * Return the translated title and description of `persona`. The keys contain the English title of a bundled persona, so
 * a persona that the owner has retitled keeps the owner's text.
 */
export const translatePersona = ({ title, description }) => ({
  title: findMessage(`persona.${title}.title`) ?? title,
  description: findMessage(`persona.${title}.description`) ?? description,
});

/** Return the two-letter codes of the language `tags`, such as "ja" for "ja-JP". Empty tags are skipped. */
export const toLanguageCodes = (tags) => tags.filter(Boolean).map((tag) => tag.split("-")[0]);

/** Return the name of the language `tag` in `displayLanguage`. */
export const formatLanguage = (tag, displayLanguage) => new Intl.DisplayNames([displayLanguage], { type: "language" }).of(tag);

/** Make `language` current, and translate each element that has `data-text`, `data-placeholder` or `data-label`. */
export function translatePage(language) {
  currentLanguage = language;
  document.documentElement.lang = isLocaleLoaded(language) ? language : FALLBACK_LANGUAGE;
  for (const node of document.querySelectorAll("[data-text]")) node.textContent = translate(node.dataset.text);
  for (const node of document.querySelectorAll("[data-placeholder]")) node.placeholder = translate(node.dataset.placeholder);
  for (const node of document.querySelectorAll("[data-label]")) {
    node.setAttribute("aria-label", translate(node.dataset.label));
    if (node.matches(".round")) node.title = translate(node.dataset.label);
  }
}
