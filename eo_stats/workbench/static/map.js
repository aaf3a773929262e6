// Zones on a canvas, over pictures of the ground. Coordinates are metres from the south-west corner.

const SETTLE_MS = 120;

// The format is that of `packed_outlines`.
function unpack(buffer) {
  const bounds = new Float64Array(buffer, 0, 4);
  const [rings, count] = new Uint32Array(buffer, 32, 2);
  const owners = new Uint32Array(buffer, 40, rings);
  const lengths = new Uint32Array(buffer, 40 + 4 * rings, rings);
  const points = new Float32Array(buffer, 40 + 8 * rings, 2 * count);
  const zones = [];
  for (let ring = 0, start = 0; ring < rings; start += 2 * lengths[ring++]) {
    const own = points.subarray(start, start + 2 * lengths[ring]);
    const zone = (zones[owners[ring]] ??= { rings: [], west: Infinity, south: Infinity, east: 0, north: 0 });
    zone.rings.push(own);
    for (let i = 0; i < own.length; i += 2) {
      zone.west = Math.min(zone.west, own[i]);
      zone.east = Math.max(zone.east, own[i]);
      zone.south = Math.min(zone.south, own[i + 1]);
      zone.north = Math.max(zone.north, own[i + 1]);
    }
  }
  return { bounds, zones };
}

export class ZoneMap {
  colours = [];
  filled = true;
  pictures = {};
  selected = -1;

  // `on` has `moved()`, `hovered(zone)` and `clicked(zone)`; a zone is its number, or -1.
  constructor(canvas, buffer, on) {
    Object.assign(this, unpack(buffer), { canvas, on, context: canvas.getContext("2d") });
    this.whole = { west: 0, south: 0, east: this.bounds[2] - this.bounds[0], north: this.bounds[3] - this.bounds[1] };
    this.frame(this.whole);
    this.#listen(canvas);
  }

  get size() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  // The ground in view, in the territory's own CRS.
  get view() {
    const [west, north] = [this.bounds[0] + this.left, this.bounds[1] + this.top];
    return { west, north, east: west + this.size[0] / this.scale, south: north - this.size[1] / this.scale };
  }

  frame({ west, south, east, north }, share = 0.94) {
    const [width, height] = this.size;
    this.scale = share * Math.min(width / (east - west), height / (north - south));
    this.left = (west + east - width / this.scale) / 2;
    this.top = (south + north + height / this.scale) / 2;
  }

  zoom(factor, [x, y] = this.size.map((side) => side / 2)) {
    const scale = Math.min(Math.max(this.scale * factor, 50 / (this.whole.east + this.whole.north)), 20);
    this.left += x / this.scale - x / scale;
    this.top -= y / this.scale - y / scale;
    this.scale = scale;
    this.move();
  }

  // Shifts what is already drawn, and draws afresh once the hand rests.
  move() {
    const { left, top, scale } = this.drawn;
    const [x, y] = [(left - this.left) * this.scale, (this.top - top) * this.scale];
    this.canvas.style.transform = `translate(${x}px, ${y}px) scale(${this.scale / scale})`;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      this.draw();
      this.on.moved();
    }, SETTLE_MS);
  }

  draw() {
    const { canvas, context, left, top, scale } = this;
    const [width, height] = this.size;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    canvas.style.transform = "";
    this.drawn = { left, top, scale };
    context.scale(devicePixelRatio, devicePixelRatio);
    context.imageSmoothingEnabled = false;
    const shown = [this.pictures.imagery, this.pictures.findings].filter(Boolean);
    for (const { image, bounds: [west, south, east, north] } of shown) {
      const [x, y] = [(west - this.bounds[0] - left) * scale, (top - north + this.bounds[1]) * scale];
      context.drawImage(image, x, y, (east - west) * scale, (north - south) * scale);
    }
    context.globalAlpha = shown.length ? 0.72 : 1;
    context.strokeStyle = shown.length ? "#ffffff" : "#1d273066";
    this.zones.forEach((zone, number) => {
      const [x, y, across] = [(zone.west - left) * scale, (top - zone.north) * scale, (zone.east - zone.west) * scale];
      const down = (zone.north - zone.south) * scale;
      if (x > width || y > height || x + across < 0 || y + down < 0) return;
      context.fillStyle = this.colours[number];
      // At a few pixels a zone is its box, which is far quicker to draw.
      if (across < 5 && down < 5) return this.filled && context.fillRect(x, y, across, down);
      this.#trace(zone);
      if (this.filled) context.fill("evenodd");
      if (across > 12 || !this.filled) context.stroke();
    });
    if (this.selected >= 0) {
      Object.assign(context, { globalAlpha: 1, strokeStyle: "#b3541e", lineWidth: 3 });
      this.#trace(this.zones[this.selected]);
      context.stroke();
    }
  }

  #trace({ rings }) {
    const { context, left, top, scale } = this;
    context.beginPath();
    for (const ring of rings) {
      context.moveTo((ring[0] - left) * scale, (top - ring[1]) * scale);
      for (let i = 2; i < ring.length; i += 2) context.lineTo((ring[i] - left) * scale, (top - ring[i + 1]) * scale);
    }
  }

  #zoneAt([across, down]) {
    const [x, y] = [this.left + across / this.scale, this.top - down / this.scale];
    return this.zones.findIndex((zone) => {
      if (!zone || x < zone.west || x > zone.east || y < zone.south || y > zone.north) return false;
      this.#trace(zone);
      return this.context.isPointInPath(across * devicePixelRatio, down * devicePixelRatio, "evenodd");
    });
  }

  #listen(canvas) {
    const place = (event) => {
      const box = canvas.parentElement.getBoundingClientRect();
      return [event.clientX - box.left, event.clientY - box.top];
    };
    let [last, travelled] = [null, 0];
    canvas.onpointerdown = (event) => {
      [last, travelled] = [place(event), 0];
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!last) return this.on.hovered(this.#zoneAt(place(event)));
      const [x, y] = place(event).map((value, axis) => value - last[axis]);
      [last, travelled] = [place(event), travelled + Math.hypot(x, y)];
      this.left -= x / this.scale;
      this.top += y / this.scale;
      this.move();
    };
    canvas.onpointerup = (event) => {
      last = null;
      if (travelled < 4) this.on.clicked(this.#zoneAt(place(event)));
    };
    canvas.parentElement.onwheel = (event) => {
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 1.3 : 1 / 1.3, place(event));
    };
    addEventListener("resize", () => this.move());
  }
}
