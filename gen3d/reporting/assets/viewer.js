// Turns one shape in 3D, with a depth buffer of its own, so that no GPU is needed.

// The inverse of `_deflated` in packing.py. Vertices come centred, within the unit sphere.
async function unpack(text) {
  const packed = new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);
  const stream = packed.stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const [V, F] = new Uint16Array(bytes.buffer, 0, 2);
  const axes = [0, 1, 2].map((axis) => {
    let sum = 0;
    const values = bytes.slice(4 + axis * V, 4 + (axis + 1) * V).map((step) => (sum += step));
    const middle = (Math.min(...values) + Math.max(...values)) / 2;
    return Array.from(values, (value) => value - middle);
  });
  const radius = Math.max(1, ...axes[0].map((x, i) => Math.hypot(x, axes[1][i], axes[2][i])));
  const vertices = axes[0].map((_, i) => axes.map((values) => values[i] / radius));
  const step = (i) => bytes[4 + 3 * V + i] + 256 * bytes[4 + 3 * V + 3 * F + i];
  const faces = [];
  for (let i = 0, a = 0; i < F; i++) {
    a = (a + step(i)) & 0xffff;
    faces.push([a, a + step(F + i), a + step(F + i) + step(2 * F + i)]);
  }
  return { vertices, faces };
}

class Viewer {
  constructor(canvas) {
    this.pen = canvas.getContext("2d");
    this.side = canvas.width;
    this.depth = new Float32Array(this.side ** 2);
    this.light = new Float32Array(this.side ** 2);
    this.redraw = oncePerFrame(() => (this.content.faces ? this.drawMesh() : this.drawView()));
    onDrag(canvas, (dx, dy) => {
      this.yaw += dx / 90;
      this.pitch = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, this.pitch + dy / 90));
      if (this.content) this.redraw();
    });
  }

  async show(shape) {
    this.wanted = shape;
    const content = await (shape.geometry.startsWith("data:") ? loadImage : unpack)(shape.geometry);
    if (this.wanted !== shape) return;
    Object.assign(this, { shown: shape, content, yaw: -0.62, pitch: 0.43 });
    this.redraw();
  }

  // A set of pictures turns by going from one to the next.
  drawView() {
    const { width, height } = this.content, count = width / height;
    const index = ((Math.round(((this.yaw + 0.62) / (2 * Math.PI)) * -count) % count) + count) % count;
    this.pen.drawImage(this.content, index * height, 0, height, height, 0, 0, this.side, this.side);
  }

  drawMesh() {
    const { side, depth, light, content } = this, scale = side * 0.48;
    const [cy, sy, cp, sp] = [this.yaw, this.pitch].flatMap((angle) => [Math.cos(angle), Math.sin(angle)]);
    const seen = content.vertices.map(([x, y, z]) => {
      const across = x * cy - y * sy, away = x * sy + y * cy;
      return [side / 2 + scale * across, side / 2 - scale * (z * cp + away * sp), scale * (z * sp - away * cp)];
    });
    depth.fill(-Infinity);
    for (const [a, b, c] of content.faces) {
      if (b === c) this.rod(seen[a], seen[b], a === b ? 4 : 2.5);
      else this.triangle(seen[a], seen[b], seen[c]);
    }
    const picture = this.pen.createImageData(side, side);
    const colour = colourOf(this.shown.group);
    const around = [3, -3, 3 * side, -3 * side, 9 + 9 * side, 9 - 9 * side];
    for (let at = 0; at < depth.length; at++) {
      if (depth[at] === -Infinity) continue;
      let shadow = 0; // beside nearer parts, which tells parallel faces apart
      for (const step of around) {
        const rise = depth[at + step] + depth[at - step] - 2 * depth[at];
        if (rise > 3) shadow += Math.min(0.09, rise / 300);
      }
      paint(picture.data, 4 * at, colour, light[at] * (1 - shadow), 255);
    }
    this.pen.putImageData(picture, 0, 0);
  }

  plot(x, y, z, light) {
    const at = y * this.side + x;
    if (z <= this.depth[at]) return;
    this.depth[at] = z;
    this.light[at] = light;
  }

  // Corners are [x, y, depth] in pixels. Both sides are lit.
  triangle([ax, ay, az], [bx, by, bz], [cx, cy, cz]) {
    const area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax);
    if (Math.abs(area) < 1e-6) return;
    const slopeX = ((bz - az) * (cy - ay) - (cz - az) * (by - ay)) / area;
    const slopeY = ((cz - az) * (bx - ax) - (bz - az) * (cx - ax)) / area;
    const facing = 1 / Math.hypot(slopeX, slopeY, 1), key = (0.42 * slopeX + 0.68 * slopeY + 0.6) * facing;
    const light = 0.14 + 0.7 * Math.max(0, (key + 0.3) / 1.3) ** 1.4 + 0.2 * facing;
    const edges = [[ax, ay, bx, by], [bx, by, cx, cy], [cx, cy, ax, ay]];
    for (let y = Math.ceil(Math.min(ay, by, cy)); y < Math.max(ay, by, cy); y++) {
      let left = Infinity, right = -Infinity;
      for (const [x0, y0, x1, y1] of edges) {
        if (y0 <= y === y1 <= y) continue;
        const x = x0 + ((y - y0) * (x1 - x0)) / (y1 - y0);
        left = Math.min(left, x);
        right = Math.max(right, x);
      }
      for (let x = Math.ceil(left); x <= right; x++) this.plot(x, y, az + slopeX * (x - ax) + slopeY * (y - ay), light);
    }
  }

  // A row of balls: a part too thin for triangles or, with both ends the same, a point.
  rod(from, to, radius) {
    const steps = Math.ceil(Math.hypot(to[0] - from[0], to[1] - from[1])), reach = Math.floor(radius);
    for (let i = 0; i <= steps; i++) {
      const [x, y, z] = from.map((value, axis) => value + ((to[axis] - value) * i) / (steps || 1));
      for (let dy = -reach; dy <= reach; dy++) {
        for (let dx = -reach; dx <= reach; dx++) {
          const rise = Math.sqrt(radius ** 2 - dx * dx - dy * dy);
          const light = 0.6 + (0.6 * z) / this.side - (0.15 * (dx + dy)) / radius;
          if (rise >= 0) this.plot(Math.round(x) + dx, Math.round(y) + dy, z + rise - radius, light);
        }
      }
    }
  }
}
