// The labelling page. The next units are fetched while this one is looked at, and each label is saved at once.

import { $, ask, element, say, t } from "./common.js";
import { dateView, prepared } from "./evidence.js";

const AHEAD = 3;
const keys = JSON.parse($("#desk").dataset.keys);
const form = $("#count");
// The first is on the screen.
const units = [];
// The month of each label saved from this page, for undoing them in turn.
const saved = [];
let [active, busy, filling] = [keys.period, false, Promise.resolve()];

const nameOf = (code) => [...document.querySelectorAll("[data-class]")].find((own) => own.dataset.class === code)?.lastChild.textContent;

function show() {
  const [unit] = units;
  $("#unit").textContent = unit?.name ?? "";
  if (!unit) return $("#dates").replaceChildren(element("p", { id: "done" }, t.all_done));
  form?.reset();
  const views = unit.dates.map((date) => {
    const title = [date.period, nameOf(date.label)].filter(Boolean).join(" · ");
    const view = dateView(unit, date, title, form && ((count) => (form.elements.counted.value = count)));
    view.classList.toggle("active", date.period === active);
    view.onclick = () => date.period !== active && ((active = date.period), show());
    return view;
  });
  $("#dates").replaceChildren(...views);
}

function fill(count) {
  filling = filling.catch(() => {}).then(async () => {
    while (units.length < count) {
      const held = units.slice(0, 20).map((unit) => ["shown", unit.name]);
      const unit = await prepared(await (await ask("labelling/next", [...Object.entries(keys), ...held])).json());
      if (!unit) return;
      if (!units.some((other) => other.name === unit.name)) units.push(unit);
    }
  });
  return filling;
}

async function advance() {
  if (!units.length) await fill(1);
  active = keys.period;
  show();
  fill(AHEAD).then(async () => ($("#progress").innerHTML = await (await ask("labelling/progress", keys)).text()));
}

// One action at a time, so that a key never labels a unit that is not yet on the screen.
async function alone(action) {
  if (busy) return;
  busy = true;
  try {
    await action();
    say();
  } catch (error) {
    say(`${t.not_saved}: ${error.message}`);
  } finally {
    busy = false;
  }
}

const save = (label) =>
  alone(async () => {
    const [unit] = units;
    if (!unit) return;
    await ask("labelling/label", { ...keys, period: active }, { unit: unit.name, ...label });
    saved.push(active);
    if (active === keys.period) units.shift();
    else unit.dates[0].label = label.ref_class;
    await advance();
  });

$("#unsure").onclick = () => save({});
$("#same")?.addEventListener("click", () => units[0]?.dates[0].label && save({ ref_class: units[0].dates[0].label }));
for (const button of document.querySelectorAll("[data-class]")) button.onclick = () => save({ ref_class: button.dataset.class });
form?.addEventListener("submit", (event) => {
  event.preventDefault();
  save(Object.fromEntries([...new FormData(form)].filter(([, value]) => value).map(([name, value]) => [name, Number(value)])));
});
$("#undo").onclick = () =>
  alone(async () => {
    const period = saved.at(-1) ?? keys.period;
    const unit = await prepared(await (await ask("labelling/undo", { ...keys, period }, {})).json());
    saved.pop();
    // The earlier date's label was withdrawn, so what this page holds of it is stale.
    if (period !== keys.period) return location.reload();
    if (unit) units.unshift(unit);
    await advance();
  });
addEventListener("keydown", (event) => {
  const typing = event.target.matches("select") || (event.target.matches("input") && event.key !== "?");
  const button = [...document.querySelectorAll("[data-key]")].find((own) => own.dataset.key === event.key);
  if (!button || typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  button.click();
});
advance();
