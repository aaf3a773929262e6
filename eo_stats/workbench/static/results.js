// The results page: a figure by zone on the map, and the chosen zone's panel.

import { $, ask, element, say, t } from "./common.js";
import { ZoneMap } from "./map.js";

const SHADES = ["#f1f6d3", "#bfe3b4", "#6fc4bc", "#2f96c0", "#1f5f9e", "#14306b"];
const UNKNOWN = "#c9cdd1";
const UNCERTAIN = "#ecdcd3";
const chosen = JSON.parse($("#map").dataset.chosen);
const turns = {};

// Answers can arrive out of order: only the latest of each kind is used.
async function latest(kind, request, use) {
  const turn = (turns[kind] = Symbol());
  const answer = await request();
  if (turns[kind] === turn) use(answer);
}

function showZone(code) {
  const request = async () => (await ask("zone", { ...chosen, code })).text();
  return latest("zone", request, (panel) => {
    $("#zone").innerHTML = panel;
    $("#whole")?.addEventListener("click", () => select(-1));
  });
}

const [buffer, figures] = await Promise.all([
  ask("map/outlines", chosen).then((answer) => answer.arrayBuffer()),
  ask("map/values", chosen).then((answer) => answer.json()),
]);
const unit = figures.unit.find(Boolean) ?? "";
const style = ["ratio", "1/year"].includes(unit) ? "percent" : "decimal";
const format = new Intl.NumberFormat(document.documentElement.lang, { style, maximumSignificantDigits: 3 }).format;

function select(zone) {
  map.selected = zone;
  map.draw();
  showZone(figures.code[zone] ?? "");
}

function hovered(zone) {
  const value = figures.value[zone];
  const absent = figures.quality[zone] === "suppressed" ? t.suppressed : t.no_value;
  const interval = figures.quote[zone] === "interval" && `${format(figures.ci_low[zone])} ${t.to} ${format(figures.ci_high[zone])}`;
  const text = value === null && !interval ? absent : `${interval || format(value)} ${t[unit] ?? unit} (${t[figures.quality[zone]]})`;
  Object.assign($("#hover"), { hidden: zone < 0, textContent: `${figures.name[zone]}: ${text}` });
}

function showGround() {
  for (const layer of ["imagery", "findings"]) {
    const request = async () => {
      if (!$(`#${layer}`)?.checked) return null;
      const side = Math.min(Math.round(Math.max(...map.size) * devicePixelRatio), 2048);
      const answer = await ask("map/picture", { ...chosen, ...map.view, layer, side });
      $("#too-far").hidden = answer.status !== 204;
      if (answer.status === 204) return null;
      return { image: await createImageBitmap(await answer.blob()), bounds: answer.headers.get("X-Bounds").split(" ").map(Number) };
    };
    latest(layer, request, (picture) => {
      if (picture || map.pictures[layer]) {
        map.pictures[layer] = picture;
        map.draw();
      }
      $("#map").dataset[layer] = Boolean(picture);
    });
  }
}

// Each shade holds as many zones.
function shade() {
  const sorted = Float64Array.from(figures.value.filter((value) => value !== null)).sort();
  const starts = sorted.length ? [...new Set(SHADES.map((_, n) => sorted[Math.floor((n * sorted.length) / SHADES.length)]))] : [];
  const shades = starts.map((_, n) => SHADES[Math.round(((n + 0.5) * SHADES.length) / starts.length - 0.5)]);
  const key = (colour, text) => element("span", {}, element("i", { style: `background: ${colour}` }), text);
  const shadeOf = (value) => shades[starts.findLastIndex((start) => start <= value)];
  const colours = figures.value.map((value, zone) => (value !== null ? shadeOf(value) : figures.quote[zone] === "interval" ? UNCERTAIN : UNKNOWN));
  const others = [[UNCERTAIN, t.interval_only], [UNKNOWN, t.no_value]].filter(([colour]) => colours.includes(colour));
  $("#scale").replaceChildren(...starts.map((start, n) => key(shades[n], `≥ ${format(start)}`)), t[unit] ?? unit, ...others.map(([colour, text]) => key(colour, text)));
  return colours;
}

const map = new ZoneMap($("#map canvas"), buffer, { moved: showGround, hovered, clicked: select });
map.colours = shade();
map.draw();
$("#map").dataset.zones = map.zones.length;
showZone("");
showGround();

$("#closer").onclick = () => map.zoom(2);
$("#further").onclick = () => map.zoom(0.5);
$(".legend").onchange = (event) => {
  // The zones' shades would hide the classes.
  if (event.target.id === "findings") $("#zones").checked = !event.target.checked;
  [map.filled, $("#scale").hidden, $("#classes").hidden] = [$("#zones").checked, !$("#zones").checked, !$("#findings")?.checked];
  map.draw();
  showGround();
};
$("#find").onchange = (event) => {
  const plain = (text) => text.normalize("NFD").replace(/[^\p{L}\d]/gu, "").toLowerCase();
  const [wanted, names] = [plain(event.target.value), figures.name.map(plain)];
  const found = [figures.code.map(plain).indexOf(wanted), names.indexOf(wanted), names.findIndex((name) => name.includes(wanted))];
  const zone = wanted ? (found.find((number) => number >= 0) ?? -1) : -1;
  say();
  map.frame(map.zones[zone] ?? map.whole, zone < 0 ? 0.94 : 0.6);
  select(zone);
  showGround();
};
