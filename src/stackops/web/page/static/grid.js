// The table of days by DAG. It is one stop for the Tab key; the arrow keys move within it.

import { chartButton, chartRow } from "./chart.js";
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
  const place = { "data-dag": row.dag_id, "data-day": day, "data-focus": `${day} ${row.dag_id}` };
  return html("td", {}, html("button", { ...attributes, ...place }, SIGNS[state]));
}

function lines(row, days, chart) {
  const link = airflowLink(`dags/${encodeURIComponent(row.dag_id)}`, row.dag_id);
  const counts = [row.to_rerun && `${row.to_rerun} to re-run`, row.outdated && `${row.outdated} outdated`];
  const notes = [row.paused && "paused", ...counts].filter(Boolean).join(", ");
  const name = html(
    "th",
    { scope: "row", class: "name", "aria-label": `${row.dag_id} ${notes}`.trim() },
    link,
    notes && html("small", {}, ` ${notes}`),
    (row.has_facts || chart) && chartButton(row.dag_id, Boolean(chart)),
  );
  const problem = (text) => html("td", { colspan: days.length, class: "note" }, html("span", {}, text));
  return [
    html("tr", {}, name, ...days.map((day, index) => cell(row, day, row.cells[index]))),
    ...(chart ? [chartRow(row.dag_id, days, chart)] : []),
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
    const button = next.cells[column]?.querySelector(".cell");
    if (button) return button.focus();
  }
}

export function drawGrid(box, { days, rows }, charts, choose, toggleChart) {
  if (!rows.length) return box.replaceChildren("There are no linked DAGs that you may see.");
  const groups = [...Map.groupBy(rows, (row) => row.group).values()];
  const bodies = groups.map((group) => html("tbody", {}, ...group.flatMap((row) => lines(row, days, charts.get(row.dag_id)))));
  const table = html("table", { "aria-label": "Days by DAG" }, head(days), ...bodies);
  table.addEventListener("click", ({ target }) => {
    const { dag, day, chart } = target.closest("[data-day], [data-chart]")?.dataset ?? {};
    if (day) choose(dag, day);
    if (chart) toggleChart(chart);
  });
  table.addEventListener("keydown", move);
  const focused = box.contains(document.activeElement) && document.activeElement.dataset.focus;
  box.replaceChildren(table);
  if (focused) find(box, focused)?.focus({ preventScroll: true });
}

const find = (box, key) => box.querySelector(`[data-focus="${CSS.escape(key)}"]`);

export function markChosen(box, chosen) {
  for (const old of box.querySelectorAll('[tabindex="0"]')) {
    old.tabIndex = -1;
    old.removeAttribute("aria-current");
  }
  const button = chosen && find(box, `${chosen.day} ${chosen.dag_id}`);
  button?.setAttribute("aria-current", "true");
  (button ?? box.querySelector(".cell"))?.setAttribute("tabindex", 0);
}
