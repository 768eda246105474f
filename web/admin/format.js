// Formatting of numbers, money and times in the browser's locale. Times are in the shop's time zone.

import { shopStatus } from "./api.js";

export const sum = (values) => values.reduce((a, b) => a + b, 0);

export const formatNumber = (value) => value.toLocaleString();

export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatPercent = (part, whole) => (part / whole).toLocaleString(undefined, { style: "percent" });

export const formatSeconds = (durationMs) => `${(durationMs / 1000).toLocaleString(undefined, { maximumFractionDigits: 2 })} s`;

export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const formatLanguage = (code) => new Intl.DisplayNames("en", { type: "language" }).of(code);

const formatInShopTimeZone = (timestamp, style) =>
  new Date(timestamp).toLocaleString(undefined, { ...style, timeZone: shopStatus.shop.time_zone });

export const formatDateTime = (timestamp) => formatInShopTimeZone(timestamp, { dateStyle: "medium", timeStyle: "short" });

export const formatTime = (timestamp) => formatInShopTimeZone(timestamp, { timeStyle: "medium" });

/** Return the ISO date in the shop's time zone, `offsetDays` from now. */
export const getShopDate = (offsetDays = 0) =>
  new Date(Date.now() + offsetDays * 86_400_000).toLocaleDateString("sv", { timeZone: shopStatus.shop.time_zone });

export const formatDate = (date, style = { dateStyle: "medium" }) =>
  new Date(date).toLocaleDateString(undefined, { ...style, timeZone: "UTC" });

export function formatFileSize(bytes) {
  if (bytes < 1000) return formatCount(bytes, "byte");
  return bytes < 1e6 ? `${Math.round(bytes / 1000)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** Format `amount`, a decimal string, without rounding it to a float. */
export const formatMoney = (amount, currency) =>
  new Intl.NumberFormat(undefined, { style: "currency", currency, maximumFractionDigits: 6 }).format(amount);

/** Return the exact total of `items` as a decimal string. An item with an invalid price or quantity is skipped. */
export function computeTotal(items) {
  let millionths = 0n;
  for (const { price, quantity } of items) {
    const [, whole, fraction = ""] = /^(\d+)(?:\.(\d{0,6}))?$/.exec(price) ?? [];
    if (whole && /^\d+$/.test(quantity)) millionths += BigInt(whole + fraction.padEnd(6, "0")) * BigInt(quantity);
  }
  return `${millionths}e-6`;
}
