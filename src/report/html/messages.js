// The selected messages: their outcomes, what the page lacks of them, and their table.

const FIRST_ROWS = 25;
const MORE_ROWS = 100;
const SHOWN_ENDS = 3;
const MESSAGE_TITLES = [`Time (${ZONE})`, "Publisher", "Exchange / key", "Published", "Then", "Size"];

/** @type {Record<string, string>} */
const LINK_WORDS = {
  unique: "only one publish fits",
  order: "tied by order",
  assumed: "tied on an assumption",
  ambiguous: "several publishes fit",
  "not-captured": "publish not captured",
  "maybe-forgotten": "publish maybe forgotten",
  "maybe-unread": "publish maybe not read",
  incomplete: "captured in part",
};

function goToMessages() {
  part("messages-title").focus({ preventScroll: true });
  part("messages-title").scrollIntoView();
}

/** @type {(picked: Picked) => Child[]} */
function facets({ counts, choice }) {
  /** @type {(title: string, key: string, read: (way: Way) => string | null, color: (value: string) => string, least?: number) => Child} */
  const facet = (title, key, read, color, least = 1) => {
    /** @type {Map<string, number>} */
    const values = new Map();
    for (const { way, count } of counts) {
      const value = read(way);
      if (value !== null) addTo(values, value, count);
    }
    if (values.size < (choice[key] === undefined ? least : 1)) return null;
    const pills = [...values]
      .sort((one, other) => other[1] - one[1])
      .map(([value, count]) =>
        chooser(
          { [key]: value },
          `pill ${color(value)}`,
          `${number(count)} ${key === "link" ? LINK_WORDS[value] : value}`,
        ),
      );
    return html("div", "facet", html("span", "quiet", title), ...pills);
  };
  const hasTrouble = counts.some(({ way }) => hasOutcome(way, "trouble"));
  return [
    hasTrouble && html("div", "facet", chooser({ outcome: "trouble" }, "pill bad", "Only trouble")),
    facet("Publishes", "outcome", (way) => (way.kind === "publish" ? way.outcome : null), tone),
    facet("Deliveries", "outcome", (way) => (way.kind === "delivery" ? way.outcome : null), tone),
    facet(
      "Lost",
      "cause",
      (way) => (way.kind === "loss" ? way.detail : null),
      () => "bad",
    ),
    facet(
      "Links",
      "link",
      (way) => (way.kind === "delivery" ? way.detail : null),
      (link) => (link === "unique" ? "quiet" : "doubt"),
    ),
    facet(
      "Protocols",
      "protocol",
      (way) => (way.kind === "loss" ? null : way.protocol),
      () => "quiet",
      2,
    ),
  ];
}

/**
 * Says what a search could not look at.
 * @type {() => string[]}
 */
function unsearched() {
  const { left_out, payload_bytes } = summary;
  const cut = allMessages.filter(({ journey }) => (journey.body_size ?? 0) > payload_bytes).length;
  return [
    left_out.messages ? `${counted(left_out.messages, "message")} that the page has no room for` : "",
    payload_bytes ? "" : "bodies, which need --payload-bytes",
    payload_bytes && cut ? `what follows byte ${number(payload_bytes)} of ${counted(cut, "body", "bodies")}` : "",
    "headers",
  ].filter(Boolean);
}

/** @type {(picked: Picked) => Child[]} */
function resultLines(picked) {
  const { choice, messages, counts, listed } = picked;
  const { command, isWider } = commandFor(picked);
  /** @type {[string, string][]} */
  const kinds = [
    ["publish", "publishes"],
    ["delivery", "deliveries"],
    ["loss", "losses"],
  ];
  const lacking = kinds
    .filter(([kind]) => total(listed, kind) < total(counts, kind))
    .map(([kind, name]) => `${number(total(listed, kind))} of the ${number(total(counts, kind))} ${name}`);
  const why = summary.left_out.messages ? "They are a sample of the whole span" : "Long loops are shortened";
  const finding = summary.findings[Number(choice.finding) - 1];
  const isAboutConnections = finding && !counts.length;
  return [
    html(
      "p",
      "",
      fill(html("b", "", counted(messages.length, "message")), { id: "count" }),
      choice.search && html("span", "doubt", ` found. Not searched: ${unsearched().join("; ")}.`),
      lacking.length > 0 &&
        html("span", "doubt", ` listed, with ${lacking.join(" and ")}. ${why}; the totals count all.`),
      isAboutConnections && ". The capture has none that belongs to this finding. Its evidence:",
      !isAboutConnections && html("span", "quiet", ` · From the whole capture${isWider ? ", with some others" : ""}:`),
    ),
    fill(html("pre", "", isAboutConnections ? finding.next : command), { id: "command" }),
  ];
}

