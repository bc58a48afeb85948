// The frame of a plot: scales, a grid, and the axes' labels.

import { svg } from "./dom.js";

// Between a card's edge and its contents, on both sides together.
export const CARD_PADDING = 34;
const MARGIN = { left: 64, right: 14, bottom: 24 };
// Times that differ by more than this factor get a logarithmic axis.
const LOG_ABOVE = 30;

export const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
export const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

// The multiples of `step` from `low` to `high`.
export function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

// 1, 2 or 5 times a power of ten, and no less than `rough`.
export function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

// `share` takes a time to its height, from 0 to 1. A linear axis starts at 0, so that a small change
// looks small.
function timeAxis(times) {
  const [low, high] = [least(times), Math.max(most(times), 1e-6)];
  if (low > 0 && high > low * LOG_ABOVE) {
    const [bottom, top] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
    const share = (time) => (Math.log10(time) - bottom) / (top - bottom);
    return { share, ticks: multiples(1, bottom, top).map((power) => 10 ** power) };
  }
  const step = roundStep(high / 4);
  const steps = Math.ceil(high / step);
  const share = (time) => Math.max(time, 0) / (steps * step);
  return { share, ticks: multiples(1, 0, steps).map((i) => i * step) };
}

// Plots milliseconds over `span`, a pair of numbers. `ticks` are pairs of such a number and its
// text, and `times` all the values that must fit. draw(x, y, box) gives the marks, where x and y
// take values to pixels.
export function plot({ title, width, height, top = 10, span: [from, to], ticks, times }, draw) {
  const box = { left: MARGIN.left, right: width - MARGIN.right, top, bottom: height - MARGIN.bottom };
  const axis = timeAxis(times);
  const pixel = (value) => Math.round(value * 10) / 10;
  const x = (value) => pixel(box.left + ((value - from) / (to - from || 1)) * (box.right - box.left));
  const y = (time) => pixel(box.bottom - axis.share(time) * (box.bottom - box.top));

  const grid = axis.ticks.map((time) => [
    svg("path", { class: "grid", d: `M${box.left} ${y(time)}H${box.right}` }),
    svg("text", { x: box.left - 8, y: y(time) + 4, "text-anchor": "end" }, `${+time.toPrecision(3)} ms`),
  ]);
  const captions = ticks.filter(([value]) => x(value) < width - 30).map(([value, text]) =>
    svg("text", { x: x(value), y: height - 6, "text-anchor": "middle" }, text));
  return svg("svg", { class: "plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    svg("g", {}, grid, captions), svg("g", {}, draw(x, y, box)));
}
