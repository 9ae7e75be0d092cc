// The selection, which lives in the URL's fragment, and what it picks.

/**
 * @typedef {Record<string, string | undefined>} Choice
 * @typedef {{way: Way, count: number}} Counted
 * @typedef {{choice: Choice, from: number, to: number, ways: Way[], counts: Counted[], messages: Message[],
 *   listed: Counted[], doubtful: number}} Picked
 * @typedef {{title: string, blur: number, test: (way: Way, value: string) => boolean}} Field
 */

/** This stands for a name that the capture does not show. No broker or client gives such a name. */
const UNKNOWN = "\0unknown";

/** @type {(name: string | null, value: string) => boolean} */
const isNamed = (name, value) => (name ?? UNKNOWN) === value;

/** @type {(way: Way, value: string) => boolean} */
function hasOutcome(way, value) {
  if (value === "trouble") return tone(way.outcome) === "bad";
  // The command line counts a delivery that is still open as unacked.
  if (value === "unacked" && way.outcome === "still open") return true;
  return value === "lost" ? way.kind === "loss" : way.outcome === value;
}

/**
 * A way whose `blur` has reached that of a field no longer has the field.
 * @type {Record<string, Field>}
 */
const FIELDS = {
  kind: { title: "only", blur: 4, test: (way, value) => way.kind === value },
  protocol: { title: "protocol", blur: 4, test: (way, value) => way.protocol === value },
  vhost: { title: "vhost", blur: 3, test: (way, value) => isNamed(way.vhost, value) },
  user: { title: "user", blur: 3, test: (way, value) => isNamed(way.user, value) },
  client: { title: "client", blur: 2, test: (way, value) => isNamed(way.ip, value) },
  publisher: { title: "published by", blur: 1, test: (way, value) => isNamed(way.publisher, value) },
  from: { title: "published from", blur: 1, test: (way, value) => isNamed(way.publisherIp, value) },
  exchange: { title: "exchange", blur: 3, test: (way, value) => isNamed(way.exchange, value) },
  queue: {
    title: "queue",
    blur: 3,
    test: (way, value) => (value === UNKNOWN ? !way.queues.length : way.queues.includes(value)),
  },
  outcome: { title: "outcome", blur: 4, test: hasOutcome },
  cause: { title: "lost by", blur: 4, test: (way, value) => way.kind === "loss" && way.detail === value },
  link: { title: "link", blur: 4, test: (way, value) => way.kind === "delivery" && way.detail === value },
};
const KEYS = ["finding", ...Object.keys(FIELDS), "since", "until", "search"];

/** @type {() => Choice} */
function currentChoice() {
  const entries = [...new URLSearchParams(location.hash.slice(1))].filter(([key, value]) =>
    key === "since" || key === "until" ? !Number.isNaN(Date.parse(value)) : KEYS.includes(key),
  );
  return Object.fromEntries(entries);
}

/**
 * Each selection is an entry of the browser's history, which knows how many can be undone.
 * @type {(choice: Choice, replaces?: boolean) => void}
 */
function choose(choice, replaces = false) {
  const fragment = new URLSearchParams();
  for (const key of KEYS) if (choice[key] !== undefined) fragment.set(key, choice[key]);
  if (String(fragment) === location.hash.slice(1)) return;
  if (replaces) history.replaceState(history.state, "", `#${fragment}`);
  else history.pushState((history.state ?? 0) + 1, "", `#${fragment}`);
  draw();
}

/** @type {(change: Choice) => boolean} */
function isChosen(change) {
  const choice = currentChoice();
  return Object.entries(change).every(([key, value]) => choice[key] === value);
}

/** @type {(change: Choice) => void} */
const narrow = (change) => choose({ ...currentChoice(), finding: undefined, ...change });

/**
 * Adds fields to the selection, or takes them away if it has them all.
 * @type {(change: Choice) => void}
 */
function toggle(change) {
  narrow(isChosen(change) ? Object.fromEntries(Object.keys(change).map((key) => [key, undefined])) : change);
}

/** @type {(change: Choice, classes: string, ...children: Child[]) => HTMLElement} */
function chooser(change, classes, ...children) {
  const element = button(`${classes} ${JSON.stringify(change)}`, classes, () => toggle(change), ...children);
  return fill(element, { "aria-pressed": String(isChosen(change)) });
}

/**
 * Selects whole intervals, as only those have exact counts.
 * @type {(first: number, last: number) => Choice}
 */
const during = (first, last) => ({ since: rfc3339(START + first * STEP), until: rfc3339(START + (last + 1) * STEP) });

/** @type {(vhost: string | null) => Choice} */
const inVhost = (vhost) => (HAS_VHOSTS ? { vhost: vhost ?? UNKNOWN } : {});

const OUTCOME_WORDS = new Set(
  "confirmed committed sent nacked returned rolled-back channel-error acked auto-acked requeued rejected unacked pending lost".split(
    " ",
  ),
);

/**
 * Names and bodies match in part. Outcomes, ports, packets and record ids match only whole.
 * @type {(message: Message, words: string[]) => boolean}
 */
