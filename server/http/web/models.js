// The page of served models.

import { card, chip, code, html, muted, notice, table, update } from "./dom.js";
import { moment, ms, number } from "./format.js";
import { ask } from "./hub.js";

// As in style.css.
const COLOURS = { ready: "idle", loading: "waiting", unable: "offline" };

const figure = (value, text) => html("div", {}, html("strong", {}, value), " ", muted(text));

// Rates and means are of the requests since the page last asked.
function figures(model, before, seconds) {
  const since = (field) => model[field] - before[field];
  const answered = since("succeeded");
  const mean = (field) => (answered > 0 ? ms(since(field) / answered / 1e6) : "–");
  return html("div", { class: "figures" },
    figure(number(answered / seconds), "a second"),
    figure(mean("queue_time_ns"), "queued"),
    figure(mean("device_time_ns"), "on the device"),
    model.max_batch > 1 && figure(since("executions") > 0 ? (answered / since("executions")).toFixed(1) : "–", "in a batch"),
    figure(number(model.waiting), "waiting"),
    figure(number(model.succeeded), "answered"),
    figure(number(model.failed), "failed"));
}

function replicaTable({ replicas }) {
  if (replicas.length === 0) return notice("No device that it selects has joined.");
  return table([
    ["Device", (replica) => replica.device, "name"],
    ["State", (replica) => [html("span", { class: `state ${COLOURS[replica.state]}` }, replica.state),
      replica.reason && html("div", { class: "muted" }, replica.reason)]],
    ["Answered", (replica) => number(replica.requests), "number"],
  ], replicas);
}

const modelCard = (model, before, seconds) =>
  card([model.name, muted(` version ${model.version}`)], muted(`${model.source} · ${model.user} · ${moment(model.time_ms)}`),
    model.trouble && notice(model.trouble),
    html("p", {}, model.inputs.map(chip), muted(" gives "), model.outputs.map(chip)),
    figures(model, before, seconds),
    replicaTable(model));

export function modelsPage() {
  const element = html("div", { id: "served" });
  let last = { models: [], at: 0 };

  async function show() {
    const now = { ...(await ask("served")), at: performance.now() };
    const before = (model) => last.models.find((old) =>
      old.name === model.name && old.version === model.version && old.succeeded <= model.succeeded) ?? model;
    update(element, now.models.length > 0
      ? now.models.map((model) => modelCard(model, before(model), (now.at - last.at) / 1000))
      : card("Models", false, notice("Nothing is served. Run ", code("ferry publish MODEL --name NAME"), ".")));
    last = now;
  }
  return { element, show };
}
