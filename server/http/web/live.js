// The samples of running benchmarks.

import { card, html, muted, notice, svg } from "./dom.js";
import { byName, count, ms, number } from "./format.js";
import { CARD_PADDING, multiples, plot, roundStep } from "./plot.js";

// A benchmark of a whole fleet would otherwise push everything else out of sight.
const MOST_PLOTS = 6;
// As in style.css.
const GAP = 16;
const NARROWEST = 400;

function samplePlot(benchmark, median, width) {
  const times = benchmark.recent_ms;
  const span = [benchmark.count - times.length + 1, benchmark.count];
  const step = roundStep(Math.max(1, (times.length * 120) / width));
  const ticks = multiples(step, ...span).map((run) => [run, number(run)]);
  return plot({ title: "The time of each recent run", width, height: 150, span, ticks, times }, (x, y, box) => [
    svg("path", { class: "samples", d: times.map((time, i) => `M${x(span[0] + i)} ${y(time)}h0`).join("") }),
    svg("path", { class: "median", d: `M${box.left} ${y(median)}H${box.right}` }),
  ]);
}

function liveCard(benchmark, width) {
  const sorted = [...benchmark.recent_ms].sort((a, b) => a - b);
  const median = (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
  return card([benchmark.model, muted(" on "), benchmark.device], muted(benchmark.user),
    samplePlot(benchmark, median, width - CARD_PADDING),
    html("p", { class: "summary" }, html("strong", {}, ms(median)), " ",
      muted(`median of the last ${sorted.length}, of `, html("span", { class: "count" }, count(benchmark.count, "run")))),
    benchmark.readings.length > 0 && html("p", { class: "readings muted" }, benchmark.readings.join(" · ")));
}

export function livePlots(benchmarks, width) {
  const all = benchmarks.filter((benchmark) => benchmark.recent_ms.length > 0);
  if (all.length === 0) return [];
  const shown = all.sort((a, b) => byName(a.device, b.device)).slice(0, MOST_PLOTS);
  const columns = Math.max(1, Math.min(shown.length, Math.floor((width + GAP) / (NARROWEST + GAP))));
  const cards = shown.map((benchmark) => liveCard(benchmark, (width + GAP) / columns - GAP));
  const others = all.length - shown.length;
  return [html("div", { class: "cards" }, cards), others > 0 && notice(`Queues lists ${count(others, "more benchmark")}.`)];
}
