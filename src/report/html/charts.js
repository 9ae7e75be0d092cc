// Charts over the whole capture, on which a time range is selected.

/** @typedef {{name: string, color: string, values: (number | null)[], isFilled?: boolean}} Series */

const MARGIN = { left: 54, right: 12, top: 8, bottom: 20 };
const MOST_MARKS = 12;
const MARK_HEIGHT = 17;
/** The time axis has a tick every so many milliseconds. */
const TICKS = [1, 2, 5, 10, 20, 50, 100, 200, 500].concat(
  [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400].map(
    (seconds) => seconds * 1e3,
  ),
);

/**
 * Adds the ways up for each interval.
 * @type {(ways: Way[]) => Record<string, number[]>}
 */
function sums(ways) {
  const names = ["publish", "delivery", "trouble", "unacked", "waits", "wait", "longest"];
  const all = Object.fromEntries(names.map((name) => [name, new Array(INTERVALS).fill(0)]));
  // A returned publish is lost as well, and is trouble only once.
  const hasUnroutable = ways.some((way) => way.detail === "unroutable");
  for (const { kind, outcome, cells } of ways) {
    const isTrouble = tone(outcome) === "bad" && !(outcome === "returned" && hasUnroutable);
    for (let at = 0; at < cells.length; at += CELL) {
      const place = cells[at];
      if (place < 0 || place >= INTERVALS) continue;
      if (kind !== "loss") all[kind][place] += cells[at + 1];
      if (isTrouble) all.trouble[place] += cells[at + 1];
      all.unacked[place] += cells[at + 2];
      all.waits[place] += cells[at + 3];
      all.wait[place] += cells[at + 4];
      all.longest[place] = Math.max(all.longest[place], cells[at + 5]);
    }
  }
  for (let place = 1; place < INTERVALS; place++) all.unacked[place] += all.unacked[place - 1];
  return all;
}

/** @type {(most: number) => number} */
function roundedUp(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 2)));
  return ([2, 4, 6, 8, 10].find((factor) => factor * power >= most) ?? 10) * power;
}

/**
 * Each label differs from the others, and has a date if the capture has several.
 * @type {(width: number) => [number, string][]}
 */
function timeTicks(width) {
  const least = (END - START) / 1000 / Math.max(width / (HAS_DAYS || STEP < 5e4 ? 100 : 76), 1);
  const every = 1000 * (TICKS.find((tick) => tick >= least) ?? Math.ceil(least / 864e5) * 864e5);
  const offset = summary.offset_s * 1e6;
  const [from, to] = every >= 864e8 ? [0, 10] : [HAS_DAYS ? 5 : 11, every >= 6e7 ? 16 : every >= 1e6 ? 19 : 23];
  /** @type {[number, string][]} */
  const ticks = [];
  for (let time = Math.ceil((START + offset) / every) * every - offset; time <= END; time += every) {
    ticks.push([time, localTime(time).slice(from, to)]);
  }
  return ticks;
}

/**
 * Each value is level over its interval, so that even a single one shows.
 * @type {(series: Series, x: (place: number) => number, y: (value: number) => number) => SVGElement}
 */
function steps({ values, color, isFilled }, x, y) {
  const pieces = values.map((value, place) => {
    if (value === null || (isFilled && !value)) return "";
    if (isFilled) return `M${x(place)} ${y(0)}V${Math.min(y(value), y(0) - 3)}H${x(place + 1)}V${y(0)}Z`;
    return `${place && values[place - 1] !== null ? "L" : "M"}${x(place)} ${y(value)}H${x(place + 1)}`;
  });
  return svg("path", { class: `${isFilled ? "bars" : "series"} ${color}`, d: pieces.join("") });
}

/**
 * Lays the findings out as bars, in as few lanes as keep them apart.
 * @type {(x: (place: number) => number) => {bars: SVGElement[], height: number}}
 */
