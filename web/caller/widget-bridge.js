// Reports the call's state to the widget, whose button must show an open microphone while this frame is hidden.

let reportedState = null;

/** Post the state of `call` (null if there is none). A call is active from the microphone request on, also during a reconnect. */
export function reportCallState(call) {
  const state = call && (call.isSilenced ? "muted" : "live");
  if (state === reportedState || parent === window) return;
  reportedState = state;
  // Any target origin is safe: `frame-ancestors` admits only `allowed_sites`, and the message holds no content.
  parent.postMessage({ type: "crosstalk:call", state }, "*");
}

addEventListener("pagehide", () => reportCallState(null));
