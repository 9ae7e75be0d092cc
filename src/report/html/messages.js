// The message table, whose rows open into journeys.

/**
 * @typedef {Party & {id: number | null, client_port?: number, packet?: number, outcome?: string | null,
 *   outcome_us?: number | null, outcome_inferred?: boolean, still_open?: boolean, reason?: string,
 *   candidates?: number[], more_candidates?: boolean, or_uncaptured?: boolean}} Act
 * @typedef {Act & {queue: string | null, latency_us: number | null, by_order?: boolean, redelivered?: boolean,
 *   times?: number, dead_lettered?: {reason: string, queue: string}, via?: string[], assumes?: string[]}} Delivery
 * @typedef {{time: string, vhost: string | null, exchange: string | null, routing_key: string | null,
 *   body_size: number | null, publish: Act | null, deliveries: Delivery[], message_id?: string, correlation_id?: string,
 *   body?: string, silent_queues?: string[], unlisted_deliveries?: number, unlinked?: string,
 *   delivery_limits?: {queue: string, routed_queues: string[] | null}[]}} Journey
 */

const ROWS_AT_ONCE = 50;

/** @type {Record<string, string>} */
const WHY_UNLINKED = {
  "not-captured": "Its publish is not in the capture.",
  "maybe-forgotten": "Its publish may have been forgotten. Raise --memory.",
  "maybe-unread": "Its publish may be in traffic that was not read.",
  incomplete: "It was captured only in part, so its publish is unknown.",
};

/** @type {(act: Act) => HTMLElement} */
const pillOf = (act) => outcomePill(act.still_open ? "still open" : (act.outcome ?? null));

/** @type {(act: Act | null) => boolean} */
const wentWrong = (act) =>
  !!act?.outcome && !act.still_open && (tone(act.outcome) === "bad" || act.outcome === "unacked");

/** @type {(journey: Journey) => string} */
const routeOf = (journey) => `${exchangeName(journey.exchange)} / ${journey.routing_key ?? "?"}`;

/** @type {(journey: Journey) => boolean} */
const hasTrouble = ({ publish, deliveries }) =>
  [publish, ...deliveries].some(wentWrong) || deliveries.some((delivery) => delivery.dead_lettered);

/** @type {(journey: Journey) => string} */
function searchable(journey) {
  const { time, vhost, message_id, correlation_id, body, publish, deliveries } = journey;
  const acts = [publish, ...deliveries].flatMap((act) => [who(act), act?.outcome, `#${act?.id}`]);
  const queues = deliveries.flatMap((delivery) => [delivery.queue, ...(delivery.assumes ?? [])]);
  return [time, vhost, routeOf(journey), message_id, correlation_id, body, ...acts, ...queues].join("\n").toLowerCase();
}

/** @type {(act: Act) => Child[]} */
function result(act) {
  const after = typeof act.outcome_us === "number" ? `after ${duration(act.outcome_us)} · ` : "";
  return [
    " ",
    pillOf(act),
    act.outcome_inferred && "(inferred) ",
    act.reason && `${act.reason} `,
    html("span", "quiet", `${after}record #${act.id} · packet ${act.packet}`),
  ];
}

/** @type {(journey: Journey) => Child[]} */
function beginning(journey) {
  const { publish } = journey;
  if (!publish) return [WHY_UNLINKED[journey.unlinked ?? "not-captured"]];
  if (publish.candidates) {
    const others = [publish.more_candidates && " and more", publish.or_uncaptured && ", or one that is not captured"];
    return [`One of several identical publishes by ${who(publish)}: #${publish.candidates.join(", #")}`, ...others];
  }
  const publisher = html("b", "", `${who(publish)}:${publish.client_port}`);
  if (publish.packet === undefined) return [publisher, ` published it earlier, as record #${publish.id}.`];
  return [publisher, ` published to ${routeOf(journey)} in vhost ${journey.vhost ?? "?"}`, ...result(publish)];
}

/** @type {(delivery: Delivery) => Child} */
const assumed = ({ assumes }) => assumes && html("span", "quiet", ` (assumes ${assumes.join(", ")})`);

