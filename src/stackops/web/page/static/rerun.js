// The dialog that shows what a re-run would start, and starts exactly that.

import { get, post } from "./api.js";
import { html } from "./dom.js";

const WORDS = {
  clear: "runs again",
  create: "gets a new run",
  "under way": "is under way, and is left to finish",
  follows: "follows by itself after the runs under way",
  left: "is left out: re-run it after the runs under way",
};

const dialog = document.getElementById("rerun");
const [form, problem, table] = ["form", ".problem", "table"].map((each) => dialog.querySelector(each));
const { first, last, start, cancel } = form.elements;
let dagId, onStarted, order;

function line({ dag_id, paused, action, periods }) {
  const when = periods.length > 3 ? `${periods.length} runs from\n${periods[0]} to\n${periods.at(-1)}` : periods.join("\n");
  const what = WORDS[action] + (paused ? " (it is paused, so nothing runs until you unpause it)" : "");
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
    const { steps, digest } = await get("rerun", asked);
    if (asked !== order) return;
    order.digest = digest;
    const count = steps.filter(({ action }) => ["clear", "create"].includes(action)).flatMap((step) => step.periods).length;
    table.replaceChildren(html("tbody", {}, ...steps.map(line)));
    start.textContent = `Start ${count} ${count === 1 ? "run" : "runs"}`;
    start.disabled = !count;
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
    const { started } = await post("rerun", order);
    dialog.close();
    onStarted(started);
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
