// The graph of publishers, exchanges, queues and consumers.

/**
 * @typedef {{key: string, name: string, note: string, choice: Choice | null, count: number, taken: number,
 *   trouble: number, isAccused: boolean, group?: string, opens?: string, members?: number}} Box
 * @typedef {{from: Box, to: Box, count: number, taken: number, trouble: number, lost: number}} Edge
 */

const COLUMNS = ["Publishers", "Exchanges", "Queues", "Consumers"];
const FIRST_BOXES = 8;
const MORE_BOXES = 24;
const ROW_HEIGHT = 50;
const MOST_EDGES = 400;

/** @type {(...names: (string | number | null)[]) => string} */
const keyOf = (...names) => JSON.stringify(names);

/** The boxes that findings name are never folded away. */
const ACCUSED = new Set(
  summary.findings
    .filter(({ kind }) => kind !== "broker-shutdown")
    .flatMap(({ user, client_ip, vhost, queue, exchange }) => [
      ...[0, 3].map((column) => keyOf(column, user, client_ip)),
      exchange === null ? "" : keyOf(1, vhost, exchange),
      queue === null ? "" : keyOf(2, vhost, family(queue)),
    ]),
);

/** @type {(key: string, name: string, note: string, choice: Choice | null) => Box} */
const newBox = (key, name, note, choice) => ({
  key,
  name,
  note,
  choice,
  count: 0,
  taken: 0,
  trouble: 0,
  isAccused: ACCUSED.has(key),
});

/** @type {(column: number, user: string | null, ip?: string | null) => Choice} */
function clientChoice(column, user, ip) {
  const address = ip === undefined ? undefined : (ip ?? UNKNOWN);
  return column
    ? { kind: "delivery", user: user ?? UNKNOWN, client: address }
    : { publisher: user ?? UNKNOWN, from: address };
}

/**
 * Counts what passes each box and each edge. `count` is what has come in, and `taken` what was delivered.
 * @type {(counts: Counted[]) => {columns: Box[][], edges: Edge[]}}
 */
function network(counts) {
  /** @type {Map<string, Box>[]} */
  const columns = COLUMNS.map(() => new Map());
  /** @type {(column: number, key: string, make: () => Box) => Box} */
  const box = (column, key, make) => {
    const found = columns[column].get(key) ?? make();
    columns[column].set(key, found);
    return found;
  };
  /** @type {(column: number, way: Way) => Box} */
  const client = (column, { user, ip, blur }) => {
    const key = keyOf(column, user, ip);
    const name = blur >= 3 ? "names not kept" : `${user ?? "?"}@${ip ?? "…"}`;
    return box(column, key, () => ({
      ...newBox(key, name, "", ip ? clientChoice(column, user, ip) : null),
      group: user ?? UNKNOWN,
    }));
  };
  /** @type {(column: number, way: Way, name: string | null, nameless: string) => Box} */
  const named = (column, { vhost, blur }, name, nameless) => {
    const key = blur >= 3 ? keyOf(column) : keyOf(column, vhost, name, ...(name === null ? [nameless] : []));
    return box(column, key, () => {
      if (blur >= 3) return newBox(key, "names not kept", "", null);
      const choice = { ...inVhost(vhost), [column === 1 ? "exchange" : "queue"]: name ?? UNKNOWN };
      const title = name === null ? nameless : column === 1 ? exchangeName(name) : name;
      return newBox(
        key,
        title,
        HAS_VHOSTS ? `vhost ${vhost ?? "?"}` : "",
        nameless === "no queue" ? { ...choice, outcome: "lost" } : choice,
      );
    });
  };
  /** @type {Edge[]} */
  const edges = [];
  for (const { way, count } of counts) {
    const trouble = tone(way.outcome) === "bad" ? count : 0;
    const exchange = named(1, way, way.exchange, "unknown exchange");
    const edge = { count: 0, taken: 0, trouble: 0, lost: 0 };
    if (way.kind === "delivery") {
      const [queue, consumer] = [named(2, way, way.queues[0] ?? null, "unknown queue"), client(3, way)];
      for (const own of [exchange, queue, consumer]) own.taken += count;
      for (const own of [queue, consumer]) own.trouble += trouble;
      edges.push(
        { ...edge, from: exchange, to: queue, taken: count },
        { ...edge, from: queue, to: consumer, taken: count, trouble },
      );
    } else if (way.kind === "publish") {
      const publisher = client(0, way);
      const queues = way.queues.map((queue) => named(2, way, queue, ""));
      for (const own of [publisher, exchange, ...queues]) own.count += count;
      // A returned publish is counted as a loss.
      const refused = way.outcome === "returned" ? 0 : trouble;
      publisher.trouble += refused;
      edges.push({ ...edge, from: publisher, to: exchange, count, trouble });
      for (const queue of queues) edges.push({ ...edge, from: exchange, to: queue, count });
    } else {
      const [publisher, queue] = [
        client(0, way),
        named(2, way, way.queues[0] ?? null, way.queues.length ? "" : "no queue"),
      ];
      for (const own of [publisher, queue]) own.trouble += count;
      edges.push(
        { ...edge, from: publisher, to: exchange, lost: count },
        { ...edge, from: exchange, to: queue, lost: count },
      );
    }
  }
  return { columns: columns.map((boxes) => [...boxes.values()]), edges };
}

