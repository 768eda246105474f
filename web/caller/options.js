// The caller's selections: language, persona and inquiry before a session, and call options at any time.

import { $, h } from "../dom.js";
import {
  FALLBACK_LANGUAGE,
  formatLanguage,
  loadLocale,
  toLanguageCodes,
  translate,
  translatePage,
  translatePersona,
} from "./i18n.js";
import { createStoredValue } from "./storage.js";

const CHECKBOX_NAMES = ["hold", "predictions", "timings"];

const storedPreferences = createStoredValue("localStorage", "preferences");
const urlParameters = new URLSearchParams(location.search);
const welcomeControls = $("welcome").elements;
const optionControls = $("options").firstElementChild.elements;

/** Return the first of `languages` that is requested by a resumed `topic`, the URL, the preferences or the browser. */
export function selectLanguage(languages, topic) {
  const tags = [topic?.language, urlParameters.get("language"), storedPreferences.get()?.language, ...navigator.languages];
  return toLanguageCodes(tags).find((code) => languages.includes(code)) ?? FALLBACK_LANGUAGE;
}

const createLanguageOption = (code) => h("option", { value: code, lang: code }, formatLanguage(code, code));

function createPersonaCard({ name }, index) {
  const input = h("input", { type: "radio", name: "persona", value: name, checked: index === 0 });
  return h("label.choice", input, h("strong"), h("small"));
}

/** The welcome form and the call options dialog. */
export class SessionOptions {
  #choices;

  /**
   * `choices` is the response of `GET choices`, and `topic` is that of a resumed session, if any. The locale of
   * `selectLanguage` must be loaded. `onChange` receives the name of each control that the user changes.
   */
  constructor(choices, topic, onChange) {
    const preferences = storedPreferences.get() ?? {};
    this.#choices = choices;
    if (choices.shop) document.title = $("shop").textContent = choices.shop;
    $("language").replaceChildren(...choices.languages.map(createLanguageOption));
    $("language").value = selectLanguage(choices.languages, topic);
    $("persona-list").replaceChildren(...choices.personas.map(createPersonaCard));
    $("personas").hidden = choices.personas.length < 2;
    for (const name of ["persona", "inquiry"]) {
      const initialValue = topic?.[name] ?? urlParameters.get(name);
      for (const input of document.getElementsByName(name)) input.checked ||= input.value === initialValue;
    }
    for (const name of CHECKBOX_NAMES) optionControls[name].checked = preferences[name] ?? optionControls[name].checked;
    optionControls.interrupt.value = preferences.interrupt ?? "";
    this.#applyLanguage(preferences.voice);

    $("open-options").onclick = () => $("options").showModal();
    document.addEventListener("change", async ({ target }) => {
      if (target.id === "message") return;
      if (target.id === "language") {
        optionControls.voice.value = ""; // a call that starts while the locale loads must not use the old language's voice
        await loadLocale(target.value);
        this.#applyLanguage();
      }
      storedPreferences.set({ ...this.callOptions, language: this.topic.language });
      onChange(target.name);
    });
  }

  /** The fields of the `start` message that are fixed for a session. */
  get topic() {
    return { language: $("language").value, persona: welcomeControls.persona?.value, inquiry: welcomeControls.inquiry.value };
  }

  get callOptions() {
    const flags = Object.fromEntries(CHECKBOX_NAMES.map((name) => [name, optionControls[name].checked]));
    return { voice: optionControls.voice.value || null, interrupt: optionControls.interrupt.value || null, ...flags };
  }

  get isVoiceAvailable() {
    return this.#choices.spoken.includes(this.topic.language);
  }

  /** Whether the persona answers from the shop's data. Inquiries and suggestions apply only then. */
  get isGrounded() {
    return this.#persona?.grounded ?? true;
  }

  get suggestions() {
    return (this.isGrounded && this.#choices.suggestions[this.topic.language]) || [];
  }

  get title() {
    return this.isGrounded ? translate(`title.${this.topic.inquiry}`) : translatePersona(this.#persona).title;
  }

  get #persona() {
    return this.#choices.personas.find(({ name }) => name === this.topic.persona);
  }

  /** Translate the page, and list the voices of the selected language. */
  #applyLanguage(selectedVoiceId) {
    const { language } = this.topic;
    translatePage(language);
    this.#choices.personas.map(translatePersona).forEach(({ title, description }, index) => {
      const [, titleElement, descriptionElement] = $("persona-list").children[index].children;
      titleElement.textContent = title;
      descriptionElement.textContent = description;
    });
    const voiceOptions = this.#choices.voices
      .filter((voice) => voice.language.startsWith(language))
      .map(
        ({ id, name, language: tag }) =>
          new Option(`${name} · ${formatLanguage(tag, language)}`, id, false, id === selectedVoiceId),
      );
    optionControls.voice.replaceChildren(new Option(translate("options.default"), ""), ...voiceOptions);
  }
}
