// Keeps the graph, the grid and the chosen cell's details up to date.

import { refreshAlerts } from "./alerts.js";
import { get } from "./api.js";
import { SIGNS, airflowLink, badge, count, html } from "./dom.js";
import { changeLines, factLines, ranAgainLine } from "./facts.js";
import { drawGraph } from "./graph.js";
import { drawGrid, markChosen } from "./grid.js";
import { openRerun } from "./rerun.js";

const part = (id) => document.getElementById(id);
const query = new URLSearchParams(location.search);
const range = part("range").elements;
const charts = new Map(query.getAll("chart").map((dagId) => [dagId, {}]));
let data, chosen, shownRuns, timer;

function drawChoice() {
  const settled = data.days.findLast((_, index) => data.rows.filter((row) => row.cells[index]).length * 2 > data.rows.length);
  const day = chosen?.day ?? settled ?? data.days.at(-1);
  part("graph-day").textContent = `for ${day}`;
  drawGraph(part("graph"), data, day, (dagId) => choose(dagId, day));
  markChosen(part("grid"), chosen);
}

const reasonOf = ({ reason, file }) => (file && !reason.includes(file) ? `${reason} The file is ${file}.` : reason);

function runLine(run, several) {
  const { root } = run;
  const sentences = [
    reasonOf(run),
    run.left_out && `It leaves out ${count(run.left_out, "period")} before the upstream's first day that nobody has run.`,
    run.state === "stale" && run.will_rerun && "It will run again by itself.",
  ];
  return html(
    "li",
    {},
    badge(run.state),
    several && html("time", {}, run.label.slice(11)),
    html(
      "div",
      { class: "story" },
      sentences.some(Boolean) && html("div", {}, sentences.filter(Boolean).join(" ")),
      root && html("div", {}, html("b", {}, "Root cause: "), `${root.dag_id} ${root.label} (${root.state}). ${reasonOf(root)}`),
      ...changeLines(run),
      ...factLines(run.facts),
      run.ran_again && ranAgainLine(run.ran_again),
    ),
    run.log && airflowLink(run.log, "Log"),
    run.run && airflowLink(run.run, "Run"),
  );
}

function planLine({ dag_id, who, total, left }) {
  const bar = html("progress", { max: total, value: total - left });
  return html("li", {}, bar, `${dag_id}, asked for by ${who}: ${total - left} of ${count(total, "run")} started`);
}

async function loadRuns() {
  const asked = chosen;
  const answer = await get("api/cell", asked).catch((error) => ({ runs: [], problem: error.message }));
  if (asked !== chosen || JSON.stringify(answer) === shownRuns) return;
  shownRuns = JSON.stringify(answer);
  const { runs, more, problem } = answer;
  const last = problem ?? (runs.length ? more && `And ${more} more.` : "No run is due on this day.");
  const lines = runs.map((run) => runLine(run, run.label.length > asked.day.length && run.label.includes(":")));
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

function drawRows() {
  drawGrid(part("grid"), data, charts, choose, toggleChart);
  drawChoice();
}

async function loadChart(dagId) {
  const [chart, { days }] = [charts.get(dagId), data];
  const asked = { dag_id: dagId, first: days[0], last: days.at(-1) };
  const answer = await get("api/series", asked).catch((error) => ({ problem: error.message }));
  if (data.days[0] !== days[0] || JSON.stringify(answer) === JSON.stringify(chart.answer)) return;
  chart.answer = answer;
  drawRows();
}

function toggleChart(dagId) {
  if (!charts.delete(dagId)) {
    charts.set(dagId, {});
    loadChart(dagId);
  }
  drawRows();
}

function draw(fresh) {
  const isFirst = !data;
  data = fresh;
  drawRows();
  if (data.deployed) {
    const { target, commit, subject, at } = data.deployed;
    const title = `${subject} (deployed ${new Date(at).toLocaleString()})`;
    Object.assign(part("deployed"), { textContent: `${target} · ${commit.slice(0, 7)}`, title });
  }
  part("plans").replaceChildren(...data.plans.map(planLine));
  if (isFirst) {
    [range.first.value, range.last.value] = [data.days[0], data.days.at(-1)];
    part("grid").scrollLeft = part("grid").scrollWidth;
  }
}

async function refresh() {
  const began = performance.now();
  try {
    if (!data || !document.hidden) {
      const fresh = await get("api/grid", query);
      if (JSON.stringify(fresh) !== JSON.stringify(data)) draw(fresh);
      if (chosen) await loadRuns();
      for (const { dag_id } of data.rows) if (charts.has(dag_id)) await loadChart(dag_id);
      await refreshAlerts(part("alerts"));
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
  openRerun(chosen, (runs) => {
    part("notice").textContent = `Asked for ${count(runs, "run")}.`;
    refresh();
  }),
);
part("range").addEventListener("formdata", ({ formData }) => charts.forEach((_, dagId) => formData.append("chart", dagId)));
part("legend").append(...Object.keys(SIGNS).map(badge));
[range.first.value, range.last.value] = [query.get("first"), query.get("last")];
range.unlinked.checked = query.get("unlinked") === "true";
refresh();
