// The table of days by DAG. It is one stop for the Tab key; the arrow keys move within it.

import { SIGNS, airflowLink, count, html } from "./dom.js";

const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const format = (day, options) => new Date(day).toLocaleDateString("en-GB", { timeZone: "UTC", ...options });

function head(days) {
  const months = [...Map.groupBy(days, (day) => day.slice(0, 7)).values()].map((each) => {
    const name = format(each[0], { month: "short", year: each.length > 2 ? "numeric" : undefined });
    return html("th", { scope: "col", colspan: each.length, class: "month" }, html("span", {}, name));
  });
  const dates = days.map((day) => {
    const weekday = html("small", {}, format(day, { weekday: "short" }).slice(0, 2));
    return html("th", { scope: "col", "aria-label": day }, weekday, String(Number(day.slice(8))));
  });
  const line = (cells) => html("tr", {}, html("td", { class: "name" }), ...cells);
  return html("thead", {}, line(months), line(dates));
}

function cell(row, day, state) {
  if (!state) return html("td", {});
  const label = `${row.dag_id} ${day}: ${state}`;
  const leftOut = row.left_out[day];
  const title = leftOut ? `${label}, ${count(leftOut, "period")} left out` : label;
  const attributes = { class: `cell ${state}${leftOut ? " left-out" : ""}`, tabindex: -1, title, "aria-label": title };
  return html("td", {}, html("button", { ...attributes, "data-dag": row.dag_id, "data-day": day }, SIGNS[state]));
}

function lines(row, days) {
  const link = airflowLink(`dags/${encodeURIComponent(row.dag_id)}`, row.dag_id);
  const notes = [row.paused && "paused", row.to_rerun && `${row.to_rerun} to re-run`].filter(Boolean);
  const name = html("th", { scope: "row", class: "name" }, link, notes.length && html("small", {}, ` ${notes.join(", ")}`));
  const problem = (text) => html("td", { colspan: days.length, class: "note" }, html("span", {}, text));
  return [
    html("tr", {}, name, ...days.map((day, index) => cell(row, day, row.cells[index]))),
    ...row.problems.map((text) => html("tr", {}, html("td", { class: "name" }), problem(text))),
  ];
}

function move(event) {
  const [down, right] = MOVES[event.key] ?? [];
  if (down === undefined || !event.target.dataset.day) return;
  event.preventDefault();
  const from = event.target.parentElement;
  let [row, column] = [from.parentElement.rowIndex, from.cellIndex];
  for (let next; (next = event.currentTarget.rows[(row += down)]) && (down || next.cells[(column += right)]); ) {
    const button = next.cells[column]?.querySelector("button");
    if (button) return button.focus();
  }
}

export function drawGrid(box, { days, rows }, choose) {
  if (!rows.length) return box.replaceChildren("There are no linked DAGs that you may see.");
  const groups = [...Map.groupBy(rows, (row) => row.group).values()];
  const bodies = groups.map((group) => html("tbody", {}, ...group.flatMap((row) => lines(row, days))));
  const table = html("table", { "aria-label": "Days by DAG" }, head(days), ...bodies);
  table.addEventListener("click", ({ target: { dataset } }) => dataset.day && choose(dataset.dag, dataset.day));
  table.addEventListener("keydown", move);
  const focused = box.contains(document.activeElement) && document.activeElement.dataset;
  box.replaceChildren(table);
  if (focused?.day) find(box, focused.dag, focused.day)?.focus({ preventScroll: true });
}

function find(box, dag, day) {
  return box.querySelector(`[data-dag="${CSS.escape(dag)}"][data-day="${day}"]`);
}

export function markChosen(box, chosen) {
  for (const old of box.querySelectorAll('[tabindex="0"]')) {
    old.tabIndex = -1;
    old.removeAttribute("aria-current");
  }
  const button = chosen && find(box, chosen.dag_id, chosen.day);
  button?.setAttribute("aria-current", "true");
  (button ?? box.querySelector("button"))?.setAttribute("tabindex", 0);
}
