// Keeps the graph, the grid and the chosen cell's details up to date.

import { get } from "./api.js";
import { SIGNS, airflowLink, badge, html } from "./dom.js";
import { drawGraph } from "./graph.js";
import { drawGrid, markChosen } from "./grid.js";
import { openRerun } from "./rerun.js";

const STALE = "A DAG that it waits for has run again since.";
const part = (id) => document.getElementById(id);
const query = new URLSearchParams(location.search);
const range = part("range").elements;
let data, chosen, shownRuns, timer;

function drawChoice() {
  const settled = data.days.findLast((_, index) => data.rows.filter((row) => row.cells[index]).length * 2 > data.rows.length);
  const day = chosen?.day ?? settled ?? data.days.at(-1);
  part("graph-day").textContent = `for ${day}`;
  drawGraph(part("graph"), data, day, (dagId) => choose(dagId, day));
  markChosen(part("grid"), chosen);
}

function runLine(run, several) {
  return html(
    "li",
    {},
    badge(run.state),
    several && html("time", {}, run.label.slice(11)),
    html("span", {}, run.cause ?? (run.state === "stale" && STALE)),
    run.log && airflowLink(run.log, "Log"),
    run.run && airflowLink(run.run, "Run"),
  );
}

async function loadRuns() {
  const asked = chosen;
  const answer = await get("cell", asked).catch((error) => ({ runs: [], problem: error.message }));
  if (asked !== chosen || JSON.stringify(answer) === shownRuns) return;
  shownRuns = JSON.stringify(answer);
  const { runs, more, problem } = answer;
  const last = problem ?? (runs.length ? more && `And ${more} more.` : "No run is due on this day.");
  const lines = runs.map((run) => runLine(run, run.label !== asked.day));
  part("runs").replaceChildren(...lines, ...(last ? [html("li", {}, last)] : []));
}

function choose(dagId, day) {
  [chosen, shownRuns] = [{ dag_id: dagId, day }, ""];
  const allowed = data.rows.find((row) => row.dag_id === dagId).may_rerun;
  const title = allowed ? "" : "You may not edit the runs of this DAG.";
  Object.assign(part("open-rerun"), { hidden: false, disabled: !allowed, title });
  part("detail-title").textContent = `${dagId} on ${day}`;
  part("notice").textContent = "";
  part("runs").replaceChildren();
  drawChoice();
  loadRuns();
}

function draw(fresh) {
  const isFirst = !data;
  data = fresh;
  drawGrid(part("grid"), data, choose);
  drawChoice();
  if (isFirst) {
    [range.first.value, range.last.value] = [data.days[0], data.days.at(-1)];
    part("grid").scrollLeft = part("grid").scrollWidth;
  }
}

async function refresh() {
  const began = performance.now();
  try {
    if (!data || !document.hidden) {
      const fresh = await get("grid", query);
      if (JSON.stringify(fresh) !== JSON.stringify(data)) draw(fresh);
      if (chosen) await loadRuns();
      part("problem").textContent = "";
    }
  } catch (error) {
    part("problem").textContent = data ? `${error.message} What you see may be out of date.` : error.message;
    if (!data) part("grid").replaceChildren();
  }
  // However large the grid, an open page keeps the API server busy for a tenth of the time at most.
  clearTimeout(timer);
  timer = setTimeout(refresh, Math.max(5000, 9 * (performance.now() - began)));
}

part("open-rerun").addEventListener("click", () =>
  openRerun(chosen, (count) => {
    part("notice").textContent = `Started ${count} ${count === 1 ? "run" : "runs"}.`;
    refresh();
  }),
);
part("legend").append(...Object.keys(SIGNS).map(badge));
[range.first.value, range.last.value] = [query.get("first"), query.get("last")];
range.unlinked.checked = query.get("unlinked") === "true";
refresh();