/** @type {(delivery: Delivery) => Child[]} */
function step(delivery) {
  const { latency_us, via, dead_lettered, queue, redelivered, times, by_order } = delivery;
  return [
    latency_us !== null && html("span", "quiet", `+${duration(latency_us)} `),
    via && `via ${via.join(", ")}: `,
    dead_lettered && html("span", "bad", `dead-lettered (${dead_lettered.reason} in ${dead_lettered.queue}): `),
    `${queue ?? "?"} → `,
    html("b", "", `${who(delivery)}:${delivery.client_port}`),
    redelivered && " again",
    times ? ` ×${number(times)}` : null,
    by_order && " (tied by order)",
    assumed(delivery),
    ...result(delivery),
  ];
}

/** @type {(journey: Journey) => HTMLElement} */
function journeyRow(journey) {
  const { deliveries, silent_queues, unlisted_deliveries, message_id, correlation_id, body } = journey;
  const items = [beginning(journey), ...deliveries.map(step)];
  for (const { queue, routed_queues } of journey.delivery_limits ?? []) {
    const fate = routed_queues?.length ? `sent it to ${routed_queues.join(", ")}` : "dead-lettered or dropped it";
    items.push([html("span", "bad", `Then the delivery limit of ${queue} ${fate}.`)]);
  }
  if (unlisted_deliveries) items.push([`and ${number(unlisted_deliveries)} more deliveries`]);
  if (silent_queues) items.push([`Routed to ${silent_queues.join(", ")}: no delivery is tied to it.`]);
  const ids = Object.entries({ message_id, correlation_id }).filter(([, value]) => value !== undefined);
  const cell = html(
    "td",
    "",
    html("ol", "", ...items.map((item) => html("li", "", ...item))),
    ids.length > 0 && html("p", "quiet", ids.map(([name, value]) => `${name}: ${value}`).join(" · ")),
    body && html("pre", "", body),
  );
  return html("tr", "journey", fill(cell, { colspan: 6 }, []));
}

/** @type {(journey: Journey) => HTMLElement} */
function messageRow(journey) {
  const { time, publish, deliveries, body_size } = journey;
  const ends = deliveries.slice(0, 3).map((own) => html("div", "", `${own.queue ?? "?"} `, pillOf(own), assumed(own)));
  const more = deliveries.length > 3 && html("div", "quiet", `and ${deliveries.length - 3} more`);
  const row = html(
    "tr",
    "message",
    html("td", "", time.slice(11, 23)),
    html("td", "", who(publish)),
    html("td", "", routeOf(journey)),
    html("td", "", publish?.outcome !== undefined && outcomePill(publish.outcome)),
    html("td", "", ...ends, more, ends.length === 0 && html("span", "quiet", "none tied to it")),
    html("td", "number", body_size === null ? "?" : `${number(body_size)} B`),
  );
  const toggle = () => {
    const isOpen = row.getAttribute("aria-expanded") === "true";
    if (isOpen) row.nextElementSibling?.remove();
    else row.after(journeyRow(journey));
    row.setAttribute("aria-expanded", String(!isOpen));
  };
  row.addEventListener("click", toggle);
  row.addEventListener("keydown", (event) => event.key === "Enter" && toggle());
  return fill(row, { tabindex: 0, "aria-expanded": "false" }, []);
}

/**
 * Gives a function that searches for a text.
 * @type {(journeys: Journey[]) => (text: string) => void}
 */
function messageTable(journeys) {
  const [search, troubled] = /** @type {HTMLInputElement[]} */ ([part("search"), part("troubled")]);
  const texts = journeys.map(searchable);
  let found = journeys;
  let shown = 0;
  const showMore = () => {
    part("messages").append(...found.slice(shown, shown + ROWS_AT_ONCE).map(messageRow));
    shown += ROWS_AT_ONCE;
    part("more").hidden = shown >= found.length;
  };
  const refresh = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    found = journeys.filter(
      (own, place) => words.every((word) => texts[place].includes(word)) && (!troubled.checked || hasTrouble(own)),
    );
    shown = 0;
    part("count").textContent = `${number(found.length)} of ${number(journeys.length)}`;
    part("messages").replaceChildren();
    showMore();
  };
  search.addEventListener("input", refresh);
  troubled.addEventListener("change", refresh);
  part("more").addEventListener("click", showMore);
  refresh();
  return (text) => {
    search.value = text;
    refresh();
    search.scrollIntoView({ behavior: "smooth" });
  };
}
