// Labels and colors for speakers and decisions.

const VERDICTS = {
  answered: ["Answers", "good"],
  cut_in: ["Cuts in", "bad"],
  talked_over: ["Starts over speech", "bad"],
  held: ["Waits", "plain"],
  missed: ["Never answers", "bad"],
  survived: ["Goes on through a backchannel", "good"],
  mistaken: ["Stops for a backchannel", "bad"],
  yielded: ["Gives way", "plain"],
  ignored: ["Goes on through other talk", "plain"],
};
const ACTIONS = { speak: ["Speaks", "▲"], wait: ["Waits", "○"], stop: ["Stops", "■"], go_on: ["Goes on", "●"] };

export const getHueVariable = (index) => `--hue-${index % 8}`;

export const formatPercent = (share) => `${Math.round(share * 100)}%`;

export function describeDecision(decision) {
  const [action, glyph] = ACTIONS[decision.action];
  const [title, tone] = VERDICTS[decision.verdict] ?? [action, decision.action === "stop" ? "plain" : "good"];
  const hasDelay = decision.wait_s > 0 && (decision.action === "speak" || decision.action === "stop");
  const after = hasDelay ? ` after ${decision.estimated ? "~" : ""}${decision.wait_s.toFixed(2)} s` : "";
  const details = [decision.reason];
  if (decision.p_change !== null) details.push(`chance of a change ${formatPercent(decision.p_change)}`);
  if (decision.action === "speak" && decision.pause_s !== null) {
    details.push(`${decision.change ? "the real answer came" : "the talk went on"} after ${decision.pause_s.toFixed(2)} s`);
  }
  return { ...decision, kind: title, title: title + after, explanation: details.join(" · "), tone, glyph: tone === "bad" ? "✕" : glyph };
}