function findingBars(x) {
  /** @type {[number, number][][]} */
  const lanes = [];
  const chosen = Number(currentChoice().finding) - 1;
  const bars = summary.findings.flatMap((finding, place) => {
    const [first, last] = [finding.first, finding.last].map((time) => x((microsOf(time) - START) / STEP));
    if (Number.isNaN(first + last) || (place >= MOST_MARKS && place !== chosen)) return [];
    const left = Math.min(first, x(INTERVALS) - 18);
    const right = Math.max(last, left + 18);
    let lane = lanes.findIndex((own) => own.every(([from, to]) => to + 2 < left || from > right + 2));
    if (lane < 0) lane = lanes.push([]) - 1;
    lanes[lane].push([left, right]);
    const label = `${place + 1} ${finding.kind}`;
    const bar = svg(
      "g",
      { class: `mark ${findingTone(finding)}` },
      svg("title", {}, `${label}: ${finding.text}`),
      svg("rect", { x: left, y: lane * MARK_HEIGHT, width: right - left, height: MARK_HEIGHT - 3, rx: 3 }),
      svg(
        "text",
        { x: left + 4, y: lane * MARK_HEIGHT + 11 },
        right - left > label.length * 6.5 ? label : `${place + 1}`,
      ),
    );
    bar.addEventListener("pointerdown", (event) => event.stopPropagation());
    bar.addEventListener("click", () => toggleFinding(place));
    return [bar];
  });
  return { bars, height: lanes.length * MARK_HEIGHT };
}

/**
 * Lets the pointer and the keyboard select intervals. `preview` shows those that would be selected.
 * @type {(plot: SVGElement, placeAt: (event: PointerEvent) => number, preview: (range: number[] | null) => void) => void}
 */
function makeSelectable(plot, placeAt, preview) {
  /** @type {number | null} */
  let anchor = null;
  let cursor = 0;
  const range = () => [Math.min(anchor ?? cursor, cursor), Math.max(anchor ?? cursor, cursor)];
  const select = () => narrow(during(range()[0], range()[1]));
  plot.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    anchor = cursor = placeAt(event);
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", (event) => {
    cursor = placeAt(event);
    preview(range());
  });
  plot.addEventListener("pointerup", () => {
    if (anchor !== null) select();
    anchor = null;
  });
  for (const name of ["pointerleave", "pointercancel", "blur"]) {
    plot.addEventListener(name, () => {
      anchor = null;
      preview(null);
    });
  }
  plot.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -INTERVALS, End: INTERVALS }[
      event.key
    ];
    if (move) {
      anchor = event.shiftKey ? (anchor ?? cursor) : null;
      cursor = Math.min(Math.max(cursor + move, 0), INTERVALS - 1);
      preview(range());
    } else if (event.key === "Enter" || event.key === " ") select();
    else return;
    event.preventDefault();
  });
}

