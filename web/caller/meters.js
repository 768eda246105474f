// The call timer, and the audio level meters of the caller and the agent.

import { $, h } from "../dom.js";

const BAR_COUNT = 14;
const UPDATE_INTERVAL_MS = 70;

let intervalId;

/** Start the timer, and poll the levels of `audio`, an `AudioIO`. */
export function startMeters(audio) {
  const startTimeMs = Date.now();
  const meters = ["caller", "agent"].map((name) => {
    const bars = Array.from({ length: BAR_COUNT }, () => h("i"));
    $(`${name}-bars`).replaceChildren(...bars);
    return { name, bars, recentLevels: Array(BAR_COUNT).fill(0) };
  });
  stopMeters();
  intervalId = setInterval(() => {
    const seconds = Math.floor((Date.now() - startTimeMs) / 1000);
    const time = [Math.floor(seconds / 60), seconds % 60].map((part) => String(part).padStart(2, "0")).join(":");
    if ($("timer").textContent !== time) $("timer").textContent = time;
    const levels = audio.getLevels();
    for (const meter of meters) {
      meter.recentLevels = [...meter.recentLevels.slice(1), levels[meter.name]];
      meter.bars.forEach((bar, i) => (bar.style.height = `${100 * meter.recentLevels[i]}%`));
      $("stage").style.setProperty(`--${meter.name}-level`, levels[meter.name].toFixed(2));
    }
  }, UPDATE_INTERVAL_MS);
}

export function stopMeters() {
  clearInterval(intervalId);
  $("timer").textContent = "00:00";
  $("stage").removeAttribute("style");
}
