// Each joint's planned and measured angle over the last few seconds.

import { html, line, part, svg, write } from "./dom.js";

/** @import { Message } from "./message.js" */

const WINDOW_S = 5;
/** A plot spans at least this, so that a joint at rest shows as a flat line and not as its noise. */
const LEAST_RANGE_RAD = 0.4;
/** @type {[string, number][]} */
const GROUPS = [["Arm", 6], ["Index", 4], ["Middle", 4], ["Ring", 4], ["Thumb", 4]];
const KINDS = /** @type {const} */ (["planned", "measured"]);

/** @type {({time: number} & Message["joints"])[]} */
let past = [];

const plots = GROUPS.flatMap(([title, count]) => {
  const group = Array.from({ length: count }, () => {
    const [name, angle] = [html("span", "joint"), html("span", "angle")];
    const paths = { planned: svg("path", { class: "planned" }), measured: svg("path", { class: "measured" }) };
    const plot = svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, paths.planned, paths.measured);
    return { name, angle, paths, figure: html("figure", "", html("figcaption", "", name, angle), plot) };
  });
  part("#joints").append(html("div", `of-${count}`, html("h3", "", title), ...group.map((plot) => plot.figure)));
  return group;
});

/**
 * @param {number} time
 * @param {Message["joints"]} joints
 */
export function showJoints(time, joints) {
  // The clock starts again with each of the demo's episodes, and with the daemon.
  past = [...past.filter((then) => then.time < time && then.time >= time - WINDOW_S), { time, ...joints }];
  plots.forEach(({ name, angle, paths }, j) => {
    const angles = past.flatMap((then) => KINDS.flatMap((kind) => then[kind]?.[j] ?? []));
    const [low, high] = [Math.min(...angles), Math.max(...angles)];
    const [middle, range] = [(low + high) / 2, Math.max(high - low, LEAST_RANGE_RAD)];
    for (const kind of KINDS) {
      const points = past.map(({ time: then, [kind]: values }) =>
        values && /** @type {[number, number]} */ ([1 - (time - then) / WINDOW_S, 0.5 - (values[j] - middle) / range]),
      );
      paths[kind].setAttribute("d", line(points));
    }
    write(name, joints.names[j]);
    write(angle, joints.measured?.[j].toFixed(2).replace("-0.00", "0.00").replace("-", "−") ?? "–");
  });
}
