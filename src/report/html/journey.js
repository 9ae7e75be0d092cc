// The story of one message, from its publish to its end.

/** @type {Record<string, string>} */
const WHY_UNLINKED = {
  "not-captured": "Its publish is not in the capture.",
  "maybe-forgotten": "Its publish may have been forgotten. Raise --memory.",
  "maybe-unread": "Its publish may be in traffic that was not read.",
  incomplete: "It was captured only in part, so its publish is unknown.",
};

/** @type {(journey: Journey) => string} */
const routeOf = ({ address, exchange, routing_key }) => address ?? `${exchangeName(exchange)} / ${routing_key ?? "?"}`;

/** @type {(act: Act) => Child[]} */
function result(act) {
  const after = typeof act.outcome_us === "number" ? `after ${duration(act.outcome_us)} · ` : "";
  return [
    " ",
    outcomePill(outcomeOf(act)),
    act.outcome_inferred && "(inferred) ",
    act.reason && `${act.reason} `,
    html("span", "quiet", `${after}${act.protocol} · record #${act.id} · packet ${act.packet}`),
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

/** @type {(delivery: Delivery) => Child[]} */
function step(delivery) {
  const { latency_us, via, dead_lettered, queue, redelivered, times, last_time, by_order, assumes } = delivery;
  return [
    latency_us !== null && html("span", "quiet", `+${duration(latency_us)} `),
    via && `via ${via.join(", ")}: `,
    dead_lettered && html("span", "bad", `dead-lettered (${dead_lettered.reason} in ${dead_lettered.queue}): `),
    `${queue ?? "?"} → `,
    html("b", "", `${who(delivery)}:${delivery.client_port}`),
    redelivered && " again",
    last_time && ` ×${number(times ?? 1)} until ${clock(microsOf(last_time), true)}`,
    by_order && html("span", "doubt", " (tied by order)"),
    assumes && html("span", "doubt", ` (assumes ${assumes.join(", ")})`),
    ...result(delivery),
  ];
}

/** @type {(fate: Fate) => Child[]} */
function ending(own) {
  const { queue, fate, cause, evidence } = own;
  const place = queue === null ? "" : `Routed to ${queue}: `;
  if (fate === "lost")
    return [place, outcomePill(lossOf(own)), `${cause}: ${evidence?.text} (packet ${evidence?.packet})`];
  if (fate === "waiting") return [place, "still waiting, as far as the capture shows."];
  return [place, fate ? `likely dead-lettered (${cause}).` : "the capture does not show its end."];
}

/** @type {(journey: Journey) => HTMLElement} */
function story(journey) {
  const { deliveries, fates = [], unlisted_deliveries, message_id, correlation_id, body } = journey;
  const items = [beginning(journey), ...deliveries.map(step)];
  if (unlisted_deliveries) items.splice(-1, 0, [counted(unlisted_deliveries, "more delivery", "more deliveries")]);
  for (const { queue, routed_queues } of journey.delivery_limits ?? []) {
    const fate = routed_queues?.length ? `sent it to ${routed_queues.join(", ")}` : "dead-lettered or dropped it";
    items.push([html("span", "bad", `Then the delivery limit of ${queue} ${fate}.`)]);
  }
  items.push(...fates.filter(({ queue, fate }) => queue !== null || fate).map(ending));
  const silent = journey.silent_queues?.filter((name) => !fates.some(({ queue }) => queue === name));
  if (journey.only_loss) items.push(["Any deliveries of it are not in this page."]);
  else if (silent?.length) items.push([`Routed to ${silent.join(", ")}: no delivery is tied to it.`]);
  const ids = Object.entries({ message_id, correlation_id }).filter(([, value]) => value !== undefined);
  return html(
    "td",
    "",
    html("ol", "", ...items.map((item) => html("li", "", ...item))),
    ids.length > 0 && html("p", "quiet", ids.map(([name, value]) => `${name}: ${value}`).join(" · ")),
    body && html("pre", "", body),
  );
}