/** @type {(picked: Picked, title: string, all: Series[], format: (value: number) => string, isMain: boolean) => HTMLElement} */
function chart({ from, to }, title, all, format, isMain) {
  const width = Math.max(part("charts").clientWidth - 26, 280);
  const inner = width - MARGIN.left - MARGIN.right;
  /** @type {(place: number) => number} */
  const x = (place) =>
    Math.round((MARGIN.left + (inner * Math.min(Math.max(place, 0), INTERVALS)) / INTERVALS) * 10) / 10;
  const marks = isMain ? findingBars(x) : { bars: [], height: 0 };
  const top = MARGIN.top + marks.height;
  const bottom = top + (isMain ? 120 : 52);
  const highest = Math.max(...all.flatMap(({ values }) => values.map((value) => value ?? 0)));
  const [unit] = (format === duration && UNITS.find(([size]) => highest >= size)) || [1];
  const most = unit * roundedUp(highest / unit);
  /** @type {(value: number) => number} */
  const y = (value) => Math.round((bottom - ((bottom - top) * value) / most) * 10) / 10;
  /** @type {(classes: string, left: number, right: number) => SVGElement} */
  const band = (classes, left, right) =>
    svg("rect", { class: classes, x: x(left), y: top, width: Math.max(x(right) - x(left), 2), height: bottom - top });

  const restarts = summary.findings.filter(({ kind, first }) => kind === "broker-shutdown" && first !== "unknown");
  const cursor = fill(band("cursor", 0, 0), { visibility: "hidden" });
  const plot = svg(
    "svg",
    {
      viewBox: `0 0 ${width} ${bottom + MARGIN.bottom}`,
      tabindex: 0,
      role: "application",
      "aria-label": title,
      "data-key": title,
    },
    ...(isMain ? [0, most / 2, most] : [0, most]).flatMap((value) => [
      svg("line", { class: "grid", x1: x(0), x2: x(INTERVALS), y1: y(value), y2: y(value) }),
      svg("text", { x: x(0) - 6, y: y(value) + 4, "text-anchor": "end" }, value ? format(value) : "0"),
    ]),
    ...timeTicks(inner).flatMap(([time, label]) => {
      const at = x((time - START) / STEP);
      const middle = Math.min(at, width - label.length * 3.3);
      return [
        svg("line", { class: "grid", x1: at, x2: at, y1: bottom, y2: bottom + 4 }),
        svg("text", { class: "tick", x: middle, y: bottom + 15, "text-anchor": "middle" }, label),
      ];
    }),
    ...restarts.map(({ first, last, ended }) =>
      band("outage", (microsOf(first) - START) / STEP, ended ? (microsOf(last) - START) / STEP : INTERVALS),
    ),
    ...all.map((series) => steps(series, x, y)),
    from > 0 && band("unselected", 0, from),
    to < INTERVALS - 1 && band("unselected", to + 1, INTERVALS),
    from >= 0 && band("selected", from, to + 1),
    cursor,
    ...marks.bars,
  );

  const legend = fill(html("span", "legend"), { "aria-live": "polite" });
  /** @type {(range: number[] | null) => void} */
  const preview = (range) => {
    const place = range && range[0] === range[1] ? range[0] : null;
    const entries = all.map(({ name, color, values }) => {
      const value = place === null ? null : values[place];
      return html("span", color, `${value === null ? "■" : format(value)} ${name}`);
    });
    const times = range && [range[0], range[1] + 1].map((own) => clock(START + own * STEP, STEP < 1e6));
    legend.replaceChildren(
      html("span", "quiet", times && (place === null ? times.join(" to ") : times[0])),
      ...entries,
    );
    if (restarts.length && isMain && !range) legend.append(html("span", "quiet", "▒ broker down"));
    fill(cursor, { visibility: range ? "visible" : "hidden" });
    if (range) fill(cursor, { x: x(range[0]), width: x(range[1] + 1) - x(range[0]) });
  };
  /** @type {(event: PointerEvent) => number} */
  const placeAt = (event) => {
    const box = plot.getBoundingClientRect();
    const share = (((event.clientX - box.left) * width) / box.width - MARGIN.left) / inner;
    return Math.min(Math.max(Math.floor(share * INTERVALS), 0), INTERVALS - 1);
  };
  preview(null);
  makeSelectable(plot, placeAt, preview);
  return html("div", "card chart", html("h3", "", title), legend, plot);
}

/**
 * Names the longest silence after the first message if it is a large part of the capture, which a glance at a chart can miss.
 * @type {(all: Record<string, number[]>) => Child}
 */
function silence({ publish, delivery }) {
  const busy = [...publish.keys()].filter((place) => publish[place] + delivery[place] > 0);
  const gaps = busy.map((place, at) => [place + 1, busy[at + 1] ?? INTERVALS]);
  const [from, to] = gaps.sort((one, other) => other[1] - other[0] - (one[1] - one[0]))[0] ?? [0, 0];
  const length = Math.min(START + to * STEP, summary.period_us?.[1] ?? 0) - (START + from * STEP);
  if (to - from < INTERVALS / 4 || length < 1e7) return null;
  const end = to === INTERVALS ? "the capture ends" : clock(START + to * STEP);
  const text = `No message after ${clock(START + from * STEP)} for ${duration(length)}, until ${end}.`;
  return html("p", "card edge-doubt silence", text);
}

/** @type {(picked: Picked) => Child[]} */
function charts(picked) {
  if (!INTERVALS) return [html("p", "card", "The capture has no times.")];
  const all = sums(picked.ways);
  /** @type {(values: number[]) => (number | null)[]} */
  const known = (values) => values.map((value, place) => (all.waits[place] ? value : null));
  const messages = [
    { name: "trouble", color: "bad", values: all.trouble, isFilled: true },
    { name: "published", color: "blue", values: all.publish },
    { name: "delivered", color: "violet dashed", values: all.delivery },
  ];
  const waits = [
    { name: "longest", color: "doubt", values: known(all.longest) },
    { name: "mean", color: "blue", values: known(all.wait.map((sum, place) => sum / all.waits[place])) },
  ];
  const unacked = [{ name: "unacked", color: "violet", values: all.unacked }];
  return [
    Object.keys(picked.choice).length === 0 && !summary.filtered && silence(all),
    chart(picked, `Messages in each ${duration(STEP)}`, messages, number, true),
    all.waits.some(Boolean) && chart(picked, "Wait from publish to delivery", waits, duration, false),
    chart(picked, "Held by consumers as each interval ends", unacked, number, false),
  ];
}
