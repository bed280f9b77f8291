// Builds elements. Strings only ever become text nodes, so no name can be read as HTML.

export const SIGNS = {
  done: "✓",
  skipped: "»",
  marked: "M",
  incomplete: "◐",
  missing: "·",
  unknown: "?",
  outdated: "≠",
  stale: "↻",
  queued: "○",
  running: "▸",
  waiting: "…",
  held: "!",
  failed: "✕",
};

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export const moment = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const badge = (state) =>
  html("span", { class: "badge" }, html("span", { class: `cell ${state}`, "aria-hidden": true }, SIGNS[state]), state);

export function airflowLink(path, text) {
  const link = html("a", { href: `../../${path}` }, text);
  link.addEventListener("click", (event) => {
    if (!window.frameElement) return;
    // Airflow's frame may not leave itself, so the link is followed from the document around it.
    event.preventDefault();
    const target = event.ctrlKey || event.metaKey ? "_blank" : "_self";
    Object.assign(parent.document.createElement("a"), { href: link.href, target }).click();
  });
  return link;
}
