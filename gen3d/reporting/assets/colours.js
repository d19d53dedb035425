// The groups' colours, and thumbnails tinted with them.

const PALETTE = [
  [62, 126, 214], [240, 140, 46], [66, 168, 96], [222, 78, 78], [150, 106, 208],
  [44, 178, 184], [226, 116, 180], [196, 180, 48], [160, 112, 84], [124, 136, 154],
];
const THUMBNAIL = 96;

function colourOf(group) {
  const wave = (phase) => Math.round(140 + 85 * Math.cos(2.4 * group + phase));
  return PALETTE[group] ?? [wave(0), wave(2.1), wave(4.2)];
}

function cssColour(group) {
  return `rgb(${colourOf(group)})`;
}

// Set one pixel to `colour` under `light`, from 0 in shadow to 1 in full light.
function paint(pixels, at, colour, light, alpha) {
  for (let i = 0; i < 3; i++) pixels[at + i] = colour[i] * (0.36 + 0.72 * light) + 48 * light * light;
  pixels[at + 3] = alpha;
}

async function loadImage(source) {
  const image = new Image();
  await new Promise((resolve) => Object.assign(image, { onload: resolve, src: source }));
  return image;
}

const darkroom = new OffscreenCanvas(THUMBNAIL, THUMBNAIL).getContext("2d", { willReadFrequently: true });

// A stored thumbnail is grey, from 34 to 176, on white. This gives it its colour and clears the white.
function tinted(shape) {
  return (shape.tinted ??= loadImage(shape.thumbnail).then((image) => {
    darkroom.drawImage(image, 0, 0);
    const picture = darkroom.getImageData(0, 0, THUMBNAIL, THUMBNAIL);
    const pixels = picture.data, colour = colourOf(shape.group);
    for (let at = 0; at < pixels.length; at += 4) {
      const grey = pixels[at];
      paint(pixels, at, colour, Math.min(1, (grey - 34) / 142), (240 - grey) * 5);
    }
    return createImageBitmap(picture);
  }));
}
