// Rates, latency and unacked deliveries over time.

/**
 * @typedef {{start: string | null, step_us: number, publishes: number[], deliveries: number[], unacked: number[],
 *   wait_p50_us: (number | null)[], wait_p99_us: (number | null)[]}} Timeline
 * @typedef {{name: string, color: string, values: (number | null)[]}} Series
 */

/**
 * The next round number whose half is round too.
 * @type {(value: number) => number}
 */
function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((factor) => power * factor >= value) ?? 10);
}

/** @type {(title: string, timeline: Timeline, format: (value: number) => string, all: Series[]) => HTMLElement} */
function chart(title, timeline, format, all) {
  const [left, right, top, bottom] = [52, 372, 10, 130];
  const count = timeline.publishes.length;
  const most = roundedUp(Math.max(2, ...all.flatMap((series) => series.values.map((value) => value ?? 0))));
  /** @type {(place: number) => number} */
  const x = (place) => left + ((right - left) * place) / count;
  /** @type {(value: number) => number} */
  const y = (value) => bottom - ((bottom - top) * value) / most;
  const start = Date.parse(timeline.start ?? "");

  const rules = [0, most / 2, most].flatMap((value) => [
    svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value ? format(value) : "0"),
  ]);
  const times = ["start", "middle", "end"].map((anchor, halves) => {
    const place = (count * halves) / 2;
    const time = new Date(start + (place * timeline.step_us) / 1000).toISOString();
    const isLong = count * timeline.step_us > 86_400e6;
    return svg(
      "text",
      { x: x(place), y: bottom + 16, "text-anchor": anchor },
      isLong ? time.slice(5, 16) : time.slice(11, 19),
    );
  });
  // A bucket without a value breaks the line; a lone value is a dot.
  const lines = all.map(({ color, values }) => {
    const steps = values.map((value, place) => {
      if (value === null) return "";
      return `${(values[place - 1] ?? null) === null ? "M" : "L"}${x(place + 0.5)},${y(value)}h0.01`;
    });
    return svg("path", { class: `series ${color}`, d: steps.join("") });
  });
  const legend = html("p", "", ...all.map((series) => html("span", `pill ${series.color}`, series.name)));
  const picture = svg(
    "svg",
    { viewBox: "0 0 380 152", role: "img", "aria-label": title },
    ...rules,
    ...times,
    ...lines,
  );
  return html("div", "card", html("h3", "", title), legend, picture);
}

/** @type {(timeline: Timeline) => HTMLElement[]} */
function charts(timeline) {
  if (!timeline.start) return [html("p", "quiet", "No messages.")];
  /** @type {(counts: number[]) => number[]} */
  const rates = (counts) => counts.map((count) => (count * 1e6) / timeline.step_us);
  return [
    chart("Messages a second", timeline, number, [
      { name: "published", color: "blue", values: rates(timeline.publishes) },
      { name: "delivered", color: "violet", values: rates(timeline.deliveries) },
    ]),
    chart("From publish to delivery", timeline, duration, [
      { name: "p99", color: "doubt", values: timeline.wait_p99_us },
      { name: "p50", color: "blue", values: timeline.wait_p50_us },
    ]),
    chart("Held by consumers", timeline, number, [{ name: "unacked", color: "doubt", values: timeline.unacked }]),
  ];
}
