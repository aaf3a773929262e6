// One date of a sampled unit: its orthophoto, its monthly chips and its vegetation curve.

import { element, t } from "./common.js";

const SIDE = 720;
const MARK = "#ffd23f";

function drawing(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

function curve({ chips, period }) {
  const count = (month) => 12 * month.slice(0, 4) + Number(month.slice(5));
  const height = (ndvi) => 55 - 50 * Math.max(ndvi, -0.1);
  const seen = chips.filter((chip) => chip.ndvi !== null);
  const places = seen.map((chip) => [290 - 23 * (count(period) - count(chip.month)), height(chip.ndvi)]);
  return drawing(
    "svg",
    { class: "curve", viewBox: "0 0 300 74", role: "img", "aria-label": "NDVI" },
    ...[0, 0.5, 1].flatMap((ndvi) => [
      drawing("line", { x1: 28, x2: 300, y1: height(ndvi), y2: height(ndvi), stroke: "#dde2e6" }),
      drawing("text", { x: 13, y: height(ndvi) + 3 }, ndvi === 0.5 ? "NDVI" : String(ndvi)),
    ]),
    drawing("polyline", { points: places.join(" "), fill: "none", stroke: "#2e7d32" }),
    ...places.flatMap(([x, y], n) => [
      drawing("circle", { cx: x, cy: y, r: 2.5, fill: "#2e7d32" }),
      drawing("text", { x, y: 71 }, seen[n].month.slice(5)),
    ]),
  );
}

// Decodes a unit's photos ahead of time, so that showing it takes none.
export async function prepared(unit) {
  for (const date of unit?.dates ?? []) {
    if (date.photo) await (date.image = element("img", { src: date.photo })).decode();
  }
  return unit;
}

// With `counted`, a click adds or removes a tree, and their number is passed to it.
export function dateView(unit, date, title, counted) {
  const [west, south, east, north] = date.bounds;
  const scale = SIDE / Math.max(east - west, north - south);
  const canvas = element("canvas", { className: "photo", width: SIDE, height: date.image || counted ? (north - south) * scale : 60 });
  const [context, trees] = [canvas.getContext("2d"), []];
  const at = ([x, y]) => [(x - west) * scale, (north - y) * scale];
  const outline = new Path2D(unit.rings.map((ring) => `M${ring.map(at).join("L")}Z`).join(""));

  function draw() {
    context.clearRect(0, 0, SIDE, SIDE);
    Object.assign(context, { strokeStyle: MARK, fillStyle: "#5b6770", lineWidth: 2.5, font: "22px sans-serif" });
    if (date.image) context.drawImage(date.image, 0, 0, (east - west) * scale, (north - south) * scale);
    else context.fillText(t.no_photo, 16, 38);
    context.stroke(outline);
    for (const [x, y] of counted ? trees : [at(unit.place)]) {
      context.beginPath();
      context.arc(x, y, counted ? 7 : 11, 0, 2 * Math.PI);
      context.stroke();
    }
  }

  canvas.onclick = (event) => {
    if (!counted) return;
    const place = [event.offsetX, event.offsetY].map((value) => (value * SIDE) / canvas.clientWidth);
    const near = trees.findIndex(([x, y]) => Math.hypot(x - place[0], y - place[1]) < 10);
    if (near >= 0) trees.splice(near, 1);
    else if (context.isPointInPath(outline, ...place, "evenodd")) trees.push(place);
    counted(trees.length);
    draw();
  };
  draw();
  const chips = date.chips.map((chip) => element("figure", {}, element("img", { src: chip.image, alt: "" }), chip.month));
  const heading = element("h2", {}, `${title} `, element("small", {}, date.image ? `${t.flown} ${date.flown}` : ""));
  return element("div", { className: date.image ? "date" : "date no-photo" }, heading, canvas, element("div", { className: "chips" }, ...chips), chips.length ? curve(date) : "");
}
