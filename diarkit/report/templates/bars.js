// The canvas of the timeline, its rows, and the one shape that most of it is made of.
import { $, data } from "./page.js";
import { toX, view } from "./view.js";

const REFERENCE_HEIGHT = 6;

export const context = $("canvas").getContext("2d");
export const rows = new Map(); // the top and height of each, by the name on its label
export const theme = {};

export function getTurnsRow(lane) {
  const { top, height } = rows.get(String(lane));
  return { top, height: data.scored ? height - REFERENCE_HEIGHT - 2 : height };
}

export function getReferenceRow(lane) {
  const { top, height } = rows.get(String(lane));
  return { top: top + height - REFERENCE_HEIGHT, height: REFERENCE_HEIGHT };
}

// Thousands of bars thinner than a pixel are slow to paint one by one. They are summed into one line of pixels,
// each the darker the more it is covered, which is then stretched to the height of the row.
const line = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

export function drawBars(spans, { top, height }, colour, radius = 3, target = context, toPixel = toX) {
  let thin = null;
  target.fillStyle = colour;
  for (const span of spans) {
    const left = Math.max(toPixel(span[0]), -9);
    const width = Math.min(toPixel(span[1]), view.width + 9) - left;
    if (width < 0) continue;
    if (width < 1) {
      thin ??= new Float32Array(view.width);
      thin[Math.floor(left + width / 2)] += width;
    } else if (width < 8 || !radius) {
      target.fillRect(left, top, width, height);
    } else {
      target.beginPath();
      target.roundRect(left, top, width, height, radius);
      target.fill();
    }
  }
  if (!thin) return;
  if (line.canvas.width !== view.width) line.canvas.width = view.width;
  const pixels = new ImageData(view.width, 1);
  for (let x = 0; x < view.width; x++) pixels.data[4 * x + 3] = 255 * Math.sqrt(thin[x]);
  line.putImageData(pixels, 0, 0);
  line.globalCompositeOperation = "source-in";
  line.fillStyle = colour;
  line.fillRect(0, 0, view.width, 1);
  target.imageSmoothingEnabled = false;
  target.drawImage(line.canvas, 0, top, view.width, height);
}
