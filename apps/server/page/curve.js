// The chart of an adapter's losses: a line for the training of each round, and dots for its held-out test.

import { h } from "./view.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM, RIGHT, GAP] = [600, 210, 40, 10, 26, 8, 18];

// Each round is {label, curve, before, after, share}. The last three are optional; `share` is how much of a
// round that is still running has been done.
export function curveView(rounds) {
  const losses = rounds.flatMap(({ curve, before = 0, after = 0 }) => [...curve, before, after]);
  const step = tickStep(Math.max(...losses, 0.001));
  const ticks = Math.ceil(Math.max(...losses, 0.001) / step);
  const y = (loss) => (HEIGHT - BOTTOM - (loss / (ticks * step)) * (HEIGHT - BOTTOM - TOP)).toFixed(1);
  const width = (WIDTH - LEFT - RIGHT) / rounds.length;
  const grid = Array.from({ length: ticks + 1 }, (_, tick) => [
    h("line", { class: "grid", x1: LEFT, x2: WIDTH - RIGHT, y1: y(tick * step), y2: y(tick * step) }),
    h("text", { class: "tick", x: LEFT - 6, y: y(tick * step) }, [String(Number((tick * step).toPrecision(3)))]),
  ]);
  const marks = rounds.map(({ label, curve, before, after, share = 1 }, at) => {
    const x = (part) => (LEFT + at * width + GAP / 2 + part * (width - GAP)).toFixed(1);
    const points = curve.map((loss, index) => `${x((share * index) / Math.max(curve.length - 1, 1))},${y(loss)}`);
    return [
      h("polyline", { class: "training", points: points.join(" ") }),
      before !== undefined && h("circle", { class: "held-out", cx: x(0), cy: y(before), r: 4 }),
      after !== undefined && h("circle", { class: "held-out", cx: x(1), cy: y(after), r: 4 }),
      h("text", { class: "round", x: x(0.5), y: HEIGHT - 6 }, [label]),
    ];
  });
  return h("figure", {}, [
    h("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Loss curve" }, [grid, marks].flat(2)),
    h("figcaption", {}, [
      h("span", { class: "line" }, ["Training loss"]),
      h("span", { class: "dot" }, ["Held-out loss, before and after"]),
    ]),
  ]);
}

// 1, 2 or 5 times a power of ten, for at most five lines.
function tickStep(most) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  return power * [1, 2, 5, 10].find((factor) => 5 * factor * power >= most);
}