/**
 * Sums the deliveries up by queue, trouble first, and tells how each queue's last one ended.
 * @type {(journey: Journey) => Child[]}
 */
function ends(journey) {
  /** @type {Map<string, Delivery[]>} */
  const queues = new Map();
  for (const own of journey.deliveries) queues.set(own.queue ?? "?", [...(queues.get(own.queue ?? "?") ?? []), own]);
  const lines = [...queues].map(([queue, deliveries]) => {
    /** @type {Map<string, number>} */
    const outcomes = new Map();
    for (const own of deliveries) addTo(outcomes, outcomeOf(own), own.times ?? 1);
    const last = outcomeOf(
      deliveries.reduce((one, other) => ((other.last_time ?? other.time) >= (one.last_time ?? one.time) ? other : one)),
    );
    const pills = [...outcomes]
      .sort(([one], [other]) => Number(one === last) - Number(other === last))
      .map(([outcome, count]) => outcomePill(outcome, count > 1 ? `${outcome} ×${number(count)}` : outcome));
    const doubts = new Set(
      deliveries.flatMap(
        ({ link, assumes }) =>
          assumes?.map((name) => `assumes ${name}`) ?? (link === "order" ? [LINK_WORDS[link]] : []),
      ),
    );
    const isDead = deliveries.some((own) => own.dead_lettered);
    return {
      isTrouble: isDead || [...outcomes.keys()].some((outcome) => tone(outcome) === "bad"),
      line: html(
        "div",
        "",
        `${queue} `,
        isDead && outcomePill("dead letter"),
        ...pills,
        html("span", "doubt", [...doubts].join(", ")),
      ),
    };
  });
  for (const fate of journey.fates?.filter((own) => own.fate) ?? []) {
    const isTrouble = fate.fate !== "waiting";
    const words =
      fate.fate === "lost" ? `${lossOf(fate)}: ${fate.cause}` : isTrouble ? "likely dead-lettered" : "waiting";
    lines.push({
      isTrouble,
      line: html("div", "", fate.queue && `${fate.queue} `, outcomePill(isTrouble ? "lost" : "sent", words)),
    });
  }
  lines.sort((one, other) => Number(other.isTrouble) - Number(one.isTrouble));
  const hidden = lines.slice(SHOWN_ENDS);
  const troubled = hidden.filter((own) => own.isTrouble).length;
  return [
    ...lines.slice(0, SHOWN_ENDS).map((own) => own.line),
    hidden.length > 0 &&
      html("div", "quiet", `and ${counted(hidden.length, "more queue")}`, troubled > 0 && `, ${troubled} with trouble`),
    !!journey.unlisted_deliveries &&
      html(
        "div",
        "quiet",
        `${number(journey.deliveries.reduce((sum, own) => sum + (own.times ?? 1), journey.unlisted_deliveries))} deliveries in all, of which ${number(journey.unlisted_deliveries)} are not listed`,
      ),
    lines.length === 0 && html("span", "quiet", "no delivery tied to it"),
  ];
}

/** @type {WeakSet<Journey>} */
const openJourneys = new WeakSet();

/** @type {(message: Message, place: number) => HTMLElement[]} */
function messageRows({ journey }, place) {
  const { time, publish, body_size } = journey;
  const opener = button(`message ${place}`, "opener", () => {}, clock(microsOf(time), true));
  const outcome = publish?.packet === undefined ? null : outcomeOf(publish);
  // A confirm is no good news for a message that was lost.
  const isHollow = outcome && tone(outcome) === "good" && lossesOf(journey).length > 0;
  const row = tableRow(MESSAGE_TITLES, "message", [
    opener,
    [who(publish), publish?.candidates && html("span", "doubt", " (one of several publishes)")],
    routeOf(journey),
    outcome && outcomePill(isHollow ? "sent" : outcome, outcome),
    ends(journey),
    body_size === null ? "?" : `${number(body_size)} B`,
  ]);
  const details = () => html("tr", "journey", fill(story(journey), { colspan: MESSAGE_TITLES.length }));
  row.addEventListener("click", () => {
    if (openJourneys.delete(journey)) row.nextElementSibling?.remove();
    else {
      openJourneys.add(journey);
      row.after(details());
    }
    fill(opener, { "aria-expanded": String(openJourneys.has(journey)) });
  });
  fill(opener, { "aria-expanded": String(openJourneys.has(journey)) });
  return openJourneys.has(journey) ? [row, details()] : [row];
}

/** @type {(picked: Picked) => Child[]} */
function messageTable({ messages }) {
  const room = FIRST_ROWS + MORE_ROWS * (unfolded.get("messages") ?? 0);
  return [
    messages.length > 0 && table(MESSAGE_TITLES, messages.slice(0, room).flatMap(messageRows)),
    moreRows("messages", room, messages.length),
  ];
}
