// The rating form. A rating persists across reloads, and is retried until the server stores or rejects it.

import { $, h } from "../dom.js";
import { translate } from "./i18n.js";
import { createStoredValue } from "./storage.js";

const RETRY_DELAYS_MS = [500, 1000, 2000, 3000, 5000];
const REQUEST_TIMEOUT_MS = 10000;
/** The write of a session's first turn may still be pending, so only a repeated 404 is final. */
const MAX_NOT_FOUND_RESPONSES = 4;

/** The ratings that await confirmation, as request bodies by session ID. */
const pendingRatings = createStoredValue("sessionStorage", "ratings");

function setPending(sessionId, body) {
  pendingRatings.set({ ...pendingRatings.get(), [sessionId]: body });
}

/** Resolves to the HTTP status, or to null after a network failure or a timeout. */
function postRating(body) {
  const headers = { "Content-Type": "application/json" };
  const request = { method: "POST", headers, body: JSON.stringify(body), signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) };
  return fetch("rating", request).then(
    ({ status }) => status,
    () => null,
  );
}

function createStarIcon() {
  const svg = document.querySelector(".icon").cloneNode(true);
  svg.firstChild.setAttribute("href", "#i-star");
  return svg;
}

function showCaption(headingKey, buttonKey) {
  $("thanks").textContent = translate(headingKey);
  $("again").textContent = translate(buttonKey);
}

export class Ratings {
  /** Returns the `{ session, secret }` of the session in the form, or null if the server has yet to assign them. */
  #getCredentials = () => null;
  #onSettled;
  /** Whether the server has stored or rejected the rating in the form. */
  isSettled = false;

  constructor(onSettled) {
    this.#onSettled = onSettled;
  }

  showForm(getCredentials) {
    this.#getCredentials = getCredentials;
    const stars = [1, 2, 3, 4, 5].map((rating) => {
      const onclick = () => {
        this.#showSelection(rating);
        this.#submit(getCredentials, rating);
      };
      return h("button", { "aria-label": translate("rating.stars", { count: rating }), onclick }, createStarIcon());
    });
    $("stars").replaceChildren(...stars);
    const pending = pendingRatings.get()?.[getCredentials()?.session];
    if (pending) this.#showSelection(pending.rating);
    else showCaption("rating.prompt", "rating.skip");
    $("thanks").focus();
  }

  /** Stop updating the form. A pending rating is still retried. */
  detachForm() {
    this.#getCredentials = () => null;
    this.isSettled = false;
  }

  resendPending() {
    for (const { rating, ...credentials } of Object.values(pendingRatings.get() ?? {})) this.#submit(() => credentials, rating);
  }

  #showSelection(rating) {
    [...$("stars").children].forEach((star, index) =>
      Object.assign(star, { disabled: true }).classList.toggle("lit", index < rating),
    );
    showCaption("rating.sending", "rating.new_conversation");
    $("thanks").focus();
  }

  #showResult(headingKey) {
    this.isSettled = true;
    showCaption(headingKey, "rating.new_conversation");
    this.#onSettled();
  }

  async #submit(getCredentials, rating) {
    const isInForm = () => getCredentials()?.session === this.#getCredentials()?.session;
    for (let attempt = 0, notFoundCount = 0; ; attempt++) {
      const credentials = getCredentials();
      if (credentials) {
        setPending(credentials.session, { ...credentials, rating });
        const status = await postRating({ ...credentials, rating });
        if (status === 204 || (status === 404 && ++notFoundCount === MAX_NOT_FOUND_RESPONSES)) {
          setPending(credentials.session, undefined);
          return isInForm() && this.#showResult(status === 204 ? "rating.saved" : "rating.refused");
        }
      }
      if (isInForm()) showCaption("rating.retrying", "rating.new_conversation");
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAYS_MS[attempt] ?? RETRY_DELAYS_MS.at(-1)));
    }
  }
}
