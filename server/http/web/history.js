// The page of one model's benchmarks.

import { comparison } from "./compare.js";
import { card, code, filterBox, html, matches, muted, notice, update } from "./dom.js";
import { count, threads } from "./format.js";
import { ask } from "./hub.js";
import { COLOURS, legend, seriesOf, trendPlot } from "./trend.js";

const textOf = (record) => [record.device, threads(record), record.precision, record.shapes].join(" ");

function trend(records, width) {
  const all = seriesOf(records);
  const shown = all.slice(0, COLOURS).map((one, colour) => ({ ...one, colour }));
  const rest = all.length > COLOURS && notice(`These are ${COLOURS} of ${all.length} series. The filter finds the others.`);
  return [trendPlot(shown, width), legend(shown), rest];
}

export function historyPage(parameters) {
  let model = parameters.get("model");
  // The hub's count of records when these were read.
  let total = null;
  let [records, latest, drawnWidth] = [[], [], 0];

  const chooser = html("select", { "aria-label": "Model" });
  const filter = filterBox("Filter by device, threads or shape", draw);
  const older = html("button", { hidden: true }, "Load older results");
  const tally = muted();
  const plot = html("div", { id: "trend" });
  const compared = html("div", { id: "compared" });
  const element = html("div", {},
    html("div", { class: "controls" }, chooser, filter, tally, older),
    card("Over time", muted("median, and its 95% interval"), plot),
    card("Devices compared", muted("the latest result on each"), compared));

  function draw() {
    drawnWidth = plot.clientWidth;
    tally.textContent = count(records.length, "result");
    const nothing = () => latest.length > 0 ? notice("No result matches the filter.")
      : model ? notice(`The history has nothing of ${model}.`)
      : notice("The history is empty. Run ", code("ferry bench MODEL --label NAME"), " through this hub.");
    const [past, last] = [records, latest].map((list) => list.filter((record) => matches(filter, textOf(record))));
    update(plot, past.length > 0 ? trend(past, drawnWidth) : nothing());
    update(compared, last.length > 0 ? comparison(last) : nothing());
  }

  // Adds the newest records that are below `before`, if it is given.
  async function load(before) {
    const answer = await ask("history", before ? { model, before } : { model });
    const oldest = (list) => list.at(-1)?.sequence ?? Infinity;
    const merged = new Map([...records, ...answer.records].map((record) => [record.sequence, record]));
    const joins = before || !answer.more || oldest(answer.records) <= records[0]?.sequence;
    records = joins ? [...merged.values()].sort((a, b) => b.sequence - a.sequence) : answer.records;
    if (oldest(answer.records) <= oldest(records)) older.hidden = !answer.more;
  }

  async function show(fleet) {
    if (fleet.records !== total) {
      const { models } = await ask("models");
      model ||= models[0];
      update(chooser, models.map((name) => html("option", { value: name }, name)));
      chooser.value = model;
      chooser.hidden = models.length === 0;
      if (model) [{ records: latest }] = await Promise.all([ask("latest", { model }), load()]);
      total = fleet.records;
      draw();
    } else if (plot.clientWidth !== drawnWidth) draw();
  }

  chooser.addEventListener("change", () => {
    location.hash = `history?${new URLSearchParams({ model: chooser.value })}`;
  });
  older.addEventListener("click", () => load(records.at(-1).sequence).then(draw, (error) => {
    tally.textContent = `Could not load older results: ${error.message}.`;
  }));
  return { element, show };
}
