// The state, the last fault, the devices and the stages.

import { fit, html, part, span, write } from "./dom.js";
import { STALE_MS } from "./message.js";

/** @import { Device, Report, Stage } from "./message.js" */

/** The latency bars are logarithmic between these. */
const [FASTEST_MS, SLOWEST_MS] = [0.001, 1000];

/** @param {string} text */
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * The daemon puts commands and keys between backticks. Every second piece is styled as one.
 * @param {Element} element
 * @param {string} text
 */
function writeProse(element, text) {
  const pieces = text.split("`");
  element.classList.add("prose");
  fit(element, pieces.length, () => html("span", "")).forEach((piece, i) => write(piece, pieces[i]));
}

/** @param {Report["state"] | "stale" | "disconnected"} state */
export function showState(state) {
  document.body.dataset.state = state;
  document.title = `${capital(state)} · rgbs`;
  write(part("#state"), capital(state));
}

/** @param {Report} report */
export function showHealth(report) {
  write(part("#task"), report.task ?? "No task");
  write(part("#marks"), report.marks.join(" · "));
  showCause(report);
  showWarnings(report);
  showDevices(report.devices);
  showStages(report.stages);
}

/** @param {Report} report */
function showCause({ cause, state }) {
  const notice = part("#fault");
  notice.hidden = !cause;
  if (!cause) return;
  const isFaulted = state === "faulted";
  notice.dataset.state = isFaulted || state === "paused" ? state : "past";
  write(part("#fault-kind"), isFaulted ? "Fault" : state === "paused" ? "Paused" : "Last pause or fault");
  write(part("#fault-when"), `${span(cause.seconds_ago)} ago`);
  writeProse(part("#fault-what"), `${capital(cause.what)}${cause.evidence ? `: ${cause.evidence}` : ""}.`);
  writeProse(part("#fault-remedy"), `${cause.remedy}${isFaulted ? " Then run `rgbs clear`." : ""}`);
}

/** @param {Report} report */
function showWarnings({ devices, warnings, cause }) {
  const faults = devices.filter(({ fault }) => fault && fault !== cause?.evidence);
  const all = [...faults.map(({ name, fault }) => `${name}: ${fault}`), ...warnings];
  part("#warnings").hidden = all.length === 0;
  fit(part("#warnings"), all.length, () => html("li", "")).forEach((item, i) => writeProse(item, capital(all[i])));
}

/**
 * @param {string} body
 * @param {string[][]} texts By row, then by column.
 */
function fillTable(body, texts) {
  const rows = fit(part(body), texts.length, () => html("tr", "", html("th", "")));
  rows.forEach((row, i) => fit(row, texts[i].length, () => html("td", "")).forEach((cell, j) => write(cell, texts[i][j])));
  return rows.filter((row) => row instanceof HTMLElement);
}

/** @param {Device[]} devices */
function showDevices(devices) {
  /** @param {number | null} ms */
  const age = (ms) => (ms === null ? "–" : ms < 10_000 ? ms.toFixed(0) : span(ms / 1000));
  const texts = devices.map((device) => [
    capital(device.name),
    age(device.age_ms),
    device.rate_hz.toFixed(0),
    device.celsius?.toFixed(0) ?? "–",
  ]);
  fillTable("#devices", texts).forEach((row, i) => {
    const { phase, age_ms, warnings, identity } = devices[i];
    const isSilent = age_ms === null || age_ms > STALE_MS;
    row.dataset.health = phase === "faulted" ? phase : isSilent ? "silent" : warnings.length > 0 ? "warning" : "good";
    row.title = [identity, phase].filter(Boolean).join(", ");
  });
}

/** @param {Stage[]} stages */
function showStages(stages) {
  /** @param {number} ms */
  const figure = (ms) => ms.toFixed(ms < 1 ? 2 : ms < 100 ? 1 : 0);
  /** @param {number} ms */
  const along = (ms) => Math.log(Math.max(ms, FASTEST_MS) / FASTEST_MS) / Math.log(SLOWEST_MS / FASTEST_MS);
  const texts = stages.map(({ stage, p50_ms, p99_ms, max_ms }) => [capital(stage), "", ...[p50_ms, p99_ms, max_ms].map(figure)]);
  fillTable("#stages", texts).forEach((row, i) => {
    row.style.setProperty("--p50", `${100 * along(stages[i].p50_ms)}%`);
    row.style.setProperty("--p99", `${100 * along(stages[i].p99_ms)}%`);
  });
}
