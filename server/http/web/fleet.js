// The page of devices, queues and running benchmarks.

import { card, chip, code, filterBox, html, matches, muted, notice, table, update } from "./dom.js";
import { byName, duration, moment, number } from "./format.js";
import { livePlots } from "./live.js";

const state = (name, text = name) => html("span", { class: `state ${name}` }, text);
const stateOf = (device) => (!device.online ? "offline" : device.busy ? "busy" : "idle");
const labelsOf = (device) => Object.entries(device.labels).map(([key, value]) => `${key}=${value}`);

function totals({ devices, jobs }) {
  const tile = (text, items) =>
    html("div", { class: "card" }, html("strong", {}, number(items.length)), " ", muted(text));
  return [
    tile("online", devices.filter((device) => device.online)),
    tile("busy", devices.filter((device) => device.busy)),
    tile("offline", devices.filter((device) => !device.online)),
    tile("waiting", jobs.filter((job) => job.place > 0)),
  ];
}

function jobTable({ jobs }) {
  if (jobs.length === 0) return notice("Nothing is running or waiting.");
  return table([
    ["Device", (job) => job.device, "name"],
    ["State", (job) => (job.place > 0 ? state("waiting", `waiting, ${job.place} ahead`) : state("busy", "running"))],
    ["User", (job) => job.user],
    ["Model", (job) => job.model],
    ["Kind", (job) => job.kind],
    ["Job", (job) => muted(job.id)],
    ["For", (job) => duration(job.age_ms), "number"],
  ], jobs);
}

function deviceTable({ devices, now_ms }, filter) {
  if (devices.length === 0) {
    return notice("No agent has joined. On a device, run ", code("ferry-agent --join HUB:PORT"), ".");
  }
  const textOf = (d) => [d.id, stateOf(d), d.name, d.target, d.version, ...labelsOf(d)].join(" ");
  const shown = devices.filter((device) => matches(filter, textOf(device)));
  if (shown.length === 0) return notice("No device matches the filter.");
  const lastSeen = ({ online, last_seen_ms }) => !online &&
    html("div", { class: "muted", title: moment(last_seen_ms) }, `last seen ${duration(now_ms - last_seen_ms)} ago`);
  return table([
    ["Device", (device) => device.id, "name"],
    ["State", (device) => [state(stateOf(device)), lastSeen(device)]],
    ["Hardware", (device) => [device.name, device.emulated && muted(" (emulated)")]],
    ["Target", (device) => device.target],
    ["Labels", (device) => labelsOf(device).map(chip)],
    ["Version", (device) => device.version, "number"],
  ], shown.sort((a, b) => byName(a.id, b.id)));
}

export function fleetPage() {
  let latest;
  const tiles = html("div", { id: "totals" });
  const live = html("div", { id: "live" });
  const jobs = html("div", { id: "jobs" });
  const devices = html("div", { id: "devices" });
  const filter = filterBox("Filter devices", () => latest && show(latest));

  function show(fleet) {
    latest = fleet;
    update(tiles, totals(fleet));
    update(live, livePlots(fleet.benchmarks, live.clientWidth));
    update(jobs, jobTable(fleet));
    update(devices, deviceTable(fleet, filter));
  }
  return { element: html("div", {}, tiles, live, card("Queues", false, jobs), card("Devices", filter, devices)), show };
}
