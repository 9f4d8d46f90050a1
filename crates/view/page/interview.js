// Clicking a fingertip in a frozen frame. A mouse answers with its click; a finger or the arrow keys place a mark,
// which is then confirmed.

import { context, display, find, part, write } from "./dom.js";
import { markFingertip } from "./hand.js";
import { decodeImage } from "./message.js";

/** @import { Hand, Message, Point, Question } from "./message.js" */

/** The magnifier shows this part of the frame's width, or less where that would not magnify enough. */
const MAGNIFIED = 1 / 12;
const LEAST_ZOOM = 2.5;
/** The next question waits this long, so that a double click cannot answer it too. */
const PAUSE_MS = 500;
/** @type {Record<string, Point | undefined>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const panel = part("#interview");
const [frame, loupe] = ["#frame", "#loupe"].map((id) => find(id, HTMLCanvasElement));
const [confirm, hidden, undo] = ["#confirm", "#hidden", "#undo"].map((id) => find(id, HTMLButtonElement));

/** @type {Question | null} The one whose frame is on the page, until it is answered. */
let asked = null;
/** @type {Point | null} In the frame's pixels. */
let mark = null;
/** @type {number | null} The pointer that went down on this question's frame. */
let pressed = null;
/** A picture that was already on its way may still hold the question that was answered. */
const answered = { id: NaN, at: -Infinity };

/**
 * @param {Message["interview"]} interview
 * @param {Hand} hand
 */
export async function showInterview(interview, hand) {
  const question = interview?.question ?? null;
  const isPausing = performance.now() - answered.at < PAUSE_MS || question?.id === answered.id;
  if (question?.id !== asked?.id) await pose(isPausing ? null : question, hand);
  // The last frame stays up while the next is on its way, so that the page does not jump about.
  const isBetween = interview !== null && !panel.hidden && (isPausing || !interview.note);
  panel.hidden = !asked && !isBetween;
  part("#live").hidden = part("#layers").hidden = !panel.hidden;
  part("#note").hidden = !interview || !panel.hidden;
  write(part("#note"), interview?.note || "Calibrating. The overlays are hidden until it ends.");
}

/**
 * @param {Question | null} question
 * @param {Hand} hand
 */
async function pose(question, hand) {
  open(null);
  if (!question) return;
  const reply = await fetch(`question/${question.id}/frame.png`);
  if (!reply.ok) return;
  display(frame, await decodeImage(await reply.blob()));
  panel.style.setProperty("--aspect", String(frame.width / frame.height));
  write(part("#prompt"), question.prompt);
  write(part("#count"), `${question.camera} · ${question.done + 1} of ${question.total}`);
  Object.assign(find("#progress", HTMLProgressElement), { max: question.total, value: question.done });
  markFingertip(find("#which", SVGSVGElement), hand, question.finger);
  open(question);
}

/** @param {Question | null} question */
function open(question) {
  [asked, pressed] = [question, null];
  panel.dataset.question = String(question?.id ?? "");
  hidden.disabled = !question;
  undo.disabled = !question?.can_undo;
  place(null);
  magnify(null);
}

/** @param {{click: Point} | "hidden" | "undo"} answer */
async function send(answer) {
  if (!asked) return;
  const url = `question/${asked.id}/answer`;
  Object.assign(answered, { id: asked.id, at: performance.now() });
  open(null);
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(answer) };
  const problem = await fetch(url, request).then((reply) => reply.text(), String);
  if (problem) answered.id = NaN;
  write(part("#refusal"), problem && `That answer was not taken: ${problem}`);
}

/**
 * The nearest point in the frame.
 * @param {Point} point
 * @returns {Point}
 */
function inside([u, v]) {
  return [Math.min(Math.max(u, -0.5), frame.width - 0.51), Math.min(Math.max(v, -0.5), frame.height - 0.51)];
}

/**
 * In the frame's own pixels, whose centres lie on integers.
 * @param {PointerEvent} event
 * @returns {Point}
 */
function pixel({ clientX, clientY }) {
  const { left, top, width, height } = frame.getBoundingClientRect();
  return [((clientX - left) / width) * frame.width - 0.5, ((clientY - top) / height) * frame.height - 0.5];
}

/**
 * @param {HTMLElement} element
 * @param {Point | null} point
 */
function moveTo(element, point) {
  element.hidden = !point;
  if (!point) return;
  element.style.setProperty("--x", `${((point[0] + 0.5) / frame.width) * 100}%`);
  element.style.setProperty("--y", `${((point[1] + 0.5) / frame.height) * 100}%`);
}

/** @param {Point | null} point */
function place(point) {
  mark = point;
  confirm.disabled = !point;
  moveTo(part("#mark"), point);
}

/** @param {Point | null} point */
function magnify(point) {
  moveTo(loupe, point);
  if (!point) return;
  const [pen, middle, shown] = [context(loupe), loupe.width / 2, frame.clientWidth / frame.width];
  const scale = Math.max(loupe.width / (MAGNIFIED * frame.width), LEAST_ZOOM * shown);
  // It sits above the point, clear of a finger, unless that would be off the screen.
  const above = frame.getBoundingClientRect().top + point[1] * shown;
  loupe.classList.toggle("below", above < loupe.height * 1.25);
  pen.reset();
  pen.translate(middle, middle);
  pen.save();
  pen.imageSmoothingEnabled = false;
  pen.scale(scale, scale);
  pen.drawImage(frame, -point[0] - 0.5, -point[1] - 0.5);
  pen.restore();
  const hairs = new Path2D(`M${-middle} 0H-9M9 0H${middle}M0 ${-middle}V-9M0 9V${middle}`);
  Object.assign(pen, { strokeStyle: "#0007", lineWidth: 4 }).stroke(hairs);
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: 2 }).stroke(hairs);
}

/** @param {PointerEvent} event */
function follow(event) {
  if (!asked) return;
  const point = inside(pixel(event));
  magnify(point);
  if (event.pointerId === pressed) place(point);
}

frame.onpointerdown = (event) => {
  if (!asked || event.button !== 0) return;
  pressed = event.pointerId;
  follow(event);
};
frame.onpointermove = follow;
frame.onpointerup = (event) => {
  if (event.pointerId !== pressed) return;
  follow(event);
  pressed = null;
  if (mark && event.pointerType === "mouse") send({ click: mark });
};
frame.onpointerleave = (event) => {
  pressed = null;
  if (event.pointerType === "mouse") magnify(mark);
};
frame.onkeydown = (event) => {
  const arrow = ARROWS[event.key];
  if (event.key === "Enter") confirm.click();
  if (!arrow || !asked) return;
  event.preventDefault();
  const [[u, v], step] = [mark ?? [frame.width / 2, frame.height / 2], event.shiftKey ? 10 : 1];
  place(inside([u + arrow[0] * step, v + arrow[1] * step]));
  magnify(mark);
};
confirm.onclick = () => mark && send({ click: mark });
hidden.onclick = () => send("hidden");
undo.onclick = () => send("undo");
write(
  part("#how"),
  matchMedia("(pointer: coarse)").matches
    ? "Touch the picture, slide until the magnifier is on the spot, and confirm."
    : "Click the spot, or move the mark with the arrow keys and press Enter.",
);
