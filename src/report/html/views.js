// The views of queues, lost messages, consumers and federation, as far as they concern the selection.

/**
 * @typedef {{vhost: string | null, queue: string | null, growth: number | null, depth: number | null,
 *   consumers: number | null, unacked: number, wait_p50_us: number | null, wait_p99_us: number | null}} QueueRow
 * @typedef {Party & {client_port: number | null, vhost: string | null, queue: string | null, connection_name: string | null,
 *   prefetch: number | null, delivered: number, outcomes: Record<string, number>, ack_p50_us: number | null,
 *   ended: string | null}} ConsumerRow
 * @typedef {{via: string, vhost: string | null, queue: string, published: number, delivered: number, lost: number,
 *   duplicated: number, reordered: number, in_flight: number, unattributed: number,
 *   failovers: {time: string, from: string, to: string, outage_us: number | null}[]}} LinkRow
 */

const FIRST_VIEW_ROWS = 10;
const BUSIEST_ROWS = 4;

/** @type {(value: number | null | undefined, format?: (value: number) => string) => string} */
const orUnknown = (value, format = number) => (typeof value === "number" ? format(value) : "?");

/** @type {(vhost: string | null, queue: string | null) => HTMLElement} */
const queueChooser = (vhost, queue) =>
  chooser(
    { ...inVhost(vhost), queue: queue === null ? UNKNOWN : family(queue) },
    "link",
    queue ?? "?",
    HAS_VHOSTS && html("span", "quiet", ` in ${vhost ?? "?"}`),
  );

/** @type {(name: string, room: number, count: number) => Child} */
const moreRows = (name, room, count) =>
  count > room &&
  html(
    "p",
    "quiet",
    `The first ${number(room)} of ${number(count)}. `,
    button(`more ${name}`, "link", () => unfold(name), "Show more"),
  );

/**
 * @template T
 * @param {string} title
 * @param {string} note
 * @param {string[]} titles
 * @param {T[]} rows
 * @param {(row: T) => (Child | Child[])[]} cells
 * @param {string[]} remarks
 */
function view(title, note, titles, rows, cells, remarks = []) {
  if (!rows.length) return null;
  const room = FIRST_VIEW_ROWS + MORE_ROWS * (unfolded.get(title) ?? 0);
  const section = html(
    "section",
    "",
    html("h2", "", `${title} `, html("small", "", note)),
    table(
      titles,
      rows.slice(0, room).map((row) => tableRow(titles, "", cells(row))),
    ),
    moreRows(title, room, rows.length),
    ...remarks.map((remark) => html("p", "quiet", remark)),
  );
  return fill(section, { id: title.toLowerCase() });
}

/** @type {(name: "queues" | "consumers" | "federation") => string[]} */
const missingRows = (name) =>
  summary.left_out[name] ? [`${counted(summary.left_out[name], "row")} had no room here; --show ${name} has all.`] : [];

/** @type {(picked: Picked) => Child} */
function queueView({ counts, choice }) {
  /** @type {Map<string, {vhost: string | null, queue: string | null, sums: Record<string, number>, row?: QueueRow}>} */
  const queues = new Map();
  /** @type {(vhost: string | null, queue: string | null) => {sums: Record<string, number>, row?: QueueRow}} */
  const entry = (vhost, queue) => {
    const found = queues.get(keyOf(vhost, queue)) ?? { vhost, queue, sums: { publish: 0, delivery: 0, loss: 0 } };
    queues.set(keyOf(vhost, queue), found);
    return found;
  };
  for (const { way, count } of counts) {
    for (const queue of way.queues)
      if ((choice.queue ?? queue) === queue) entry(way.vhost, queue).sums[way.kind] += count;
  }
  const showsIdle = Object.keys(choice).length === 0;
  for (const row of summary.queues) {
    const isWanted =
      queues.has(keyOf(row.vhost, row.queue)) || (showsIdle && row.queue !== null && family(row.queue) === row.queue);
    if (isWanted) entry(row.vhost, row.queue).row = row;
  }
  const rows = [...queues.values()].sort(
    (one, other) =>
      other.sums.loss - one.sums.loss ||
      Math.max(other.row?.growth ?? 0, 0) - Math.max(one.row?.growth ?? 0, 0) ||
      other.sums.delivery - one.sums.delivery,
  );
  // `--queue` passes no publish.
  const hasPublishes = !summary.flags.some(([name]) => name === "queue");
  return view(
    "Queues",
    "In, out and lost count the selection, and the rest the whole capture",
    ["Queue", "In", "Out", "Lost", "Growth", "Depth", "Median wait", "p99", "Consumers", "Unacked"],
    rows,
    ({ vhost, queue, sums, row }) => [
      queueChooser(vhost, queue),
      hasPublishes ? number(sums.publish) : "?",
      number(sums.delivery),
      sums.loss ? html("b", "bad", number(sums.loss)) : "0",
      orUnknown(row?.growth, (growth) => `${growth > 0 ? "+" : ""}${number(growth)}`),
      orUnknown(row?.depth),
      orUnknown(row?.wait_p50_us, duration),
      orUnknown(row?.wait_p99_us, duration),
      orUnknown(row?.consumers),
      orUnknown(row?.unacked),
    ],
    [...summary.queue_notes, ...missingRows("queues")],
  );
}

