// The admin API client. Each failure is an `Error` whose message is suitable for display.

export class SignedOutError extends Error {}

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const buildApiPath = (...segments) => ["api", ...segments.map(encodeURIComponent)].join("/");

/** Send `body` as JSON or form data, and return the response. Throws `SignedOutError` on 401 and `ApiError` on other statuses. */
export async function sendRequest(method, url, body, headers = {}) {
  if (body && !(body instanceof FormData)) {
    body = JSON.stringify(body);
    headers["Content-Type"] = "application/json";
  }
  let response;
  try {
    response = await fetch(url, { method, body, headers });
  } catch {
    throw new Error("The server cannot be reached. Check that Crosstalk is running, then try again.");
  }
  if (response.ok) return response;
  if (response.status === 401) {
    dispatchEvent(new Event("signed-out"));
    throw new SignedOutError("That is not the admin token.");
  }
  const { detail } = await response.json().catch(() => ({}));
  const fallbackMessage =
    response.status === 413 ? "That file is too large." : `The server failed (${response.status}). Try again.`;
  throw new ApiError(detail || fallbackMessage, response.status);
}

/** Like `sendRequest`, but return the parsed body, or null for a 204 response. */
export async function requestJson(method, url, body, headers) {
  const response = await sendRequest(method, url, body, headers);
  return response.status === 204 ? null : response.json();
}

export const getJson = (url, query = {}) => requestJson("GET", `${url}?${buildQuery(query)}`);

/** Read a record with the `etag` that a later write sends as `If-Match`. */
export async function getVersioned(url) {
  const response = await sendRequest("GET", url);
  return { value: await response.json(), etag: response.headers.get("ETag") };
}

export const buildQuery = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value !== ""));

/** The last response of `GET api/standing`: the shop's settings, and the counts of open messages and questions. */
export const shopStatus = {};

/** The last response of `GET api/identity`, which says who is signed in. It is empty until then. */
export const identity = {};

export async function refreshShopStatus() {
  if (!identity.is_admin) Object.assign(identity, await getJson("api/identity"));
  const { shop, messages } = identity;
  Object.assign(shopStatus, identity.is_admin ? await getJson("api/standing") : { shop, messages, unanswered: 0, sample: false });
  dispatchEvent(new Event("shop-status"));
}
