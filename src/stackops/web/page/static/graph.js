// The linked DAGs from left to right, each with its state on one day.

import { SIGNS, svg } from "./dom.js";

const [WIDTH, HEIGHT, COLUMN, ROW, LETTERS] = [170, 26, 215, 36, 20];

// Rows come upstream first. A DAG goes right of its upstreams, and no higher than the highest of them.
function layOut(rows) {
  const places = new Map();
  let top = 0;
  for (const group of Map.groupBy(rows, (row) => row.group).values()) {
    const free = [];
    for (const row of group) {
      const above = row.upstreams.map((name) => places.get(name)).filter(Boolean);
      const column = Math.max(-1, ...above.map((place) => place.column)) + 1;
      const line = Math.max(free[column] ?? top, above.length ? Math.min(...above.map((place) => place.line)) : top);
      free[column] = line + 1;
      places.set(row.dag_id, { column, line, x: column * COLUMN + 2, y: line * ROW + 8 });
    }
    top = Math.max(...free.filter(Boolean));
  }
  return places;
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 6, to.y + HEIGHT / 2];
  // One that passes other columns runs between their rows, so that it does not seem to end there.
  const lane = y1 + ROW / 2;
  const curve =
    to.column === from.column + 1
      ? `C${x1 + 22},${y1} ${x2 - 22},${y2} ${x2},${y2}`
      : `C${x1 + 20},${y1} ${x1 + 10},${lane} ${x1 + 35},${lane} H${x2 - 35} C${x2 - 10},${lane} ${x2 - 20},${y2} ${x2},${y2}`;
  return svg("path", { class: "edge", d: `M${x1},${y1} ${curve} m0,-3 l5,3 l-5,3 z` });
}

function node(row, { x, y }, state, choose) {
  const name = row.dag_id.length > LETTERS ? `${row.dag_id.slice(0, LETTERS - 1)}…` : row.dag_id;
  const shape = svg(
    "g",
    { class: `node ${state ?? ""}`, transform: `translate(${x},${y})` },
    svg("title", {}, state ? `${row.dag_id}: ${state}` : row.dag_id),
    svg("rect", { width: WIDTH, height: HEIGHT, rx: 5 }),
    svg("text", { x: 8, y: 17 }, SIGNS[state]),
    svg("text", { x: 26, y: 17 }, name),
  );
  shape.addEventListener("click", () => choose(row.dag_id));
  return shape;
}

export function drawGraph(box, { days, rows }, day, choose) {
  const places = layOut(rows);
  const most = (name) => Math.max(0, ...[...places.values()].map((place) => place[name]));
  const edges = rows.flatMap((row) => row.upstreams.map((name) => edge(places.get(name), places.get(row.dag_id))));
  const nodes = rows.map((row) => node(row, places.get(row.dag_id), row.cells[days.indexOf(day)], choose));
  const links = rows.filter((row) => row.upstreams.length).map((row) => `${row.dag_id} waits for ${row.upstreams.join(", ")}.`);
  const size = { width: most("x") + COLUMN, height: most("y") + ROW };
  box.replaceChildren(svg("svg", { ...size, role: "img", "aria-label": `Graph. ${links.join(" ")}` }, ...edges, ...nodes));
}
