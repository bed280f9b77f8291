// The dialog that shows what a re-run would start, and asks the keeper for exactly that.

import { get, post } from "./api.js";
import { count, html } from "./dom.js";

const WORDS = { run: "runs", follows: "follows, once what it reads has run" };

const dialog = document.getElementById("rerun");
const [form, problem, table] = ["form", ".problem", "table"].map((each) => dialog.querySelector(each));
const { first, last, start, cancel } = form.elements;
let dagId, onStarted, order;

function line({ dag_id, paused, role, periods }) {
  const when = periods.length > 3 ? `${periods.length} runs from\n${periods[0]} to\n${periods.at(-1)}` : periods.join("\n");
  const what = WORDS[role] + (paused ? " (it is paused, so it waits until you switch it on)" : "");
  return html("tr", {}, html("th", { scope: "row" }, dag_id), html("td", { class: "when" }, when), html("td", {}, what));
}

async function preview(message = "") {
  const asked = (order = { dag_id: dagId, first: first.value, last: last.value });
  start.disabled = true;
  start.textContent = "Start";
  problem.textContent = message;
  table.replaceChildren();
  if (!asked.first || !asked.last) return;
  try {
    const { steps, digest } = await get("api/rerun", asked);
    if (asked !== order) return;
    order.digest = digest;
    const runs = steps.flatMap((step) => step.periods).length;
    table.replaceChildren(html("tbody", {}, ...steps.map(line)));
    start.textContent = `Start ${count(runs, "run")}`;
    start.disabled = !runs;
  } catch (error) {
    if (asked === order) problem.textContent = error.message;
  }
}

form.addEventListener("input", () => preview());
cancel.addEventListener("click", () => dialog.close());
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  start.disabled = true;
  try {
    const { runs } = await post("api/rerun", order);
    dialog.close();
    onStarted(runs);
  } catch (error) {
    preview(error.message);
  }
});

export function openRerun({ dag_id, day }, started) {
  [dagId, onStarted, first.value, last.value] = [dag_id, started, day, day];
  dialog.querySelector("h2").textContent = `Re-run ${dag_id} and everything downstream`;
  dialog.showModal();
  preview();
}
