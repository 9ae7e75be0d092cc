// Reads the page's data. Times are microseconds since 1970.

/**
 * Messages that agree in all these fields. `cells` has six numbers for each interval: its place, the count, the change of
 * unacked deliveries, and the number, sum and longest of the known waits. Past a limit, `blur` says which fields are gone.
 * @typedef {{kind: string, protocol: string, vhost: string | null, user: string | null, ip: string | null,
 *   publisher: string | null, publisherIp: string | null, exchange: string | null, queues: string[],
 *   hasMoreQueues: boolean, outcome: string, detail: string | null, blur: number, cells: number[], lasts?: number[]}} Way
 * @typedef {Party & {id: number | null, time: string, protocol: string, vhost?: string | null, client_port?: number,
 *   packet?: number, outcome?: string | null, outcome_us?: number | null, outcome_inferred?: boolean,
 *   still_open?: boolean, reason?: string, candidates?: number[], more_candidates?: boolean, or_uncaptured?: boolean,
 *   queues?: string[], filtered_out?: boolean}} Act
 * @typedef {Act & {queue: string | null, exchange?: string, link: string, latency_us: number | null, by_order?: boolean,
 *   redelivered?: boolean, times?: number, last_time?: string, dead_lettered?: {reason: string, queue: string},
 *   via?: string[], assumes?: string[]}} Delivery
 * @typedef {{queue: string | null, fate: string | null, cause?: string, certainty?: string,
 *   evidence?: {text: string, packet: number}}} Fate
 * @typedef {{time: string, vhost: string | null, exchange: string | null, routing_key: string | null, address?: string,
 *   body_size: number | null, publish: Act | null, deliveries: Delivery[], message_id?: string, correlation_id?: string,
 *   body?: string, silent_queues?: string[], unlisted_deliveries?: number, unlinked?: string, fates?: Fate[],
 *   delivery_limits?: {queue: string, routed_queues: string[] | null}[], only_loss?: boolean}} Journey
 * @typedef {{journey: Journey, ways: Way[], text?: string, words?: Set<string>}} Message
 * @typedef {{command: string, flags: [string, string | null][], filtered: boolean, version: string, packets: number,
 *   connections: number, damaged: boolean, notes: string[], headline: string | null, findings: Finding[],
 *   queues: QueueRow[], queue_notes: string[], consumers: ConsumerRow[], federation: LinkRow[],
 *   period_us: [number, number] | null, step_us: number, offset_s: number, payload_bytes: number,
 *   left_out: {findings: number, queues: number, consumers: number, federation: number, messages: number}}} Summary
 */

const CELL = 6;
/** A delivery with one of these links has a known publish. */
const TIED = ["unique", "order", "assumed"];

/** @type {Summary} */
const summary = JSON.parse(part("summary").textContent ?? "");
const STEP = summary.step_us;
const START = Math.floor((summary.period_us?.[0] ?? 0) / STEP) * STEP;
const INTERVALS = summary.period_us ? Math.floor((summary.period_us[1] - START) / STEP) + 1 : 0;
const END = START + INTERVALS * STEP;

/** @type {(time: string) => number} */
const microsOf = (time) => Date.parse(`${time.slice(0, 19)}Z`) * 1000 + Number(time.slice(19, -1)) * 1e6;

/** @type {(micros: number) => number} */
const placeOf = (micros) => (Number.isNaN(micros) ? -1 : Math.floor((Math.round(micros) - START) / STEP));

/** @type {(micros: number) => string} */
const rfc3339 = (micros) => new Date(Math.floor(micros / 1000)).toISOString();

/** @type {(micros: number) => string} */
const localTime = (micros) => rfc3339(micros + summary.offset_s * 1e6).replace("T", " ");

const HAS_DAYS = localTime(START).slice(0, 10) !== localTime(END - 1).slice(0, 10);
const ZONE = summary.offset_s
  ? `UTC${summary.offset_s < 0 ? "-" : "+"}${rfc3339(Math.abs(summary.offset_s) * 1e6).slice(11, 16)}`
  : "UTC";

/** @type {(micros: number, isFine?: boolean) => string} */
const clock = (micros, isFine = false) =>
  Number.isNaN(micros) ? "no time" : localTime(micros).slice(HAS_DAYS ? 5 : 11, isFine ? 23 : 19);

/**
 * The broker's made-up names are counted together.
 * @type {(queue: string) => string}
 */
const family = (queue) => queue.replace(/^(amq\.gen-|amq\.rabbitmq\.reply-to\.).*/s, "$1*");

/** @type {(queue: string | null) => string[]} */
const queuesOf = (queue) => (queue === null ? [] : [family(queue)]);