/** @type {(box: Box | Edge) => number} */
const sizeOf = (box) => Math.max(box.count, box.taken, box.trouble, "lost" in box ? box.lost : 0);

/**
 * Folds a column: first the addresses of each user, and then the quietest. `folds` learns where each box has gone.
 * @type {(boxes: Box[], column: number, folds: Map<Box, Box>) => Box[]}
 */
function folded(boxes, column, folds) {
  /** @type {(members: Box[], fold: Box) => Box} */
  const merge = (members, fold) => {
    for (const member of members) {
      folds.set(member, fold);
      fold.count += member.count;
      fold.taken += member.taken;
      fold.trouble += member.trouble;
    }
    return fold;
  };
  let shown = boxes;
  if (boxes.length > FIRST_BOXES && boxes[0].group !== undefined) {
    /** @type {Map<string, Box[]>} */
    const users = new Map();
    for (const box of boxes.filter((own) => !own.isAccused)) {
      const members = users.get(box.group ?? "") ?? [];
      members.push(box);
      users.set(box.group ?? "", members);
    }
    shown = boxes.filter((own) => own.isAccused);
    // A selected user is shown address by address.
    const chosen = currentChoice()[column ? "user" : "publisher"];
    for (const [user, members] of users) {
      const fold = newBox(
        keyOf(column, user),
        user === UNKNOWN ? "?" : user,
        `${number(members.length)} addresses`,
        clientChoice(column, user),
      );
      shown = shown.concat(members.length === 1 || user === chosen ? members : merge(members, fold));
    }
  }
  const room = FIRST_BOXES + MORE_BOXES * (unfolded.get(COLUMNS[column]) ?? 0);
  const bySize = shown.toSorted((one, other) => sizeOf(other) - sizeOf(one));
  if (bySize.length <= room + 1) return bySize;
  // Half of the room is the busiest's, whatever trouble the others have.
  const rest = bySize
    .slice(room / 2)
    .sort((one, other) => Number(other.isAccused) - Number(one.isAccused) || other.trouble - one.trouble);
  const kept = Math.max(room / 2, Math.min(rest.filter((box) => box.isAccused).length, room));
  if (rest.length <= kept + 1) return bySize;
  const hidden = rest.slice(kept);
  const others = {
    ...newBox(keyOf(column, "others", 0, 0), `+ ${number(hidden.length)} more`, "", null),
    opens: COLUMNS[column],
  };
  const inFold = new Set(hidden);
  return [...bySize.filter((box) => !inFold.has(box)), merge(hidden, others)];
}

/**
 * Names often differ only at their end, so the middle gives way.
 * @type {(name: string) => HTMLElement}
 */
function shortenable(name) {
  const letters = [...visible(name).replaceAll("\n", "\\n")];
  const end = letters.length > 16 ? letters.splice(-12) : [];
  return html("b", "name", html("span", "", letters.join("")), html("span", "", end.join("")));
}

