// The open alerts, above the grid.

import { get, post } from "./api.js";
import { html } from "./dom.js";

let shown;

function line(box, { id, subject, body, raised_at, undelivered }) {
  const problem = html("p", { class: "problem" }, undelivered && `Not delivered: ${undelivered}`);
  const dismiss = html("button", {}, "Dismiss");
  dismiss.addEventListener("click", () =>
    post(`../alerts/${id}/dismiss`, {})
      .then(() => refreshAlerts(box))
      .catch((error) => (problem.textContent = error.message)),
  );
  const summary = html("summary", {}, subject, " ", html("time", {}, new Date(raised_at).toLocaleString("en-GB")));
  return html("li", {}, html("details", {}, summary, html("pre", {}, body)), problem, dismiss);
}

export async function refreshAlerts(box) {
  const { alerts } = await get("../alerts", {});
  if (JSON.stringify(alerts) === shown) return;
  shown = JSON.stringify(alerts);
  box.replaceChildren(...alerts.map((alert) => line(box, alert)));
}
