// What a period holds, what code has changed since, and why it ran again.

import { html, moment } from "./dom.js";

const FIRST = ["rows", "total"];
const LAST = ["file", "corrected_at", "digest"];
// A number that a float would round comes as text: see stackkit.facts.
const EXACT_NUMBER = /^(-?(0|[1-9]\d*)\.\d+|-?[1-9]\d{15,})$/;

export const figure = (number) => String(number).replace(/^-?\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

const rank = (name) => (FIRST.includes(name) ? FIRST.indexOf(name) - FIRST.length : LAST.indexOf(name) + 1);

function fact([name, value]) {
  const pair = (label, text) => html("div", {}, html("dt", {}, label), " ", html("dd", { title: value }, text), " ");
  if (name === "digest") return pair(name, String(value).slice(0, 8));
  if (name === "corrected_at" && /^\d{4}-/.test(value) && Date.parse(value)) return pair("corrected", moment(value));
  return pair(name, typeof value === "number" || EXACT_NUMBER.test(value) ? figure(value) : String(value));
}

export function factLines(tasks) {
  const telling = tasks.filter(({ values }) => Object.keys(values).some((name) => name !== "digest"));
  return (telling.length ? telling : tasks).map(({ task_id, values }) => {
    const sorted = Object.entries(values).sort(([a], [b]) => rank(a) - rank(b) || a.localeCompare(b));
    return html("dl", { class: "facts", "aria-label": `Recorded by ${task_id}` }, ...[["task", task_id], ...sorted].map(fact));
  });
}

export function changeLines({ dag_id, state, reason, changed }) {
  const unnamed = changed.some((file) => !reason.includes(file));
  const files = changed.flatMap((file, index) => [index && ", ", html("code", {}, file)]);
  const [restate, waive] = [`stack backfill ${dag_id} --stale`, `stack harmless ${dag_id}`].map((text) => html("code", {}, text));
  return [
    unnamed && html("div", {}, html("b", {}, "Changed since it ran: "), ...files),
    state === "outdated" && html("div", {}, "Run all such days again with ", restate, ". If the change alters no result: ", waive),
  ];
}

export const ranAgainLine = ({ reason, at }) => html("div", {}, html("b", {}, "Ran again"), at && ` on ${moment(at)}`, `: ${reason}`);
