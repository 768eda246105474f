// The call-and-chat widget, for a site named in `allowed_sites`:
//   <script src="https://desk.example.com/widget.js" async></script>
// Optional attributes: data-language, data-persona, data-inquiry and data-label.

(() => {
  const { src, dataset } = document.currentScript;
  const pageUrl = new URL(".", src);
  for (const name of ["language", "persona", "inquiry"]) if (dataset[name]) pageUrl.searchParams.set(name, dataset[name]);
  // These labels are inline because the embedding site's content security policy may forbid fetching a locale file.
  const LABELS = {
    en: { open: "Talk to us", hide: "Hide", call: { live: "In a call · microphone on", muted: "In a call · muted" } },
    ja: { open: "お問い合わせ", hide: "閉じる", call: { live: "通話中・マイクはオン", muted: "通話中・ミュート中" } },
  };
  const labels = LABELS[(dataset.language ?? navigator.language).slice(0, 2)] ?? LABELS.en;
  const label = dataset.label ?? labels.open;

  // The shadow root isolates the site's styles. A constructed style sheet needs no `unsafe-inline` in the site's policy.
  const styles = new CSSStyleSheet();
  styles.replaceSync(`
    button, iframe { position: fixed; z-index: 2147483000; right: 16px; border: 0; box-shadow: 0 8px 32px rgb(0 0 0 / 0.28); }
    button { bottom: 16px; height: 48px; padding: 0 22px; border-radius: 24px; background: #0b6b5d; color: #fff;
      font: 600 16px system-ui, sans-serif; cursor: pointer; }
    button:hover { background: #08564b; }
    button:focus-visible { outline: 2px solid #0b6b5d; outline-offset: 3px; }
    iframe { bottom: 76px; width: min(400px, 100vw - 32px); height: min(680px, 100dvh - 92px); border-radius: 24px; background: Canvas; }
    button[data-call] { background: #b92d2b; outline-color: #b92d2b; }
    button[data-call]::before { display: inline-block; margin-right: 8px; border: 5px solid; border-radius: 50%; content: ""; }
    button[data-call="live"]::before { animation: pulse 0.8s infinite alternate; }
    @keyframes pulse { to { opacity: 0.3; } }
    @media (prefers-reduced-motion: reduce) { button[data-call="live"]::before { animation: none; } }
    [role="status"] { position: fixed; top: 0; left: 0; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); }
    /* In landscape the frame takes the full height, beside the button. */
    @media (max-height: 520px) and (min-width: 540px) {
      button[aria-expanded="true"] { right: 8px; bottom: 8px; width: 88px; padding: 0; }
      iframe { right: 104px; bottom: 8px; width: min(680px, 100vw - 112px); height: calc(100dvh - 16px); }
    }
  `);
  const host = document.createElement("crosstalk-widget");
  const root = host.attachShadow({ mode: "open" });
  root.adoptedStyleSheets = [styles];

  const button = Object.assign(document.createElement("button"), { textContent: label, ariaExpanded: "false" });
  const frame = Object.assign(document.createElement("iframe"), { title: label, hidden: true });
  frame.allow = "microphone; autoplay; screen-wake-lock";
  frame.src = pageUrl;
  const status = Object.assign(document.createElement("span"), { role: "status" });
  let callState = null;

  function renderButton() {
    const callLabel = labels.call[callState] ?? "";
    button.ariaExpanded = String(!frame.hidden);
    button.textContent = frame.hidden ? callLabel || label : labels.hide;
    if (callLabel) button.dataset.call = callState;
    else delete button.dataset.call;
    status.textContent = frame.hidden ? callLabel : ""; // a visible frame shows the call state itself
  }

  addEventListener("message", ({ source, origin, data }) => {
    if (source !== frame.contentWindow || origin !== pageUrl.origin || data?.type !== "crosstalk:call") return;
    callState = data.state;
    renderButton();
  });
  button.onclick = () => {
    if (!frame.isConnected) root.append(frame); // loaded lazily; hiding the frame later does not end a call
    frame.hidden = !frame.hidden;
    renderButton();
  };
  root.append(button, status);

  if (document.body) document.body.append(host);
  else addEventListener("DOMContentLoaded", () => document.body.append(host));
})();
