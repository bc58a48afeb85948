// Each kernel's speed against its arithmetic for each byte, under the device's ceilings.

import { notice, svg } from "./dom.js";
import { least, most, multiples } from "./plot.js";

const HEIGHT = 320;

// Whole powers of ten that cover the values, and the pixel of a value.
function logAxis(values, from, to) {
  const low = Math.floor(Math.log10(least(values)));
  const high = Math.max(Math.ceil(Math.log10(most(values))), low + 1);
  const pixel = (value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from);
  return { pixel, ticks: multiples(1, low, high).map((power) => 10 ** power) };
}

// mark(tag, kernel, attributes) makes a kernel's element.
export function roofline({ kernels, ceiling }, total, width, mark) {
  const points = kernels
    .map((kernel) => ({ kernel, intensity: kernel.flops / kernel.bytes, speed: kernel.flops / kernel.ms / 1e6 }))
    .filter(({ intensity, speed }) => [intensity, speed].every((value) => value > 0 && value < Infinity));
  const roofs = ceiling.bandwidths.filter((roof) => roof.gb_per_s > 0);
  if (points.length === 0 || !(ceiling.gflops > 0)) return notice("No kernel does any arithmetic.");

  const [left, right, top, bottom] = [96, width - 14, 18, HEIGHT - 24];
  const ridge = (roof) => ceiling.gflops / roof.gb_per_s;
  const x = logAxis([...points.map((point) => point.intensity), ...roofs.map(ridge)], left, right);
  const y = logAxis([...points.map((point) => point.speed), ceiling.gflops], bottom, top);
  const text = (value) => `${+value.toPrecision(3)}`;
  const grid = [
    y.ticks.map((speed) => [
      svg("path", { class: "grid", d: `M${left} ${y.pixel(speed)}H${right}` }),
      svg("text", { x: left - 8, y: y.pixel(speed) + 4, "text-anchor": "end" }, `${text(speed)} GFLOP/s`),
    ]),
    x.ticks.map((intensity, i) =>
      svg("text", { x: x.pixel(intensity), y: HEIGHT - 6, "text-anchor": i + 1 < x.ticks.length ? "middle" : "end" },
        `${text(intensity)} FLOP/byte`)),
  ];
  const peak = y.pixel(ceiling.gflops);
  const lines = roofs.map((roof) => {
    const start = Math.max(x.ticks[0], y.ticks[0] / roof.gb_per_s);
    const d = `M${x.pixel(start)} ${y.pixel(start * roof.gb_per_s)}L${x.pixel(ridge(roof))} ${peak}H${right}`;
    return svg("path", { class: "roof", d });
  });
  const caption = `${text(ceiling.gflops)} GFLOP/s; from the nearest memory out, ${roofs.map((roof) => text(roof.gb_per_s)).join(", ")} GB/s`;
  const dots = points.map(({ kernel, intensity, speed }) =>
    mark("circle", kernel, { cx: x.pixel(intensity), cy: y.pixel(speed), r: 2.5 + 18 * Math.sqrt(kernel.ms / total) }));
  return svg("svg", { class: "plot", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": "Roofline" },
    svg("g", {}, grid, lines, svg("text", { x: left + 8, y: top - 6 }, caption)), svg("g", {}, dots));
}
