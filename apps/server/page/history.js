// The dialog that shows how the chosen adapter is learning, and its versions with their evidence.

import { adapters, refreshAdapters } from "./adapters.js";
import { describeAdapter, rollBack } from "./client.js";
import { curveView } from "./curve.js";
import { settings } from "./settings.js";
import { draw, h } from "./view.js";

const POLL_MS = 2000;
const ROUNDS_CHARTED = 6;
const CLAIMS = { answers: "Answers", style: "Style only" };

const dialog = document.getElementById("history");
const body = document.getElementById("history-body");
const problem = dialog.querySelector(".problem");
let timer = null;
let latest = 0; // numbers the requests, so that a slow answer cannot replace a later one

export function openHistory() {
  document.getElementById("history-title").textContent = adapters.chosen;
  draw(body, []);
  dialog.showModal();
  poll();
}

const poll = () => showResult(describeAdapter(adapters.chosen, settings));

async function showResult(request) {
  const number = ++latest;
  clearTimeout(timer);
  try {
    const adapter = await request;
    if (number !== latest) return;
    problem.textContent = "";
    draw(body, adapterView(adapter).filter(Boolean));
    if (dialog.open) timer = setTimeout(poll, POLL_MS);
  } catch (error) {
    if (number === latest) problem.textContent = error.message;
  }
}

function adapterView({ status, examples = 0, set_aside, version, versions = [], refused, round }) {
  const rounds = lineage(versions, version).map((made) => judgedRound(`v${made.version}`, made.evidence));
  if (refused) rounds.push(judgedRound("not published", refused));
  if (round) rounds.push({ label: "now", curve: round.curve, share: round.step / round.steps });
  const counts = `${examples} ${examples === 1 ? "example" : "examples"}${set_aside ? `, ${set_aside} set aside` : ""}`;
  return [
    h("p", { class: "counts" }, [counts]),
    h("p", { class: "state", role: "status" }, [status]),
    rounds.length > 0 && curveView(rounds.slice(-ROUNDS_CHARTED)),
    versions.length > 0 && tableView(versions, version),
  ];
}

// The version and its ancestors, the oldest first.
function lineage(versions, number) {
  const chain = [];
  for (let made = versions[number - 1]; made; made = versions[made.parent - 1]) chain.unshift(made);
  return chain;
}

function judgedRound(label, { curve, held_out_before, held_out_after }) {
  return { label, curve, before: held_out_before, after: held_out_after };
}

function tableView(versions, current) {
  const change = (from, to) => `${from.toFixed(2)} → ${to.toFixed(2)}`;
  const row = (version, title, texts) =>
    h("tr", { title }, [
      h("th", { scope: "row" }, [`v${version}`]),
      ...texts.map((text) => h("td", {}, [text])),
      h("td", {}, [version === current ? h("strong", {}, ["Current"]) : adapters.learning && useButton(version)]),
    ]);
  const rows = versions.map(({ version, evidence }) =>
    row(version, evidence.verdict, [
      CLAIMS[evidence.claim],
      String(evidence.trained_examples),
      change(evidence.held_out_before, evidence.held_out_after),
      change(evidence.general_base, evidence.general_after),
    ]),
  );
  const headings = ["Version", "Learned", "Trained on", "Held-out loss", "General loss", ""];
  return h("div", { class: "table" }, [
    h("table", {}, [
      h("thead", {}, [h("tr", {}, headings.map((text) => h("th", { scope: "col" }, [text])))]),
      h("tbody", {}, [...rows.reverse(), row(0, "The model without an adapter", ["Bare model", "", "", ""])]),
    ]),
  ]);
}

function useButton(version) {
  return h("button", { type: "button", "data-version": version, "aria-label": `Use version ${version}` }, ["Use"]);
}

body.addEventListener("click", (event) => {
  const version = event.target.closest("button")?.dataset.version;
  if (version) showResult(rollBack(adapters.chosen, Number(version), settings));
});
dialog.addEventListener("close", () => {
  clearTimeout(timer);
  refreshAdapters().catch(() => {});
});
document.getElementById("open-history").addEventListener("click", openHistory);
