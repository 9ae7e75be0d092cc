// The findings, each of which selects its messages.

/**
 * @typedef {Party & {kind: string, certainty: string, vhost: string | null, queue: string | null, exchange: string | null,
 *   first: string, last: string, ended: boolean, cause?: string, text: string, advice: string, packets: number[],
 *   next: string}} Finding
 */

const FIRST_FINDINGS = 5;

/** @type {(finding: Finding) => Choice} */
function messagesOf({ kind, user, client_ip, vhost, queue, exchange, cause, first, last }) {
  const client = { user: user ?? undefined, client: client_ip ?? undefined };
  const place = { ...(vhost === null ? {} : inVhost(vhost)), queue: queue === null ? undefined : family(queue) };
  switch (kind) {
    case "messages-lost":
      return { ...place, cause };
    case "unroutable": {
      const route = { ...client, ...place, exchange: exchange ?? undefined };
      // A gap can keep a publish from being called lost.
      return pick({ ...route, cause: kind }).counts.length ? { ...route, cause: kind } : { ...route, queue: UNKNOWN };
    }
    case "queue-growing":
    case "no-consumer":
      return place;
    case "redelivery-loop":
      return { ...place, kind: "delivery", outcome: "trouble" };
    case "slow-consumer":
    case "unacked-backlog":
    case "consumer-cancelled":
    case "polling":
      return { ...client, ...place };
    case "broker-shutdown": {
      const [from, to] = [first, last].map((time) => placeOf(microsOf(time)));
      const margin = Math.ceil(5e6 / STEP);
      return from < 0 ? {} : during(Math.max(from - margin, 0), Math.min(to + margin, INTERVALS - 1));
    }
    default:
      return client;
  }
}

/** @type {(place: number) => void} */
function toggleFinding(place) {
  const finding = String(place + 1);
  choose(currentChoice().finding === finding ? {} : { finding, ...messagesOf(summary.findings[place]) });
}

/** @type {(finding: Finding) => string} */
const findingTone = (finding) => (finding.certainty === "certain" ? "bad" : "doubt");

/** @type {(place: number, isOpen: boolean) => HTMLElement} */
function findingCard(place, isOpen) {
  const finding = summary.findings[place];
  const { kind, certainty, text, advice, packets, next, ended } = finding;
  const times = [...new Set([finding.first, finding.last].map((time) => clock(microsOf(time))))].join(" to ");
  const isSelected = currentChoice().finding === String(place + 1);
  const head = button(
    `finding ${place}`,
    "",
    () => toggleFinding(place),
    html("span", `badge ${findingTone(finding)}`, String(place + 1)),
    html("b", "", `${kind} `),
    certainty !== "certain" && html("span", "pill doubt", certainty),
    html("span", "quiet", times, ended && ", over"),
    html("span", "text", text),
  );
  const more = html(
    "div",
    isOpen || isSelected ? "" : "in-print",
    html("p", "", html("b", "", "Fix: "), advice, html("span", "quiet", ` Packets ${packets.join(", ")}.`)),
    html("pre", "", next),
    button(
      `messages ${place}`,
      "link",
      () => {
        if (!isSelected) toggleFinding(place);
        goToMessages();
      },
      "Show its messages ↓",
    ),
  );
  return html(
    "div",
    `card finding edge-${findingTone(finding)}`,
    fill(head, { "aria-pressed": String(isSelected) }),
    more,
  );
}

/** @type {(picked: Picked) => Child[]} */
function findingList({ choice }) {
  const { findings, filtered, left_out } = summary;
  if (!findings.length) {
    return [html("p", "card", filtered ? "None passes the filters. The rest of the capture may have some." : "None.")];
  }
  // Each kind is named before any has a second card.
  const places = [...findings.keys()];
  const isRepeat = (/** @type {number} */ place) => Number(findings[place - 1]?.kind === findings[place].kind);
  const first = places.toSorted((one, other) => isRepeat(one) - isRepeat(other)).slice(0, FIRST_FINDINGS);
  const showsAll = unfolded.has("findings");
  const cards = places.map((place) => {
    const card = findingCard(place, findings.length <= 2);
    card.classList.toggle("in-print", !showsAll && !first.includes(place) && choice.finding !== String(place + 1));
    return card;
  });
  const kinds = new Set(places.filter((place) => !first.includes(place)).map((place) => findings[place].kind));
  const more = showsAll ? "Show fewer" : `Show ${findings.length - first.length} more: ${[...kinds].join(", ")}`;
  return [
    ...cards,
    findings.length > FIRST_FINDINGS && button("all findings", "link", () => toggleFold("findings"), more),
    left_out.findings > 0 &&
      html("p", "doubt", `${counted(left_out.findings, "lesser finding")} had no room; see --show findings.`),
  ];
}
