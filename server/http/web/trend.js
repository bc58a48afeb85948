// A model's medians over time.

import { html, svg } from "./dom.js";
import { byName, interval, moment, ms, threads } from "./format.js";
import { least, most, multiples, plot } from "./plot.js";

// As many as style.css has.
export const COLOURS = 8;
const [SECOND, MINUTE, HOUR, DAY] = [1e3, 60e3, 3600e3, 86400e3];
const STEPS = [
  ...[1, 2, 5, 15, 30].flatMap((n) => [n * SECOND, n * MINUTE]),
  ...[1, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14, 30, 91, 365].map((n) => n * DAY),
].sort((a, b) => a - b);
// Of a label above the plot.
const LONGEST_LABEL = 18;
const CHARACTER_WIDTH = 7;

// Groups the records that measured the same thing, the oldest first. A series' `name` leaves out
// what all of them share, and its `key` is unique.
export function seriesOf(records) {
  const partsOf = (record) => [record.device, threads(record), record.precision, record.shapes];
  const groups = new Map();
  for (const record of [...records].sort((a, b) => a.time_ms - b.time_ms)) {
    const key = JSON.stringify(partsOf(record));
    if (!groups.has(key)) groups.set(key, { key, parts: partsOf(record), records: [] });
    groups.get(key).records.push(record);
  }
  const all = [...groups.values()].sort((a, b) => byName(a.key, b.key));
  const varies = [0, 1, 2, 3].map((i) => i === 0 || all.some(({ parts }) => parts[i] !== all[0].parts[i]));
  return all.map((one) => ({ ...one, name: one.parts.filter((part, i) => part && varies[i]).join(" · ") }));
}

function timeTicks([from, to], width) {
  const rough = ((to - from) * 130) / width;
  const step = STEPS.find((candidate) => candidate >= rough) ?? rough;
  const style =
    step < MINUTE ? { timeStyle: "medium" }
    : step < HOUR ? { timeStyle: "short" }
    : step < DAY ? { month: "short", day: "numeric", hour: "numeric" }
    : step < 30 * DAY ? { month: "short", day: "numeric" }
    : { dateStyle: "medium" };
  const format = new Intl.DateTimeFormat(undefined, style).format;
  const zone = new Date(from).getTimezoneOffset() * MINUTE;
  return multiples(step, from - zone, to - zone).map((local) => [local + zone, format(local + zone)]);
}

// Each label stands where it was first used, if there is room. A newer one has the right of way.
function labelMarks(records, x, box) {
  const starts = new Map();
  for (const { label, time_ms } of records) {
    if (label) starts.set(label, Math.min(time_ms, starts.get(label) ?? Infinity));
  }
  let free = Infinity;
  return [...starts].sort((a, b) => b[1] - a[1]).map(([label, time]) => {
    const text = label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL - 1)}…` : label;
    const half = (text.length * CHARACTER_WIDTH) / 2;
    const middle = Math.min(x(time), box.right - half);
    if (middle + half > free) return false;
    free = middle - half - 8;
    return svg("g", { class: "label" },
      svg("path", { d: `M${x(time)} ${box.top - 6}V${box.bottom}` }),
      svg("text", { x: middle, y: box.top - 12, "text-anchor": "middle" }, text));
  });
}

function seriesMarks({ name, records, colour }, x, y) {
  const line = records.map((record) => `${x(record.time_ms)} ${y(record.median_ms)}`).join("L");
  const bars = records.map(({ time_ms, ci95_ms: [low, high] }) => `M${x(time_ms)} ${y(low)}V${y(high)}`);
  const about = (record) => [
    `${ms(record.median_ms)} (${interval(record.ci95_ms)})`, name, record.label, `${moment(record.time_ms)}, by ${record.user}`,
  ];
  const points = records.map((record) =>
    svg("circle", { cx: x(record.time_ms), cy: y(record.median_ms), r: records.length > 100 ? 2 : 3.5 },
      svg("title", {}, about(record).filter(Boolean).join("\n"))));
  return svg("g", { class: `series colour${colour}` },
    svg("path", { class: "interval", d: bars.join("") }), svg("path", { class: "line", d: `M${line}` }), points);
}

// Each series has a `colour`.
export function trendPlot(series, width) {
  const records = series.flatMap((one) => one.records);
  const moments = records.map((record) => record.time_ms);
  const pad = Math.max((most(moments) - least(moments)) * 0.03, SECOND);
  const span = [least(moments) - pad, most(moments) + pad];
  const times = records.flatMap((record) => [record.median_ms, ...record.ci95_ms]);
  const frame = { title: "Medians over time", width, height: 300, top: 30, span, ticks: timeTicks(span, width), times };
  return plot(frame, (x, y, box) => [labelMarks(records, x, box), series.map((one) => seriesMarks(one, x, y))]);
}

export const legend = (series) => html("ul", { class: "legend" }, series.map(({ name, colour }) =>
  html("li", {}, html("span", { class: `swatch colour${colour}` }), name)));
