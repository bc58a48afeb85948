// A model's latest result on each device, side by side.

import { chip, html, muted, svg, table } from "./dom.js";
import { byName, interval, moment, ms, threads } from "./format.js";
import { most } from "./plot.js";

function bar({ median_ms, ci95_ms: [low, high] }, longest) {
  const percent = (time) => `${(100 * time) / (longest || 1)}%`;
  return svg("svg", { height: 14, "aria-hidden": true },
    svg("rect", { width: percent(median_ms), height: 14, rx: 2 }),
    svg("line", { x1: percent(low), x2: percent(high), y1: 7, y2: 7 }));
}

function ranking(records) {
  const fastest = records[0].median_ms;
  const longest = most(records.map((record) => record.ci95_ms[1]));
  return table([
    ["Device", (record) => [record.device, " ", muted(threads(record))], "name"],
    ["", (record) => bar(record, longest), "bar"],
    ["Median", (record) => html("span", { title: interval(record.ci95_ms) }, ms(record.median_ms)), "number"],
    ["Relative", (record) => (fastest > 0 ? `${(record.median_ms / fastest).toFixed(2)}×` : ""), "number"],
    ["Label", (record) => record.label && chip(record.label)],
    ["Measured", (record) => muted(moment(record.time_ms)), "number"],
  ], records);
}

// Only results of the same shapes and precision did the same work, so each such group is ranked apart.
export function comparison(records) {
  const groups = new Map();
  for (const record of [...records].sort((a, b) => a.median_ms - b.median_ms)) {
    const work = [record.shapes, record.precision].filter(Boolean).join(" · ");
    if (!groups.has(work)) groups.set(work, []);
    groups.get(work).push(record);
  }
  return [...groups.keys()].sort(byName).flatMap((work) => [html("h3", {}, work), ranking(groups.get(work))]);
}
