// The page of profiles: where one model's time goes on one device.

import { card, code, html, muted, notice, svg, table, update } from "./dom.js";
import { count, moment, ms, threads } from "./format.js";
import { ask } from "./hub.js";
import { CARD_PADDING, multiples, roundStep } from "./plot.js";
import { roofline } from "./roofline.js";

const SLOWEST_SHOWN = 30;
const COLOURS = { compute: "colour0", memory: "colour1", "": "colour3" };

const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const rate = (amount, kernel) => (kernel.bound && kernel.ms > 0 ? (amount / kernel.ms / 1e6).toFixed(1) : "");
const tooltip = (kernel) => svg("title", {}, [`${kernel.name}: ${ms(kernel.ms)}`, ...kernel.nodes.slice(0, 8)].join("\n"));
const mark = (tag, kernel, attributes) =>
  svg(tag, { class: `kernel ${COLOURS[kernel.bound] ?? ""}`, ...attributes }, tooltip(kernel));

// Each kernel is as wide as its time, and as tall as its share of the ceiling.
function timeline(kernels, total, width) {
  const [left, right, top, bottom] = [44, width - 14, 8, 128];
  const x = (time) => left + (time / (total || 1)) * (right - left);
  const y = (share) => bottom - Math.min(Math.max(share, 0.03), 1) * (bottom - top);
  let start = 0;
  const bars = kernels.map((kernel) => {
    const from = x(start);
    start += kernel.ms;
    return mark("rect", kernel, { x: from, width: x(start) - from, y: y(kernel.ceiling_share), height: bottom - y(kernel.ceiling_share) });
  });
  const grid = [0.5, 1].map((share) => [
    svg("path", { class: "grid", d: `M${left} ${y(share)}H${right}` }),
    svg("text", { x: left - 8, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
  ]);
  const ticks = multiples(roundStep((total || 1) / 8), 0, total).map((time) =>
    svg("text", { x: x(time), y: bottom + 18, "text-anchor": "middle" }, `${+time.toPrecision(3)} ms`));
  return svg("svg", { class: "plot", viewBox: `0 0 ${width} ${bottom + 24}`, role: "img", "aria-label": "Timeline" },
    svg("g", {}, grid, ticks), svg("g", {}, bars));
}

function slowest(kernels, total) {
  return table([
    ["Nodes", (kernel) => [kernel.nodes[0] ?? "", " ", kernel.nodes.length > 1 && muted(`and ${kernel.nodes.length - 1} more`)], "name"],
    ["Kernel", (kernel) => muted(kernel.name)],
    ["Time", (kernel) => ms(kernel.ms), "number"],
    ["Of all", (kernel) => percent(kernel.ms / (total || 1)), "number"],
    ["GFLOP/s", (kernel) => rate(kernel.flops, kernel), "number"],
    ["GB/s", (kernel) => rate(kernel.bytes, kernel), "number"],
    ["Ceiling", (kernel) => kernel.bound && `${percent(kernel.ceiling_share)} of ${kernel.bound}`, "number"],
  ], [...kernels].sort((a, b) => b.ms - a.ms).slice(0, SLOWEST_SHOWN));
}

function cards(profile, width) {
  const { kernels } = profile;
  const total = kernels.reduce((sum, kernel) => sum + kernel.ms, 0);
  const key = html("span", {}, ["compute", "memory"].map((bound) =>
    muted(" ", html("span", { class: `swatch ${COLOURS[bound]}` }), `bound by ${bound} `)));
  return [
    profile.warnings.map((warning) => notice(warning)),
    card("Timeline", key, html("div", { id: "timeline" }, timeline(kernels, total, width))),
    card("Roofline", muted("a larger dot takes more of the time"),
      html("div", { id: "roofline" }, roofline(profile, total, width, mark))),
    card("The slowest kernels", muted(`of ${count(kernels.length, "kernel")}`), slowest(kernels, total)),
  ].flat();
}

export function profilesPage(parameters) {
  const nameOf = (entry) => [entry.model, entry.device, threads(entry)].filter(Boolean).join(" · ");
  let [profile, shown, drawnWidth] = [null, null, 0];
  const chooser = html("select", { "aria-label": "Profile", hidden: true });
  const about = muted();
  const body = html("div", { class: "stack" });
  const element = html("div", {}, html("div", { class: "controls" }, chooser, about), body);

  async function show() {
    const { profiles } = await ask("profiles");
    const entry = profiles.find((each) => nameOf(each) === parameters.get("of")) ?? profiles[0];
    update(chooser, profiles.map((each) => html("option", { value: nameOf(each) }, nameOf(each))));
    chooser.hidden = !entry;
    if (!entry) return update(body, notice("There is no profile. Run ", code("ferry profile MODEL"), " through this hub."));
    if (entry.sequence === shown && body.clientWidth === drawnWidth) return;
    if (entry.sequence !== shown) profile = await ask("profile", { sequence: entry.sequence });
    [shown, drawnWidth, chooser.value] = [entry.sequence, body.clientWidth, nameOf(entry)];
    about.textContent = `${ms(profile.total_ms)} a run · by ${profile.user}, ${moment(profile.time_ms)}`;
    update(body, cards(profile, drawnWidth - CARD_PADDING));
  }

  chooser.addEventListener("change", () => {
    location.hash = `profiles?${new URLSearchParams({ of: chooser.value })}`;
  });
  return { element, show };
}
