// Builds elements and words. Strings only ever become text nodes.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {{user: string | null, client_ip: string | null}} Party */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 * @returns {T}
 */
function fill(element, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) if (child) element.append(typeof child === "string" ? visible(child) : child);
  return element;
}

/** @type {(tag: string, classes: string, ...children: Child[]) => HTMLElement} */
const html = (tag, classes, ...children) => fill(document.createElement(tag), { class: classes }, children);

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: Child[]) => SVGElement} */
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(id: string) => HTMLElement} */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(id: string, ...children: Child[]) => void} */
function show(id, ...children) {
  part(id).replaceChildren();
  fill(part(id), {}, children);
}

/**
 * The key lets the focus find the button again after the page is redrawn.
 * @type {(key: string, classes: string, action: () => void, ...children: Child[]) => HTMLElement}
 */
function button(key, classes, action, ...children) {
  const element = fill(html("button", classes, ...children), { type: "button", "data-key": key });
  element.addEventListener("click", action);
  return element;
}

/**
 * Each cell knows its column's title, as narrow screens show rows as cards.
 * @type {(titles: string[], classes: string, cells: (Child | Child[])[]) => HTMLElement}
 */
const tableRow = (titles, classes, cells) =>
  html("tr", classes, ...cells.map((cell, at) => fill(html("td", ""), { "data-title": titles[at] }, [cell].flat())));

/** @type {(titles: string[], rows: HTMLElement[]) => HTMLElement} */
function table(titles, rows) {
  const head = html("thead", "", html("tr", "", ...titles.map((title) => html("th", "", title))));
  return html("div", "card table", html("table", "", head, fill(html("tbody", ""), {}, rows)));
}

/**
 * Spells out control characters, and those that are invisible or reorder text.
 * @type {(text: string) => string}
 */
const visible = (text) =>
  text.replace(/(?!\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** @type {(count: number) => string} */
const number = (count) => NUMBERS.format(count);

/** @type {(count: number, one: string, many?: string) => string} */
const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

/** @type {[number, string][]} */
const UNITS = [
  [864e8, "d"],
  [36e8, "h"],
  [6e7, "min"],
  [1e6, "s"],
  [1e3, "ms"],
];

/** @type {(micros: number) => string} */
function duration(micros) {
  const [size, unit] = UNITS.find(([own]) => Math.abs(micros) >= own) ?? [1, "µs"];
  return `${number(micros / size)} ${unit}`;
}

/** @type {(party: Party | null) => string} */
const who = (party) => (party?.client_ip ? `${party.user ?? "?"}@${party.client_ip}` : "?");

/** @type {(exchange: string | null) => string} */
const exchangeName = (exchange) => (exchange === "" ? "amq.default" : (exchange ?? "?"));

/** @type {(outcome: string) => "good" | "doubt" | "bad" | "quiet"} */
function tone(outcome) {
  if (["confirmed", "committed", "acked", "auto-acked"].includes(outcome)) return "good";
  if (outcome === "sent" || outcome === "still open") return "quiet";
  return outcome === "pending" || outcome === "unknown" ? "doubt" : "bad";
}

/** @type {(outcome: string, text?: string) => HTMLElement} */
const outcomePill = (outcome, text = outcome) => html("span", `pill ${tone(outcome)}`, text);

/**
 * @template K
 * @param {Map<K, number>} counts
 * @param {K} key
 * @param {number} count
 */
function addTo(counts, key, count) {
  counts.set(key, (counts.get(key) ?? 0) + count);
}
