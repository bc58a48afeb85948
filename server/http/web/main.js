// Shows the page that the address names, and keeps it up to date.

import { html, update } from "./dom.js";
import { fleetPage } from "./fleet.js";
import { moment } from "./format.js";
import { historyPage } from "./history.js";
import { ask } from "./hub.js";
import { modelsPage } from "./models.js";
import { profilesPage } from "./profiles.js";

// make(parameters) gives {element, show(fleet)}, and show() is called with each /api/fleet.
const PAGES = [
  { name: "fleet", title: "Fleet", make: fleetPage },
  { name: "history", title: "History", make: historyPage },
  { name: "profiles", title: "Profiles", make: profilesPage },
  { name: "models", title: "Models", make: modelsPage },
];
// Asking again and again holds none of the six connections that a browser's tabs share.
const POLL_MS = 1000;
const LIVE_POLL_MS = 400;

const find = (selector) => document.querySelector(selector);
let page, fleet, heardAt;

// An address is "#NAME?PARAMETERS".
function navigate() {
  const [, name, parameters] = location.hash.match(/^#?([^?]*)\??(.*)/);
  const chosen = PAGES.find((entry) => entry.name === name) ?? PAGES[0];
  update(find("nav"), PAGES.map((entry) =>
    html("a", { href: `#${entry.name}`, "aria-current": entry === chosen && "page" }, entry.title)));
  document.title = `${chosen.title} · TensorFerry`;
  page = chosen.make(new URLSearchParams(parameters));
  find("main").replaceChildren(page.element);
  if (fleet) refresh(() => fleet);
}

async function refresh(getFleet) {
  let trouble = "";
  try {
    fleet = await getFleet();
    find("#about").textContent = [fleet.user, `hub ${fleet.version}`].filter(Boolean).join(" · ");
    find("#sign-out").hidden = fleet.user === null;
    await page.show(fleet);
  } catch (error) {
    const age = heardAt ? ` This is how things stood at ${moment(heardAt)}.` : "";
    trouble = `Lost the hub: ${error.message}.${age} Trying again.`;
  }
  const lost = find("#lost");
  if (lost.textContent !== trouble) lost.textContent = trouble;
  lost.hidden = !trouble;
}

async function askFleet() {
  const answer = await ask("fleet");
  heardAt = Date.now();
  return answer;
}

async function poll() {
  if (!document.hidden) await refresh(askFleet);
  setTimeout(poll, fleet?.benchmarks.length ? LIVE_POLL_MS : POLL_MS);
}

addEventListener("hashchange", navigate);
navigate();
poll();
