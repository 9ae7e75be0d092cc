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
function fill(element, attributes, children) {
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

/**
 * Spells out control characters and the marks that reorder text.
 * @type {(text: string) => string}
 */
const visible = (text) =>
  text.replace(/(?!\n)[\p{Cc}\p{Bidi_Control}]/gu, (mark) => `\\u{${mark.charCodeAt(0).toString(16)}}`);

/** @type {(count: number) => string} */
const number = (count) => count.toLocaleString("en", { maximumFractionDigits: 1 });

/** @type {(micros: number) => string} */
function duration(micros) {
  const [size, unit] = Math.abs(micros) < 1e3 ? [1, "µs"] : Math.abs(micros) < 1e6 ? [1e3, "ms"] : [1e6, "s"];
  return `${number(micros / size)} ${unit}`;
}

/** @type {(party: Party | null) => string} */
const who = (party) => (party?.client_ip ? `${party.user ?? "?"}@${party.client_ip}` : "?");

/** @type {(exchange: string | null) => string} */
const exchangeName = (exchange) => (exchange === "" ? "amq.default" : (exchange ?? "?"));

/** @type {(outcome: string | null) => "good" | "doubt" | "bad" | "quiet"} */
function tone(outcome) {
  if (["confirmed", "committed", "acked", "auto-acked"].includes(outcome ?? "")) return "good";
  if (outcome === "sent" || outcome === "still open") return "quiet";
  return ["unacked", "pending", "unknown", null].includes(outcome) ? "doubt" : "bad";
}

/** @type {(outcome: string | null) => HTMLElement} */
const outcomePill = (outcome) => html("span", `pill ${tone(outcome)}`, outcome ?? "unknown");
