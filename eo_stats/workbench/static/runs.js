// Starting DAGs through Airflow's own API, following them, and promoting a model.

import { $, ask, element, say, t } from "./common.js";

const airflow = document.body.dataset.airflow;
const runsOf = (dag) => `${airflow}/api/v2/dags/${dag}/dagRuns`;
const link = (dag, run, text) => element("a", { href: `${airflow}/dags/${dag}/runs/${encodeURIComponent(run.dag_run_id)}`, target: "_top" }, text);
const POLL_MS = 2500;

// Shows a DAG's active runs, and reloads the page once they have ended.
async function watch(dag, started = []) {
  const line = $(`[data-watch="${dag}"]`);
  const { dag_runs: active } = await (await ask(runsOf(dag), [["state", "queued"], ["state", "running"]])).json();
  const months = active.map((run) => run.conf?.period ?? run.logical_date?.slice(0, 7) ?? "");
  const paused = active.length > 0 && (await (await ask(`${airflow}/api/v2/dags/${dag}`)).json()).is_paused;
  line.hidden = !active.length;
  line.replaceChildren(...active.flatMap((run, n) => [link(dag, run, `${t.running} ${months[n]}`), " "]), paused ? t.paused : "");
  for (const cell of line.parentElement.querySelectorAll("[data-month]")) cell.classList.toggle("running", months.includes(cell.dataset.month));
  if (active.length) return setTimeout(() => watch(dag, active), POLL_MS);
  if (!started.length) return;
  const ended = await (await ask(`${runsOf(dag)}/${encodeURIComponent(started[0].dag_run_id)}`)).json();
  if (ended.state === "failed") sessionStorage.failedRun = JSON.stringify([dag, { dag_run_id: ended.dag_run_id }]);
  location.reload();
}

if (sessionStorage.failedRun) say(link(...JSON.parse(sessionStorage.failedRun), t.failed));
sessionStorage.removeItem("failedRun");

async function promote(product, model, force) {
  try {
    await ask("comparisons/promote", { product }, { model, force });
    location.reload();
  } catch (error) {
    const forcing = element("button", { id: "force", onclick: () => promote(product, model, true) }, t.force);
    say(error.message, ...(error.message.includes("--force") ? [forcing] : []));
  }
}

for (const line of document.querySelectorAll("[data-watch]")) watch(line.dataset.watch);
for (const form of document.querySelectorAll("form[data-run]")) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const fields = new FormData(form);
    const conf = { ...Object.fromEntries(fields), ...(form.elements.models && { models: fields.getAll("models") }) };
    if (conf.models?.length < 2) return say(t.choose_two);
    say();
    watch(form.dataset.run, [await (await ask(runsOf(form.dataset.run), {}, { logical_date: null, conf })).json()]);
  };
}
for (const button of document.querySelectorAll("[data-promote]")) {
  button.onclick = () => promote(button.closest("[data-product]").dataset.product, button.dataset.promote || null, false);
}
