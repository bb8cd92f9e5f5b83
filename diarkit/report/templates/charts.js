// The sound's outline, and the delays and weights of the microphones.
import { context, rows, theme } from "./bars.js";
import { data } from "./page.js";
import { toTime, view } from "./view.js";

const decodeArray = (text, Type) => new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
const peaks = data.sound && decodeArray(data.sound.peaks, Uint8Array);
const channels = data.sound?.channels;
const delays = channels && decodeArray(channels.delays, Int16Array);
const weights = channels && decodeArray(channels.weights, Int16Array);
const STRIDE = 2; // pixels

// A day has millions of peaks. Where a pixel spans many seconds, their highest and mean for each second stand in.
const fineOutline = peaks && { rate: data.sound.peakRate, highs: peaks, means: peaks };
const coarseOutline = peaks && downsampleToSeconds(fineOutline.rate);

function downsampleToSeconds(rate) {
  const highs = new Uint8Array(Math.ceil(peaks.length / rate));
  const means = new Float32Array(highs.length);
  for (let index = 0; index < peaks.length; index++) {
    const second = Math.floor(index / rate);
    highs[second] = Math.max(highs[second], peaks[index]);
    means[second] += peaks[index] / rate;
  }
  return { rate: 1, highs, means };
}

export function drawOutline(row) {
  const { rate, highs, means } = view.span / view.width > 4 ? coarseOutline : fineOutline;
  context.fillStyle = theme.plain;
  for (let x = 0; x < view.width; x++) {
    const first = Math.floor(toTime(x) * rate);
    const last = Math.min(Math.max(Math.floor(toTime(x + 1) * rate), first + 1), highs.length);
    let [highest, sum] = [0, 0];
    for (let index = first; index < last; index++) {
      highest = Math.max(highest, highs[index]);
      sum += means[index];
    }
    const height = 2 * Math.ceil(((highest + sum / (last - first)) / 1020) * row.height || 1);
    if (first < last) context.fillRect(x, row.top + (row.height - height) / 2, 1, height);
  }
}

// Where the values of all channels at a time start, in `delays` and `weights`.
const getChannelOffset = (time) => Math.round(time / channels.step) * channels.names.length;

// Each microphone's delay has a row of its own, so that no line hides another. The weights are stacked in one.
export function drawChannels() {
  if (!channels) return;
  const columns = Array.from(
    { length: Math.ceil(view.width / STRIDE) },
    (_, n) => getChannelOffset(toTime(n * STRIDE)),
  );
  const inside = columns.filter((offset) => offset < delays.length);
  const weightRow = rows.get("weights");
  const stacked = inside.map(() => weightRow.top);
  for (const channel of channels.used) {
    const { top, height } = rows.get(`delay${channel}`);
    context.fillStyle = theme.line;
    context.fillRect(0, top + height / 2, view.width, 1);
    context.fillStyle = channels.colours[channel];
    inside.forEach((offset, n) => {
      const delay = (delays[offset + channel] * channels.delayUnit) / channels.delayRange;
      const share = weights[offset + channel] * channels.weightUnit * weightRow.height;
      if (Math.abs(delay) <= 1) context.fillRect(n * STRIDE, top + ((1 - delay) * (height - 2)) / 2, STRIDE, 2);
      context.fillRect(n * STRIDE, stacked[n], STRIDE, share);
      stacked[n] += share;
    });
  }
}

export function describeChannels(time) {
  const offset = getChannelOffset(time);
  const describe = (n) =>
    `${channels.names[n]}: ${(delays[offset + n] * channels.delayUnit).toFixed(2)} ms, weight ${
      (weights[offset + n] * channels.weightUnit).toFixed(2)
    }`;
  return offset < delays.length ? channels.used.map(describe).join("\n") : "";
}