/** @type {(act: Act) => string} */
const outcomeOf = (act) => (act.still_open ? "still open" : (act.outcome ?? "unknown"));

/** @type {(fate: Fate) => string} */
const lossOf = (fate) => (fate.certainty === "certain" ? "lost" : "likely lost");

/** @type {(journey: Journey) => Fate[]} */
const lossesOf = (journey) => journey.fates?.filter(({ fate }) => fate === "lost") ?? [];

/** @type {(row: any[]) => Way} */
function readWay([kind, protocol, vhost, user, ip, publisher, publisherIp, exchange, ...rest]) {
  const [queues, hasMoreQueues, outcome, detail, blur, cells] = rest;
  const client = { protocol, vhost, user, ip, publisher, publisherIp };
  return { kind, ...client, exchange, queues, hasMoreQueues, outcome, detail, blur, cells };
}

/** @type {(delivery: Delivery) => number[]} */
function deliveryCells({ time, times = 1, last_time, latency_us, outcome_us, still_open }) {
  const [at, wait] = [microsOf(time), Math.max(latency_us ?? 0, 0)];
  const isSettled = typeof outcome_us === "number";
  const cells = [placeOf(at), 1, Number(isSettled || !!still_open), Number(latency_us !== null), wait, wait];
  if (isSettled) cells.push(placeOf(at + outcome_us), 0, -1, 0, 0, 0);
  // Of the repeats of a loop, only the last has a known time.
  if (last_time) cells.push(placeOf(microsOf(last_time)), times - 1, 0, 0, 0, 0);
  return cells;
}

/**
 * Gives the publish, deliveries and losses of a message in the form of the counts, so that one test selects both.
 * @type {(journey: Journey) => Way[]}
 */
function waysOf(journey) {
  const { publish, deliveries } = journey;
  const source = publish?.candidates ? null : publish;
  /** @type {(kind: string, act: Act, queues: string[], outcome: string, detail: string | null) => Way} */
  const way = (kind, act, queues, outcome, detail) =>
    readWay([
      kind,
      act.protocol,
      act.vhost === undefined ? journey.vhost : act.vhost,
      act.user,
      act.client_ip,
      source?.user ?? null,
      source?.client_ip ?? null,
      journey.exchange,
      queues,
      false,
      outcome,
      detail,
      0,
      [placeOf(microsOf(act.time)), 1, 0, 0, 0, 0],
    ]);
  const ways = [];
  if (publish?.packet !== undefined) {
    const queues = [...new Set(publish.queues?.map(family))];
    if (!publish.filtered_out) ways.push(way("publish", publish, queues, outcomeOf(publish), null));
    for (const fate of lossesOf(journey)) {
      ways.push(way("loss", publish, queuesOf(fate.queue), lossOf(fate), fate.cause ?? null));
    }
  }
  for (const delivery of deliveries.filter((own) => !own.filtered_out)) {
    const own = way("delivery", delivery, queuesOf(delivery.queue), outcomeOf(delivery), delivery.link);
    own.exchange = delivery.exchange ?? own.exchange;
    own.cells = deliveryCells(delivery);
    // A loop was also there between its first and its last time.
    if (delivery.last_time) own.lasts = [own.cells[0], placeOf(microsOf(delivery.last_time))];
    ways.push(own);
  }
  return ways;
}

/**
 * Joins each loss to its message, and sorts by time.
 * @type {(journeys: Journey[]) => Message[]}
 */
function readMessages(journeys) {
  const whole = journeys.filter((own) => !own.only_loss);
  const published = new Map(whole.filter((own) => own.publish?.packet).map((own) => [own.publish?.id, own]));
  for (const loss of journeys.filter((own) => own.only_loss)) {
    const known = published.get(loss.publish?.id);
    if (known) {
      const others = known.fates?.filter(({ queue }) => queue !== loss.fates?.[0].queue) ?? [];
      known.fates = [...others, ...(loss.fates ?? [])];
    } else {
      published.set(loss.publish?.id, loss);
      whole.push(loss);
    }
  }
  /** @type {(journey: Journey) => number} */
  const id = (journey) => journey.publish?.id ?? journey.deliveries[0]?.id ?? 0;
  whole.sort((one, other) => Number(one.time > other.time) - Number(one.time < other.time) || id(one) - id(other));
  return whole.map((journey) => ({ journey, ways: waysOf(journey) }));
}

/** @type {Way[]} */
const allWays = JSON.parse(part("counts").textContent ?? "").map(readWay);
const allMessages = readMessages(JSON.parse(part("journeys").textContent ?? ""));
const HAS_VHOSTS = new Set(allWays.map((way) => way.vhost)).size > 1;
