// The transcript and decision lists, synchronized with the playhead.

import { h } from "../dom.js";
import { getHueVariable } from "./legend.js";
import { formatTime, countAtOrBefore } from "./time.js";

const BLOCK_ROWS = 20; // Rows are grouped in blocks, so that the browser can skip the layout of off-screen blocks.
const SCROLL_DEBOUNCE_MS = 100; // Scrubbing passes rows faster than the browser can lay them out, so distant scrolls are debounced.

class TimedList {
  #current = -1;

  constructor(list, key, seek) {
    Object.assign(this, { list, key, items: [], rows: [] });
    list.onclick = ({ target }) => {
      const timedElement = target.closest("[data-time]");
      if (timedElement && getSelection().isCollapsed) seek(Number(timedElement.dataset.time));
    };
  }

  setItems(items, renderRow) {
    this.items = items;
    this.rows = items.map((item) =>
      h("div", { role: "listitem", "data-time": item[this.key] }, h("time", formatTime(item[this.key], 1)), renderRow(item)));
    const blocks = [];
    for (let offset = 0; offset < items.length; offset += BLOCK_ROWS) blocks.push(h("div", ...this.rows.slice(offset, offset + BLOCK_ROWS)));
    this.list.replaceChildren(...blocks);
    this.list.scrollTop = 0;
    this.#current = -1;
  }

  /** Clears the current row, so that the next sync scrolls to it again. Row heights change on resize. */
  clearCurrent() {
    this.rows[this.#current]?.removeAttribute("aria-current");
    this.#current = -1;
  }

  /** Marks the last item that starts at or before `time` as current, and returns its index. */
  syncToTime(time) {
    const index = countAtOrBefore(this.items, this.key, time) - 1;
    if (index === this.#current) return index;
    const isDistant = Math.abs(index - this.#current) > BLOCK_ROWS / 4;
    this.clearCurrent();
    this.#current = index;
    const row = this.rows[index];
    row?.setAttribute("aria-current", "true");
    const scrollToRow = () => {
      if (this.#current !== index || !row) return;
      this.list.scrollTop += row.getBoundingClientRect().top - this.list.getBoundingClientRect().top - this.list.clientHeight / 3;
    };
    const reveal = () => {
      scrollToRow();
      requestAnimationFrame(() => requestAnimationFrame(scrollToRow)); // After two frames, the nearby blocks have their final heights.
    };
    if (isDistant) setTimeout(reveal, SCROLL_DEBOUNCE_MS);
    else reveal();
    return index;
  }
}

export class Transcript extends TimedList {
  #expandedLine = null;

  constructor(list, seek) {
    super(list, "start", seek);
  }

  show(conversation) {
    this.#expandedLine = null;
    this.setItems(conversation.lines, (line) => {
      const name = h("b", conversation.speakers[line.speaker]);
      name.style.color = `var(${getHueVariable(line.speaker)})`;
      const text = line.words.map((word) => word.text).join(" ").trim() || `speaks for ${(line.end - line.start).toFixed(1)} s`;
      return h("p", { class: line.backchannel && "muted" }, name, " ", h("span", text));
    });
  }

  syncToTime(time) {
    const index = super.syncToTime(time);
    const words = this.items[index]?.words ?? [];
    if (!words[0]?.text) return;
    // Only the current line has an element for each word.
    const text = this.rows[index].querySelector("span");
    if (this.#expandedLine !== text) {
      this.#expandedLine?.replaceChildren(this.#expandedLine.textContent);
      text.replaceChildren(...words.flatMap((word) => [h("span", { "data-time": word.start }, word.text), " "]));
      this.#expandedLine = text;
    }
    words.forEach((word, offset) => text.children[offset].classList.toggle("sounding", word.start <= time && time < word.end));
  }
}

export class Decisions extends TimedList {
  constructor(list, seek) {
    super(list, "at", seek);
  }

  show(decisions) {
    this.setItems(decisions, (decision) => {
      const title = h(`b.${decision.tone}`, `${decision.glyph} ${decision.title}`);
      const quote = decision.text ? `${decision.speaker}: “${decision.text}”` : decision.speaker;
      return h("p", title, " ", quote, h("small.muted", decision.explanation));
    });
  }

  /** Returns the decision after `time` if `direction` is positive, or else the one before it. */
  findAdjacent(time, direction) {
    const count = countAtOrBefore(this.items, "at", time + direction * 1e-4);
    return this.items[direction > 0 ? count : count - 1];
  }
}
