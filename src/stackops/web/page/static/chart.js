// One fact of a DAG as bars under its days.

import { html, svg } from "./dom.js";
import { figure } from "./facts.js";

const [WIDTH, HEIGHT, SIGN, FEWEST] = [22, 40, 12, 5];

const keyOf = ({ task_id, name }) => `${task_id}/${name}`;
const rounded = (value) => figure(Number(value.toPrecision(15)));

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

// Over twice the median, or under half of it.
function oddness(value, known, middle) {
  if (known.length < FEWEST || middle === 0) return null;
  if (value / middle >= 0.5 && value / middle <= 2) return null;
  return value > middle ? ["▲", "unusually high"] : ["▼", "unusually low"];
}

function bars(dagId, days, { name, values }) {
  const known = values.filter((value) => value !== null);
  const [low, high, middle] = [Math.min(0, ...known), Math.max(0, ...known), median(known)];
  const level = (value) => SIGN + (HEIGHT - 1) * (high === low ? 1 : (high - value) / (high - low));
  return days.map((day, index) => {
    const value = values[index];
    if (value === null) return html("td", {});
    const [sign, words] = oddness(value, known, middle) ?? [];
    const label = [`${name} on ${day}: ${rounded(value)}`, words].filter(Boolean).join(", ");
    const [top, bottom] = [level(Math.max(value, 0)), level(Math.min(value, 0))];
    const bar = svg(
      "svg",
      { width: WIDTH, height: SIGN + HEIGHT, class: sign ? "odd" : "", role: "img", "aria-label": label },
      svg("rect", { x: 2, y: top, width: WIDTH - 4, height: bottom - top + 1, rx: 1 }),
      sign && svg("text", { x: WIDTH / 2, y: top - 3 }, sign),
    );
    return html("td", { title: label, "data-dag": dagId, "data-day": day }, bar);
  });
}

// `chart` holds the answer of the route `series`, and the key of the fact that the reader picked.
export function chartRow(dagId, days, chart) {
  const row = html("tr", { class: "chart" });
  const { series = [], problem } = chart.answer ?? { problem: "Loading…" };
  if (!series.length) {
    const note = html("td", { colspan: days.length }, html("small", {}, problem ?? "These days have no numbers."));
    row.append(html("td", { class: "name" }), note);
    return row;
  }
  const isShared = (name) => series.filter((each) => each.name === name).length > 1;
  const options = series.map((each) =>
    html("option", { value: keyOf(each) }, isShared(each.name) ? `${each.name} (${each.task_id})` : each.name),
  );
  const picker = html("select", { "aria-label": `Fact of ${dagId}`, "data-focus": `fact ${dagId}` }, ...options);
  const scale = html("small", {});
  const draw = () => {
    const picked = series.find((each) => keyOf(each) === chart.picked) ?? series[0];
    const known = picked.values.filter((value) => value !== null);
    picker.value = keyOf(picked);
    scale.textContent = `${rounded(Math.min(...known))} to ${rounded(Math.max(...known))}`;
    while (row.cells[1]) row.deleteCell(1);
    row.append(...bars(dagId, days, picked));
  };
  picker.addEventListener("change", () => {
    chart.picked = picker.value;
    draw();
  });
  row.append(html("td", { class: "name" }, picker, scale));
  draw();
  return row;
}

export function chartButton(dagId, isOpen) {
  const label = `Chart of ${dagId}`;
  const icon = svg("svg", { width: 12, height: 12, "aria-hidden": true }, svg("path", { d: "M0 6h3v6h-3zM4.5 0h3v12h-3zM9 3h3v9h-3z" }));
  const attributes = { class: "toggle", title: label, "aria-label": label, "aria-expanded": isOpen };
  return html("button", { ...attributes, "data-chart": dagId, "data-focus": `chart ${dagId}` }, icon);
}
