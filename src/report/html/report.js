// Fills the page from its data.

/**
 * @typedef {{kind: string, certainty: string, text: string, advice: string, packets: number[], next: string}} Finding
 * @typedef {{flows: number, findings: number, ordinary_journeys: number, troubled_journeys: number, bodies: boolean}} LeftOut
 * @typedef {{command: string, version: string, packets: number, connections: number, publishes: number, deliveries: number,
 *   linked: number, damaged: boolean, notes: string[], headline: string | null, findings: Finding[], flows: Flow[],
 *   timeline: Timeline, left_out: LeftOut}} Summary
 */

/** @type {(summary: Summary) => HTMLElement[]} */
function tiles({ publishes, deliveries, linked, connections, findings, left_out }) {
  const share = deliveries ? `${number(Math.floor((1000 * linked) / deliveries) / 10)}%` : "–";
  return [
    ["publishes", number(publishes), ""],
    ["deliveries", number(deliveries), ""],
    ["tied to their publish", share, ""],
    ["connections", number(connections), ""],
    [
      findings.length === 1 ? "finding" : "findings",
      number(findings.length + left_out.findings),
      findings.length ? "bad" : "good",
    ],
  ].map(([label, value, color]) => html("div", "card", html("strong", color, value), html("span", "quiet", label)));
}

/** @type {(finding: Finding) => HTMLElement} */
function findingCard({ kind, certainty, text, advice, packets, next }) {
  const color = certainty === "certain" ? "bad" : "doubt";
  const card = html(
    "div",
    "card finding",
    html("h3", "", `${kind} `, html("span", `pill ${color}`, certainty)),
    html("p", "", text),
    html("p", "", html("b", "", "Fix: "), advice, html("span", "quiet", ` Packets ${packets.join(", ")}.`)),
    html("pre", "", next),
  );
  card.style.setProperty("--edge", `var(--${color})`);
  return card;
}

/** @type {(leftOut: LeftOut) => string[]} */
function omissions({ flows, findings, ordinary_journeys, troubled_journeys }) {
  /** @type {[number, string][]} */
  const counts = [
    [ordinary_journeys, "later messages without trouble"],
    [troubled_journeys, "later messages with trouble"],
    [flows, "quiet flows"],
    [findings, "lesser findings"],
  ];
  const listed = counts.filter(([count]) => count > 0).map(([count, what]) => `${number(count)} ${what}`);
  return listed.length
    ? [`To stay small, this page leaves out ${listed.join(", ")}. Totals and charts count everything.`]
    : [];
}

function render() {
  /** @type {Summary} */
  const summary = JSON.parse(part("summary").textContent ?? "");
  /** @type {Journey[]} */
  const journeys = JSON.parse(part("journeys").textContent ?? "");
  journeys.sort((first, second) => Number(first.time > second.time) - Number(first.time < second.time));

  const start = summary.timeline.start?.replace("T", " ").slice(0, 19);
  fill(part("subtitle"), {}, [
    html("code", "", summary.command),
    start && ` · from ${start} UTC`,
    ` · ${number(summary.packets)} packets`,
  ]);
  part("tiles").append(...tiles(summary));
  const notes = [...summary.notes, summary.headline, ...omissions(summary.left_out)];
  part("trust").append(...notes.map((note) => html("p", "", note)));
  const isWhole = !summary.damaged && summary.notes[0].startsWith("Capture complete");
  part("trust").style.setProperty("--edge", isWhole ? "var(--good)" : "var(--doubt)");
  part("findings").append(
    ...(summary.findings.length ? summary.findings.map(findingCard) : [html("p", "card", "None.")]),
  );
  part("charts").append(...charts(summary.timeline));
  part("flows").append(...flowGraph(summary.flows, messageTable(journeys)));
  const bodies = summary.left_out.bodies ? "Bodies are left out; --payload-bytes N includes them. " : "";
  part("left-out").append(`${bodies}Made by amqp-pcap ${summary.version}.`);
}

render();