/** @type {(box: Box, column: number) => HTMLElement} */
function boxElement(box, column) {
  const { name, note, choice, count, taken, trouble, opens } = box;
  const amounts =
    column === 2
      ? [count && `${number(count)} in`, (taken || count) && `${number(taken)} out`]
      : [count ? number(count) : taken && `${number(taken)}${column === 1 ? " out" : ""}`];
  const text = [...amounts, note].filter(Boolean).join(" · ");
  const children = [
    shortenable(name),
    html("span", "amounts", trouble > 0 && html("span", "bad", `${number(trouble)} in trouble${text && " · "}`), text),
  ];
  const classes = `node${box.isAccused || name === "no queue" ? " accused" : ""}`;
  const element = choice
    ? chooser(choice, classes, ...children)
    : opens
      ? button(opens, `${classes} fold`, () => unfold(opens), ...children)
      : html("div", classes, ...children);
  return fill(element, { title: visible(`${name} ${note}`) });
}

/** @type {(picked: Picked) => Child[]} */
function flowGraph({ counts }) {
  if (!counts.length) return [html("p", "quiet", "No messages.")];
  const all = network(counts);
  /** @type {Map<Box, Box>} */
  const folds = new Map();
  const columns = all.columns.map((boxes, column) => folded(boxes, column, folds));
  /** @type {(box: Box) => Box} */
  const drawn = (box) => (folds.has(box) ? drawn(folds.get(box) ?? box) : box);
  /** @type {Map<string, Edge>} */
  const merged = new Map();
  for (const own of all.edges) {
    const [from, to] = [drawn(own.from), drawn(own.to)];
    const edge = merged.get(from.key + to.key) ?? { from, to, count: 0, taken: 0, trouble: 0, lost: 0 };
    for (const key of /** @type {const} */ (["count", "taken", "trouble", "lost"])) edge[key] += own[key];
    merged.set(from.key + to.key, edge);
  }
  const edges = [...merged.values()].sort((one, other) => sizeOf(other) - sizeOf(one));
  const shown = edges.filter((edge, rank) => rank < MOST_EDGES || edge.trouble + edge.lost > 0);

  // The drawing is 1000 units wide whatever its size, and the style sheet puts the boxes at the same shares.
  const places = new Map(columns.flatMap((boxes, column) => boxes.map((box, row) => [box, { column, row }])));
  const paths = shown.flatMap((edge) => {
    const [from, to] = [edge.from, edge.to].map((box) => places.get(box) ?? { column: 0, row: 0 });
    const [left, right] = [from.column * 270 + 190, to.column * 270];
    const [start, end] = [from, to].map(({ row }) => row * ROW_HEIGHT + 22);
    const d = `M${left} ${start}C${left + 40} ${start} ${right - 40} ${end} ${right} ${end}`;
    /** @type {(count: number) => number} */
    const thickness = (count) => 1.5 + 14 * Math.sqrt(count / sizeOf(edges[0]));
    const trouble = Math.max(edge.trouble, edge.lost);
    const title = `${edge.from.name} → ${edge.to.name}: ${number(sizeOf(edge))}${trouble ? `, ${number(trouble)} in trouble` : ""}`;
    const group = svg(
      "g",
      { class: "edge" },
      svg("title", {}, title),
      svg("path", { d, class: "reach", "stroke-width": 10 }),
      svg("path", { d, class: "blue", "stroke-width": thickness(sizeOf(edge)) }),
      trouble > 0 &&
        svg("path", {
          d,
          class: "bad",
          "stroke-width": Math.max((thickness(sizeOf(edge)) * trouble) / sizeOf(edge), 1.2),
        }),
    );
    group.addEventListener("click", () => {
      const opens = edge.from.opens ?? edge.to.opens;
      if (opens) unfold(opens);
      else toggle({ ...edge.from.choice, ...edge.to.choice });
    });
    return [group];
  });
  const height = ROW_HEIGHT * Math.max(...columns.map((boxes) => boxes.length));
  const lines = svg("svg", { viewBox: `0 0 1000 ${height}`, height, preserveAspectRatio: "none" }, ...paths);
  const lists = columns.map((boxes, column) =>
    html(
      "div",
      "column",
      html(
        "h3",
        "",
        COLUMNS[column],
        unfolded.has(COLUMNS[column]) && button(`fold ${column}`, "link", () => toggleFold(COLUMNS[column]), "Fold"),
      ),
      ...boxes.map((box) => boxElement(box, column)),
    ),
  );
  const hidden = edges.length - shown.length;
  return [
    html("div", "graph", lines, ...lists),
    hidden > 0 && html("p", "quiet", `${counted(hidden, "thin line")} not drawn. Choose a box to see its own.`),
  ];
}
