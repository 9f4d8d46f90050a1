// The picture of the hand: with each node's load, or with one fingertip marked.

import { find, part, svg, write } from "./dom.js";

/** @import { Finger, Hand, Point } from "./message.js" */

const FINGER_WIDTH_MM = 36;
/** Of a node's limit. Less than this is noise. */
const TOUCHING = 0.04;

/** The hand that the touch panel was built for, and its nodes' elements. */
const built = { hand: "", nodes: /** @type {SVGElement[]} */ ([]) };

/**
 * @param {Hand} hand
 * @param {number[] | null} forces
 */
export function showTouch(hand, forces) {
  if (built.hand !== JSON.stringify(hand)) {
    built.hand = JSON.stringify(hand);
    built.nodes = hand.nodes.map(({ at: [cx, cy], on_tip }) =>
      svg("circle", { class: "node", cx, cy, r: on_tip ? 4.3 : 8 }, svg("title", {})),
    );
    drawHand(find("#hand", SVGSVGElement), hand, built.nodes);
  }
  const loads = hand.nodes.map((node, i) => Math.max(0, (forces?.[i] ?? 0) / node.limit));
  /** @param {number} i */
  const reading = (i) => `${hand.nodes[i].name}: ${forces?.[i].toFixed(2) ?? "no data"} of ${+hand.nodes[i].limit.toFixed(2)}`;
  built.nodes.forEach((node, i) => {
    node.style.setProperty("--load", Math.min(1, loads[i]).toFixed(2));
    node.classList.toggle("touching", loads[i] > TOUCHING);
    write(node.children[0], reading(i));
  });
  const hardest = loads.indexOf(Math.max(...loads));
  part("#touch").classList.toggle("stale", !forces);
  write(part("#hardest"), !forces ? "no data" : loads[hardest] > TOUCHING ? reading(hardest) : "no contact");
}

/**
 * @param {SVGSVGElement} picture
 * @param {Hand} hand
 * @param {Finger} finger
 */
export function markFingertip(picture, hand, finger) {
  const [cx, cy] = hand.fingers.find(({ name }) => name === finger)?.points.at(-1) ?? [0, 0];
  drawHand(picture, hand, [svg("circle", { class: "halo", cx, cy, r: 15 }), svg("circle", { class: "spot", cx, cy, r: 6 })]);
  find(`[data-finger=${finger}]`, SVGElement, picture).classList.add("asked");
}

/**
 * @param {SVGSVGElement} picture
 * @param {Hand} hand
 * @param {SVGElement[]} marks
 */
function drawHand(picture, hand, marks) {
  const onPalm = hand.nodes.filter((node) => !node.finger).map((node) => node.at);
  const roots = hand.fingers.map((finger) => finger.points[0]);
  // The fingers give the palm its width, and its nodes may lengthen it.
  const { x, width } = bounds(roots, FINGER_WIDTH_MM / 2);
  const palm = { ...bounds([...roots, ...onPalm], FINGER_WIDTH_MM / 2), x, width };
  const all = bounds([...hand.fingers.flatMap((finger) => finger.points), ...onPalm], FINGER_WIDTH_MM / 2 + 4);
  picture.setAttribute("viewBox", `${all.x} ${all.y} ${all.width} ${all.height}`);
  picture.replaceChildren(...hand.fingers.map(drawFinger), svg("rect", { class: "flesh", ...palm, rx: 20 }), ...marks);
}

/** @param {Hand["fingers"][number]} finger */
function drawFinger({ name, points }) {
  const [[rootX, rootY], [jointX, jointY], [endX, endY]] = [points[0], ...points.slice(-2)];
  const degrees = (Math.atan2(endY - jointY, endX - jointX) * 180) / Math.PI;
  /** A rounded strip along the finger, back from just past its end.
   * @param {string} kind @param {number} length @param {number} inset */
  const strip = (kind, length, inset) => {
    const half = FINGER_WIDTH_MM / 2 - inset;
    return svg("rect", { class: kind, x: -length, y: -half, width: length + 11 - inset, height: 2 * half, rx: half - 4 });
  };
  return svg(
    "g",
    { "data-finger": name, transform: `translate(${endX} ${endY}) rotate(${degrees})` },
    strip("flesh", Math.hypot(endX - rootX, endY - rootY) + (name === "thumb" ? 10 : 25), 0),
    strip("pad", 35, 1.5),
  );
}

/**
 * @param {Point[]} points
 * @param {number} margin
 */
function bounds(points, margin) {
  const [xs, ys] = [points.map(([x]) => x), points.map(([, y]) => y)];
  const [x, y] = [Math.min(...xs) - margin, Math.min(...ys) - margin];
  return { x, y, width: Math.max(...xs) + margin - x, height: Math.max(...ys) + margin - y };
}