/** @type {(picked: Picked) => Child} */
function lossView({ counts }) {
  /** @type {Map<string, Counted>} */
  const losses = new Map();
  for (const { way, count } of counts.filter((own) => own.way.kind === "loss")) {
    const key = keyOf(way.vhost, way.queues[0], way.detail, way.outcome, way.user, way.ip);
    losses.set(key, { way, count: count + (losses.get(key)?.count ?? 0) });
  }
  const rows = [...losses.values()].sort((one, other) => other.count - one.count);
  return view(
    "Lost",
    "Once for each queue that has lost the message",
    ["Cause", "Queue", "Publisher", "Messages"],
    rows,
    ({ way, count }) => [
      chooser({ cause: way.detail ?? undefined }, "link", way.detail),
      way.queues.length ? queueChooser(way.vhost, way.queues[0]) : "none",
      who({ user: way.user, client_ip: way.ip }),
      outcomePill(way.outcome, `${number(count)} ${way.outcome}`),
    ],
  );
}

/** @type {(picked: Picked) => Child} */
function consumerView({ counts, choice }) {
  const deliveries = counts.filter(({ way }) => way.kind === "delivery");
  const active = new Set(deliveries.map(({ way }) => keyOf(way.vhost, way.queues[0], way.user, way.ip)));
  // A consumer that got nothing still belongs to its queue and its client.
  const asksForNames = Object.keys(choice).every((key) =>
    ["finding", "vhost", "queue", "user", "client"].includes(key),
  );
  const rows = summary.consumers.filter(({ vhost, queue, user, client_ip }) => {
    const [name = null] = queuesOf(queue);
    const names = Object.entries({ vhost, queue: name, user, client: client_ip });
    const isNamedSo = names.every(([key, own]) => choice[key] === undefined || isNamed(own, choice[key]));
    return active.has(keyOf(vhost, name, user, client_ip)) || (asksForNames && isNamedSo);
  });
  /** @type {(row: ConsumerRow) => number} */
  const unsettled = ({ delivered, outcomes }) => delivered - (outcomes.acked ?? 0) - (outcomes["auto-acked"] ?? 0);
  return view(
    "Consumers",
    "Those of the selection, with their figures for the whole capture",
    ["Client", "Queue", "Prefetch", "Delivered", "Median ack", "Outcomes", "Ended"],
    rows.sort((one, other) => unsettled(other) - unsettled(one) || other.delivered - one.delivered),
    (row) => [
      [
        chooser(
          { user: row.user ?? UNKNOWN, client: row.client_ip ?? UNKNOWN },
          "link",
          `${who(row)}:${row.client_port ?? "?"}`,
        ),
        row.connection_name && html("div", "quiet", row.connection_name),
      ],
      queueChooser(row.vhost, row.queue),
      orUnknown(row.prefetch, (prefetch) => (prefetch ? number(prefetch) : "no limit")),
      number(row.delivered),
      orUnknown(row.ack_p50_us, duration),
      Object.entries(row.outcomes).map(([outcome, count]) => outcomePill(outcome, `${number(count)} ${outcome}`)),
      row.ended && clock(microsOf(row.ended)),
    ],
    missingRows("consumers"),
  );
}

/** @type {(picked: Picked) => Child} */
function federationView({ counts, choice }) {
  const queues = new Set(counts.flatMap(({ way }) => way.queues));
  return view(
    "Federation",
    "Links and shovels, over the whole capture",
    [
      "Upstream queue",
      "Via",
      "Published",
      "Delivered",
      "Lost",
      "Duplicated",
      "Reordered",
      "In flight",
      "Not tied",
      "Failovers",
    ],
    summary.federation.filter(({ queue }) => queues.has(family(queue)) || !Object.keys(choice).length),
    (link) => [
      queueChooser(link.vhost, link.queue),
      link.via,
      number(link.published),
      number(link.delivered),
      link.lost ? html("b", "bad", number(link.lost)) : "0",
      ...[link.duplicated, link.reordered, link.in_flight, link.unattributed].map(number),
      link.failovers.map(({ time, from, to, outage_us }) =>
        html("div", "", `${clock(microsOf(time))} ${from} → ${to}, after ${orUnknown(outage_us, duration)}`),
      ),
    ],
    missingRows("federation"),
  );
}

/**
 * Where findings leave room, this tells what the traffic mostly is.
 * @type {(picked: Picked) => Child[]}
 */
function busiestQueues({ counts, from, to }) {
  /** @type {Map<string, {way: Way, count: number, longest: number | null}>} */
  const queues = new Map();
  for (const { way, count } of counts.filter((own) => own.way.kind === "delivery" && own.way.queues.length)) {
    const key = keyOf(way.vhost, way.queues[0]);
    const sum = queues.get(key) ?? { way, count: 0, longest: null };
    sum.count += count;
    for (let at = 0; at < way.cells.length; at += CELL) {
      const isKnown = way.cells[at] >= from && way.cells[at] <= to && way.cells[at + 3] > 0;
      if (isKnown) sum.longest = Math.max(sum.longest ?? 0, way.cells[at + 5]);
    }
    queues.set(key, sum);
  }
  const titles = ["Queue", "Delivered", "Share", "Longest wait"];
  const all = total(counts, "delivery");
  const rows = [...queues.values()]
    .sort((one, other) => other.count - one.count)
    .slice(0, BUSIEST_ROWS)
    .map(({ way, count, longest }) =>
      tableRow(titles, "", [
        queueChooser(way.vhost, way.queues[0]),
        number(count),
        `${number((100 * count) / all)}%`,
        orUnknown(longest, duration),
      ]),
    );
  return rows.length
    ? [
        html("h2", "", "Busiest queues ", html("small", "", `${rows.length} of ${number(queues.size)}`)),
        table(titles, rows),
      ]
    : [];
}
