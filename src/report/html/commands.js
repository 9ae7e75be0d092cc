// Gives the command that makes a selection from the whole capture.

/** @type {(word: string) => string} */
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** @type {(flag: [string, string | null]) => string} */
function flagText([name, value]) {
  if (value === null) return `--${name}`;
  return `--${name}${value.startsWith("-") ? "=" : " "}${quoted(value)}`;
}

/**
 * Flags take globs, and the broker's made-up names are meant as one.
 * @type {(name: string) => string}
 */
const literal = (name) =>
  /^amq\.(gen-|rabbitmq\.reply-to\.)\*$/.test(name) ? name : name.replace(/[\\*?[{]/g, "\\$&");

/** @type {Record<string, string>} */
const OUTCOME_FLAGS = {
  trouble: "nacked,returned,rolled-back,channel-error,requeued,rejected,unacked",
  "still open": "unacked",
};

/**
 * Gives the flags that look for a word: as the name that it is, or else in bodies and properties.
 * @type {(word: string) => [string, string | null][]}
 */
function searchFlags(word) {
  if (/^(#|port:|packet:)\d+$/.test(word) || word === "lost") return [];
  if (OUTCOME_WORDS.has(word)) return [["outcome", word]];
  for (const { user, ip, queues, exchange, vhost } of allWays) {
    const names = { queue: queues.find((queue) => queue === word), exchange, user, client: ip, vhost };
    const found = Object.entries(names).find(([, name]) => name === word);
    if (found) return [[found[0], literal(word)]];
  }
  if (allMessages.some(({ journey }) => journey.routing_key === word)) return [["routing-key", literal(word)]];
  return [
    ["fixed-string", word],
    ["ignore-case", null],
  ];
}

/**
 * `isWider` says that some of the selection has no flag.
 * @type {(picked: Picked) => {command: string, isWider: boolean}}
 */
function commandFor({ choice, from, to, counts }) {
  const { vhost, exchange, queue, outcome, search } = choice;
  const isLoss = choice.cause !== undefined || !!outcome?.endsWith("lost");
  const names = {
    vhost,
    user: choice.user ?? choice.publisher,
    exchange: exchange === "" ? "amq.default" : exchange,
    queue,
  };
  /** @type {[string, string | null][]} */
  const flags = [];
  for (const [name, value] of Object.entries(names))
    if (value !== undefined && value !== UNKNOWN) flags.push([name, literal(value)]);
  const client = choice.client ?? choice.from;
  if (client !== undefined && client !== UNKNOWN) flags.push(["client", client]);
  if (outcome && !isLoss)
    flags.push(["outcome", Object.hasOwn(OUTCOME_FLAGS, outcome) ? OUTCOME_FLAGS[outcome] : outcome]);
  if (from >= 0) {
    // The last moment of `--until` is included.
    flags.push(
      ["since", rfc3339(START + from * STEP)],
      ["until", rfc3339(START + (to + 1) * STEP - 1).replace("Z", "999999Z")],
    );
  }
  const words = search?.split(/\s+/).filter(Boolean) ?? [];
  const searching =
    words.map(searchFlags).find((own) => own.length && !flags.some(([name]) => name === own[0][0])) ?? [];
  flags.push(...searching);
  // `--queue` picks only deliveries, but for the view of queues.
  const needsQueues =
    queue !== undefined && queue !== UNKNOWN && !total(counts, "delivery") && total(counts, "publish") > 0;
  flags.push(["show", isLoss ? "lost" : needsQueues ? "queues" : "journeys"]);
  // Two values of one flag would widen the filter.
  const kept = summary.flags.filter(([name]) => !flags.some(([own]) => own === name));
  const lacksFlag =
    words.length > Math.min(searching.length, 1) ||
    ["kind", "protocol", "link", "cause"].some((key) => choice[key] !== undefined);
  return {
    command: [summary.command, ...[...kept, ...flags].map(flagText)].join(" "),
    isWider: lacksFlag || Object.hasOwn(OUTCOME_FLAGS, outcome ?? "") || Object.values(choice).includes(UNKNOWN),
  };
}
