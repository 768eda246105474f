// The entry point of the caller's page.

import { bindControls } from "./controls.js";
import { Conversation } from "./conversation.js";
import { FALLBACK_LANGUAGE, findMessage, isLocaleLoaded, loadLocale, toLanguageCodes, translatePage } from "./i18n.js";
import { SessionOptions, selectLanguage } from "./options.js";
import { storedSession } from "./session.js";
import { showNotice } from "./view.js";

async function fetchChoices() {
  const response = await fetch("choices");
  if (!response.ok) throw new Error(`GET choices returned status ${response.status}.`);
  return response.json();
}

/** The labels in index.html are empty until the locale has loaded, so no text appears in the wrong language. */
async function initializePage() {
  const stored = storedSession.get();
  const [choices] = await Promise.all([fetchChoices(), loadLocale(FALLBACK_LANGUAGE)]);
  if (!isLocaleLoaded(FALLBACK_LANGUAGE)) throw new Error("The page could not be loaded. Check your network, then reload it.");
  await loadLocale(selectLanguage(choices.languages, stored?.topic));
  const sessionOptions = new SessionOptions(choices, stored?.topic, (name) => conversation.applyOptions(name));
  const conversation = new Conversation(sessionOptions);
  bindControls(conversation);
  conversation.restore(stored);
}

/** Report `error` in the browser's language, because the server's list of languages may be unavailable. */
async function showLoadError(error) {
  console.error(error);
  const languages = [...new Set([...toLanguageCodes(navigator.languages), FALLBACK_LANGUAGE])];
  await Promise.all(languages.map(loadLocale));
  const language = languages.find(isLocaleLoaded);
  if (language) translatePage(language);
  showNotice(findMessage("notice.load_failed") ?? error.message);
}

initializePage().catch(showLoadError);