function holds(message, words) {
  if (message.text === undefined) {
    const { vhost, exchange, routing_key, address, message_id, correlation_id, body, publish, deliveries } =
      message.journey;
    const acts = publish ? [publish, ...deliveries] : deliveries;
    const texts = [vhost, exchangeName(exchange), routing_key, address, message_id, correlation_id, body];
    const whole = lossesOf(message.journey).flatMap(({ cause }) => ["lost", cause ?? ""]);
    for (const act of acts) {
      texts.push(who(act), act.reason);
      whole.push(
        act.outcome ?? "",
        `#${act.id}`,
        `port:${act.client_port}`,
        `packet:${act.packet}`,
        `${act.client_ip}:${act.client_port}`,
      );
    }
    for (const own of deliveries) texts.push(own.queue, own.exchange, ...(own.assumes ?? []));
    message.text = [...texts, ...(publish?.queues ?? [])].join("\n").toLowerCase();
    message.words = new Set(whole);
  }
  const { text, words: own = new Set() } = message;
  return words.every((word) => {
    if (own.has(word) || own.has(`port:${word}`) || own.has(`packet:${word}`)) return true;
    // "acked" is not in "unacked", though a queue may be called so.
    return OUTCOME_WORDS.has(word) ? text.split(/[^a-z-]/).includes(word) : text.includes(word);
  });
}

/** @type {(choice: Choice) => Picked} */
function pick(choice) {
  const isTimed = choice.since !== undefined || choice.until !== undefined;
  const from = choice.since ? Math.max(placeOf(Date.parse(choice.since) * 1000), 0) : isTimed ? 0 : -1;
  const to = choice.until ? placeOf(Date.parse(choice.until) * 1000 - 1) : INTERVALS;
  const asked = Object.keys(FIELDS).flatMap((key) =>
    choice[key] === undefined ? [] : [{ ...FIELDS[key], key, value: choice[key] }],
  );
  /** @type {(way: Way) => boolean} */
  const fits = (way) => asked.every(({ blur, test, value }) => way.blur < blur && test(way, value));
  /** @type {(way: Way) => boolean} */
  const mayFit = (way) =>
    asked.every(
      ({ key, blur, test, value }) => way.blur >= blur || test(way, value) || (key === "queue" && way.hasMoreQueues),
    );
  /** @type {(ways: Way[]) => Counted[]} */
  const inTime = (ways) => {
    const counts = [];
    for (const way of ways) {
      let count = 0;
      for (let at = 0; at < way.cells.length; at += CELL) {
        if (way.cells[at] >= from && way.cells[at] <= to) count += way.cells[at + 1];
      }
      if (count) counts.push({ way, count });
    }
    return counts;
  };

  const words = choice.search?.toLowerCase().split(/\s+/).filter(Boolean) ?? [];
  /** @type {Picked} */
  const picked = { choice, from, to, ways: [], counts: [], messages: [], listed: [], doubtful: 0 };
  for (const message of allMessages) {
    if (words.length && !holds(message, words)) continue;
    const ways = message.ways.filter(fits);
    const counts = inTime(ways);
    picked.ways.push(...ways);
    picked.listed.push(...counts);
    if (counts.length || ways.some(({ lasts }) => lasts && lasts[0] <= to && lasts[1] >= from))
      picked.messages.push(message);
  }
  // Only the listed messages have a text to search. All else is counted exactly.
  if (words.length) return { ...picked, counts: picked.listed };
  const ways = allWays.filter(fits);
  const doubtful = inTime(allWays.filter((way) => (way.blur || way.hasMoreQueues) && !fits(way) && mayFit(way)));
  return { ...picked, ways, counts: inTime(ways), doubtful: total(doubtful) };
}

/** @type {(counts: Counted[], kind?: string) => number} */
const total = (counts, kind) => counts.reduce((sum, own) => sum + (!kind || own.way.kind === kind ? own.count : 0), 0);

/** @type {(picked: Picked) => Child[]} */
function selectionBar({ choice, from, to }) {
  /** @type {(keys: string[], title: string, value: string) => HTMLElement} */
  const chip = (keys, title, value) => {
    const remove = () => narrow(Object.fromEntries(keys.map((key) => [key, undefined])));
    const element = button(`chip ${keys}`, "chip", remove, html("span", "quiet", `${title} `), value, " ×");
    return fill(element, { title: "Remove from the selection" });
  };
  const chips = Object.entries(FIELDS).flatMap(([key, { title }]) => {
    const value = choice[key];
    if (value === undefined) return [];
    return [chip([key], title, value === UNKNOWN ? "none known" : key === "exchange" ? exchangeName(value) : value)];
  });
  if (from >= 0) {
    const times = [from, Math.min(to + 1, INTERVALS)].map((place) => clock(START + place * STEP, STEP < 1e6));
    chips.push(chip(["since", "until"], "time", times.join(" to ")));
  }
  if (choice.search) chips.push(chip(["search"], "search", choice.search));
  return [
    ...(chips.length ? chips : [html("span", "quiet", "Nothing is selected.")]),
    history.state > 0 && button("undo", "link", () => history.back(), "Undo"),
    chips.length > 0 && button("clear", "link", () => choose({}), "Clear"),
    chips.length > 0 && button("jump", "link", goToMessages, "Messages ↓"),
  ];
}
