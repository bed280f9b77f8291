// Asks the API server. The browser adds Airflow's login cookie.

async function ask(path, options) {
  const reply = await fetch(path, options).catch(() => {
    throw new Error("The API server does not answer.");
  });
  if (reply.ok) return reply.status === 204 ? null : reply.json();
  if (reply.status === 401) throw new Error("Your login has ended. Reload the page to log in again.");
  const { detail } = await reply.json().catch(() => ({}));
  const message = Array.isArray(detail) ? detail.map((each) => `${each.loc.at(-1)}: ${each.msg}.`).join(" ") : detail;
  throw new Error(message ?? `The API server answered ${reply.status}.`);
}

export const get = (path, query) => ask(`${path}?${new URLSearchParams(query)}`, { cache: "no-store" });

export const post = (path, body) =>
  ask(path, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-Requested-With": "pipelines" },
    body: JSON.stringify(body),
  });
