// Draws the page, and draws it again for each selection.

/**
 * Each list that the reader has opened has the number of times that they asked for more.
 * @type {Map<string, number>}
 */
const unfolded = new Map();
const searchBox = /** @type {HTMLInputElement} */ (part("search"));

/** @type {(name: string) => void} */
function unfold(name) {
  addTo(unfolded, name, 1);
  draw();
}

/** @type {(name: string) => void} */
function toggleFold(name) {
  if (!unfolded.delete(name)) unfolded.set(name, 1);
  draw();
}

const everything = pick({}).counts;

/** @type {(picked: Picked) => HTMLElement[]} */
function tiles({ counts, choice }) {
  const isNarrowed = Object.keys(choice).length > 0;
  /** @type {(id: string, value: string, color: string, label: string) => HTMLElement} */
  const tile = (id, value, color, label) =>
    html("div", "card", fill(html("strong", color, value), { id }), html("span", "quiet", label));
  /** @type {(kind: string, label: string, color?: string) => HTMLElement} */
  const amount = (kind, label, color = "") =>
    tile(
      `total-${kind}`,
      number(total(counts, kind)),
      total(counts, kind) ? color : "",
      isNarrowed ? `of ${number(total(everything, kind))} ${label}` : label,
    );
  const deliveries = total(counts, "delivery");
  const tied = total(counts.filter(({ way }) => TIED.includes(way.detail ?? "")));
  const failed = total(counts.filter(({ way }) => way.kind !== "loss" && tone(way.outcome) === "bad"));
  const findings = summary.findings.length + summary.left_out.findings;
  const isCertain = counts.every(({ way }) => way.outcome !== "likely lost");
  return [
    tile(
      "total-findings",
      number(findings),
      findings ? "bad" : summary.filtered ? "" : "good",
      `${findings === 1 ? "finding" : "findings"}${summary.filtered ? " within the filters" : ""}`,
    ),
    amount("publish", total(everything, "publish") === 1 ? "publish" : "publishes"),
    amount("delivery", total(everything, "delivery") === 1 ? "delivery" : "deliveries"),
    amount("loss", isCertain ? "seen to be lost" : "lost, or likely so", "bad"),
    tile("total-failed", number(failed), failed ? "bad" : "", "refused or given back"),
    tile(
      "total-tied",
      deliveries ? `${number(Math.floor((1000 * tied) / deliveries) / 10)}%` : "–",
      "",
      "tied to their publish",
    ),
  ];
}

/** @type {(picked: Picked) => Child[]} */
function caveats({ choice, doubtful }) {
  return [
    choice.search &&
      html(
        "p",
        "card edge-doubt",
        `All figures count only what the search found. Not searched: ${unsearched().join("; ")}.`,
      ),
    doubtful > 0 &&
      html(
        "p",
        "card edge-doubt",
        `Up to ${number(doubtful)} more may belong here. They were counted without some names, to keep the page small.`,
      ),
  ];
}

function draw() {
  const picked = pick(currentChoice());
  const focused = document.activeElement;
  const area = focused?.parentElement?.closest("[id]")?.id;
  const key = focused?.getAttribute("data-key");
  if (searchBox.value.trim() !== (picked.choice.search ?? "")) searchBox.value = picked.choice.search ?? "";
  // The charts come first, as measuring their room is quickest before anything has changed.
  show("charts", ...charts(picked));
  show("selection", ...selectionBar(picked));
  show("tiles", ...tiles(picked));
  show("caveats", ...caveats(picked));
  show("findings", ...findingList(picked));
  if (summary.findings.length === 0) show("busiest", ...busiestQueues(picked));
  show("flows", ...flowGraph(picked));
  show("facets", ...facets(picked));
  show("result", ...resultLines(picked));
  show("messages", ...messageTable(picked));
  show("views", lossView(picked), queueView(picked), consumerView(picked), federationView(picked));
  if (key && !focused?.isConnected) restoreFocus(area ?? "selection", key);
}

/**
 * Gives the focus to the control that had it, or else to one near it.
 * @type {(area: string, key: string) => void}
 */
function restoreFocus(area, key) {
  const controls = /** @type {HTMLElement[]} */ ([
    ...(document.getElementById(area)?.querySelectorAll("[data-key]") ?? []),
  ]);
  const control = controls.find((own) => own.dataset.key === key) ?? controls.at(-1);
  (control ?? part("selection")).focus({ preventScroll: true });
}

function drawFrame() {
  const { command, flags, filtered, period_us, packets, connections, notes, headline, damaged } = summary;
  const period =
    period_us &&
    `${localTime(period_us[0]).slice(0, 19)} to ${clock(period_us[1])} ${ZONE} (${duration(period_us[1] - period_us[0])})`;
  const facts = [period, counted(packets, "packet"), counted(connections, "connection")].filter(Boolean);
  show("subtitle", html("code", "", [command, ...flags.map(flagText)].join(" ")), ` · ${facts.join(" · ")}`);
  if (filtered) {
    const line = html("code", "", flags.map(flagText).join(" "));
    show(
      "shaped",
      html("p", "card edge-doubt", html("b", "", "This page shows only what passes "), line, `. ${headline ?? ""}`),
    );
  }
  const isWhole = !damaged && notes[0]?.startsWith("Capture complete");
  const lines = [...notes, headline].map((note) => html("p", "", note));
  show(
    "trust",
    html("h2", "", "How far to trust this capture"),
    html("div", `card edge-${isWhole ? "good" : "doubt"}`, ...lines),
  );
  // It goes below the shorter column.
  if (summary.findings.length > 1) part("over-time").append(part("trust"));
  const bodies = summary.payload_bytes ? "" : "Bodies are left out; --payload-bytes N includes them. ";
  show("footer", `${bodies}Made by amqp-pcap ${summary.version}.`);
}

searchBox.addEventListener("input", () => {
  const choice = currentChoice();
  // A whole search is one step to undo.
  choose({ ...choice, search: searchBox.value.trim() || undefined }, choice.search !== undefined);
});
addEventListener("popstate", draw);
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  // A phone changes only the height as it scrolls.
  if (innerWidth !== drawnWidth) draw();
  drawnWidth = innerWidth;
});
drawFrame();
draw();
