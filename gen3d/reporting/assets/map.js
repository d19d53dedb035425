// The zoomable map. Shapes with room get a thumbnail, and the others a dot until one zooms in.

// Call `move(dx, dy)` while a pointer drags over `element`, and `click(event)` if it hardly moved.
function onDrag(element, move, click) {
  let last = null, travelled = 0;
  element.addEventListener("pointerdown", (event) => {
    element.setPointerCapture(event.pointerId);
    last = event;
    travelled = 0;
  });
  element.addEventListener("pointermove", (event) => {
    if (event.pointerId !== last?.pointerId) return;
    const dx = event.clientX - last.clientX, dy = event.clientY - last.clientY;
    travelled += Math.hypot(dx, dy);
    last = event;
    move(dx, dy);
  });
  element.addEventListener("pointerup", (event) => {
    if (last && travelled < 5) click?.(event);
    last = null;
  });
  element.addEventListener("pointercancel", () => (last = null));
}

// A function that runs `draw` at the next frame, once however often it is called before then.
function oncePerFrame(draw) {
  let waiting = false;
  return () => {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      draw();
    });
  };
}

class ShapeMap {
  constructor(canvas, shapes, select) {
    Object.assign(this, { canvas, shapes, matching: shapes, selected: null, pictured: [] });
    shapes.forEach((shape, id) => (shape.turn = (id * 0.6180339887) % 1));
    this.reach = [0, 1].map((axis) => Math.max(0.05, ...shapes.map((shape) => Math.abs(shape.at[axis]))));
    this.redraw = oncePerFrame(() => this.draw());
    this.fit();
    new ResizeObserver(this.redraw).observe(canvas);
    onDrag(canvas, (dx, dy) => this.pan(dx, dy), (event) => {
      const shape = this.under(event);
      if (shape) select(shape);
    });
    canvas.addEventListener("pointermove", (event) => {
      const shape = this.under(event);
      canvas.title = shape?.name ?? "";
      canvas.style.cursor = shape ? "pointer" : "";
    });
    canvas.addEventListener("wheel", (event) => {
      const factor = Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002));
      if (factor < 1 && this.zoom === 1) return; // the page scrolls instead
      event.preventDefault();
      this.magnify(factor, event.offsetX - this.width / 2, event.offsetY - this.height / 2);
    }, { passive: false });
  }

  fit() {
    Object.assign(this, { zoom: 1, x: 0, y: 0 });
    this.redraw();
  }

  pan(dx, dy) {
    this.x += dx;
    this.y += dy;
    this.redraw();
  }

  // Zoom about the point that is (x, y) from the middle.
  magnify(factor, x = 0, y = 0) {
    if (this.zoom * factor <= 1) return this.fit();
    const change = Math.min(factor, 200 / this.zoom);
    this.zoom *= change;
    this.pan((this.x - x) * (change - 1), (this.y - y) * (change - 1));
  }

  // Where a shape is on the canvas.
  place({ at }) {
    return [
      this.width / 2 + this.x + (at[0] / this.reach[0]) * (this.width / 2 - 48) * this.zoom,
      this.height / 2 + this.y + (at[1] / this.reach[1]) * (this.height / 2 - 48) * this.zoom,
    ];
  }

  inView([x, y], margin) {
    return x > -margin && y > -margin && x < this.width + margin && y < this.height + margin;
  }

  select(shape) {
    this.selected = shape;
    const [x, y] = this.place(shape);
    if (this.width && !this.inView([x, y], 0)) this.pan(this.width / 2 - x, this.height / 2 - y);
    this.redraw();
  }

  under({ offsetX, offsetY }) {
    const closest = (shapes, within) => {
      let best;
      for (const shape of shapes) {
        const [x, y] = this.place(shape), distance = Math.hypot(x - offsetX, y - offsetY);
        if (distance < within) [best, within] = [shape, distance];
      }
      return best;
    };
    return closest(this.pictured, this.size / 2) ?? closest(this.matching, 10);
  }

  // The selected shape, then each one that is in view and clear of those before it. They take
  // their turns in a scattered order: name order would let the first class hide the others.
  withRoom() {
    const gap = this.size * 0.74, taken = new Map(), chosen = [];
    for (const shape of [this.selected, ...this.matching.toSorted((a, b) => a.turn - b.turn)]) {
      const [x, y] = this.place(shape);
      if (!this.inView([x, y], 3 * this.size)) continue;
      const key = Math.floor(x / gap) * 4096 + Math.floor(y / gap);
      const near = (step) => taken.get(key + step)?.some(([u, v]) => Math.hypot(u - x, v - y) < gap);
      if ([0, -1, 1, -4097, -4096, -4095, 4095, 4096, 4097].some(near)) continue;
      taken.set(key, [...(taken.get(key) ?? []), [x, y]]);
      chosen.push(shape);
    }
    return chosen;
  }

  draw() {
    const { canvas, selected } = this, pen = canvas.getContext("2d");
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    const share = Math.sqrt((this.width * this.height) / this.shapes.length);
    const size = (this.size = Math.min(88, Math.max(40, 0.66 * share) * this.zoom ** 0.3));
    const disc = (shape, radius, colour) => {
      pen.beginPath();
      pen.arc(...this.place(shape), radius, 0, 2 * Math.PI);
      pen.fillStyle = colour;
      pen.fill();
    };
    const picture = (shape) => {
      const [x, y] = this.place(shape);
      if (shape.bitmap) pen.drawImage(shape.bitmap, x - size / 2, y - size / 2, size, size);
    };
    this.pictured = this.withRoom();
    const missing = this.pictured.filter((shape) => !shape.bitmap);
    if (missing.length) Promise.all(missing.map(async (shape) => (shape.bitmap = await tinted(shape)))).then(this.redraw);
    if (this.matching.length < this.shapes.length) this.shapes.forEach((shape) => disc(shape, 2, "#e0e4ec"));
    pen.globalAlpha = 0.3;
    const pictured = new Set(this.pictured.filter((shape) => shape.bitmap));
    for (const shape of this.matching) if (!pictured.has(shape)) disc(shape, 2.5, cssColour(shape.group));
    pen.globalAlpha = 1;
    pen.imageSmoothingQuality = "medium";
    this.pictured.forEach(picture);
    pen.strokeStyle = "#1f273599";
    for (const id of selected.neighbours) {
      pen.beginPath();
      pen.moveTo(...this.place(selected));
      pen.lineTo(...this.place(this.shapes[id]));
      pen.stroke();
      disc(this.shapes[id], 2.5, "#1f2735");
    }
    disc(selected, size * 0.62, "#fff");
    Object.assign(pen, { strokeStyle: "#1f2735", lineWidth: 2 }).stroke();
    picture(selected);
  }
}
