// The flow graph: publishers, exchanges, queues and consumers.

/**
 * @typedef {{ publisher: Party | null, exchange: string | null, queue: string | null, consumer: Party | null,
 *   count: number, outcomes: Record<string, number>}} Flow
 * @typedef {{name: string, column: number, inward: number, outward: number, y: number}} Stop
 * @typedef {{from: Stop, to: Stop, count: number, outcomes: Map<string, number>}} Edge
 */

const COLUMNS = ["Publishers", "Exchanges", "Queues", "Consumers"];
const STOPS_IN_COLUMN = 12;

/** @type {(flow: Flow) => [number, string][]} */
function stopsOf(flow) {
  /** @type {[number, string]} */
  const exchange = [1, exchangeName(flow.exchange)];
  if (!flow.consumer) return [[0, who(flow.publisher)], exchange];
  return [exchange, [2, flow.queue ?? "?"], [3, who(flow.consumer)]];
}

/**
 * Flows come busiest first, so it is the quiet ones that are folded into "(others)".
 * @type {(flows: Flow[]) => {columns: Map<string, Stop>[], edges: Edge[]}}
 */
function graphOf(flows) {
  /** @type {Map<string, Stop>[]} */
  const columns = COLUMNS.map(() => new Map());
  /** @type {Edge[]} */
  const edges = [];
  for (const flow of flows) {
    const stops = stopsOf(flow).map(([column, wanted]) => {
      const known = columns[column];
      const name = known.has(wanted) || known.size < STOPS_IN_COLUMN ? wanted : "(others)";
      const stop = known.get(name) ?? { name, column, inward: 0, outward: 0, y: 0 };
      known.set(name, stop);
      return stop;
    });
    stops.slice(1).forEach((to, place) => {
      const from = stops[place];
      let edge = edges.find((other) => other.from === from && other.to === to);
      if (!edge) {
        edge = { from, to, count: 0, outcomes: new Map() };
        edges.push(edge);
      }
      edge.count += flow.count;
      from.outward += flow.count;
      to.inward += flow.count;
      for (const [outcome, count] of to.column === 2 ? [] : Object.entries(flow.outcomes)) {
        edge.outcomes.set(outcome, count + (edge.outcomes.get(outcome) ?? 0));
      }
    });
  }
  return { columns, edges };
}

/**
 * Puts each stop near its neighbours, and gives the height of the whole.
 * @type {(columns: Map<string, Stop>[], edges: Edge[]) => number}
 */
function arrange(columns, edges) {
  const [top, pitch] = [52, 54];
  const rows = Math.max(...columns.map((stops) => stops.size));
  /** @type {(stop: Stop) => number} */
  const pull = (stop) => {
    const [own, other] = /** @type {("from" | "to")[]} */ (stop.column === 0 ? ["from", "to"] : ["to", "from"]);
    const sum = edges.reduce((total, edge) => total + (edge[own] === stop ? edge[other].y * edge.count : 0), 0);
    return sum / (stop.column === 0 ? stop.outward : stop.inward) || 1e6;
  };
  for (const stops of [...columns.slice(1), columns[0]]) {
    const sorted = [...stops.values()].sort((first, second) => pull(first) - pull(second));
    for (const [place, stop] of sorted.entries()) stop.y = top + (place + (rows - stops.size) / 2) * pitch;
  }
  return top + (rows - 0.5) * pitch;
}

/** @type {(flows: Flow[], onPick: (name: string) => void) => Element[]} */
function flowGraph(flows, onPick) {
  if (flows.length === 0) return [html("p", "quiet", "No messages.")];
  const [width, pitch] = [210, 322];
  const { columns, edges } = graphOf(flows);
  const height = arrange(columns, edges);
  const most = Math.max(...edges.map((edge) => edge.count));

  const paths = edges.map(({ from, to, count, outcomes }) => {
    const [start, end] = [from.column * pitch + width, to.column * pitch];
    const middle = (start + end) / 2;
    const tones = [...outcomes.keys()].map(tone);
    const color = tones.includes("bad") ? "bad" : tones.includes("doubt") ? "doubt" : "blue";
    const details = [...outcomes].map(([outcome, own]) => `, ${number(own)} ${outcome}`).join("");
    const d = `M${start},${from.y}C${middle},${from.y} ${middle},${to.y} ${end},${to.y}`;
    const title = svg("title", {}, `${from.name} → ${to.name}: ${number(count)}${details}`);
    return svg("path", { class: `edge ${color}`, d, "stroke-width": 1.5 + 14 * Math.sqrt(count / most) }, title);
  });
  const boxes = columns
    .flatMap((stops) => [...stops.values()])
    .map(({ name, column, inward, outward, y }) => {
      const [given, taken] = [number(outward), number(inward)];
      const counts = [`${given} published`, `${taken} in, ${given} out`, `${given} delivered`, `${taken} received`];
      const box = svg(
        "g",
        { class: "node", tabindex: 0, transform: `translate(${column * pitch + 1},${y - 21})` },
        svg("title", {}, name),
        svg("rect", { width: width - 2, height: 42, rx: 6 }),
        svg("text", { class: "name", x: 10, y: 18 }, name.length > 27 ? `${name.slice(0, 26)}…` : name),
        svg("text", { x: 10, y: 33 }, counts[column]),
      );
      box.addEventListener("click", () => onPick(name));
      box.addEventListener("keydown", (event) => event.key === "Enter" && onPick(name));
      return box;
    });
  const headings = COLUMNS.map((name, column) => svg("text", { x: column * pitch + 2, y: 16 }, name.toUpperCase()));
  const key =
    "Red: some were refused, returned or given back. Amber: some are unacked or unknown. Click a box for its messages.";
  return [
    svg("svg", { viewBox: `0 0 ${3 * pitch + width} ${height}` }, ...headings, ...paths, ...boxes),
    html("p", "quiet", key),
  ];
}
