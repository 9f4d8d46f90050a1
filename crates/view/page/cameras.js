// Each camera's picture with what the daemon projected into it, and the policy's four channels.

import { context, display, find, fit, line, part, span, write } from "./dom.js";
import { STALE_MS } from "./message.js";

/** @import { Camera, Files, Overlay, Point } from "./message.js" */

/**
 * @param {Camera[]} cameras
 * @param {Files} files
 * @param {boolean} isBare Whether the daemon is holding its projections back.
 */
export async function showCameras(cameras, files, isBare) {
  const template = find("#camera", HTMLTemplateElement);
  const cards = fit(part("#cameras"), cameras.length, () => template.content.cloneNode(true));
  await Promise.all(cameras.map((camera, i) => showCamera(cards[i], camera, files, isBare)));
}

/**
 * @param {Element} card
 * @param {Camera} camera
 * @param {Files} files
 * @param {boolean} isBare
 */
async function showCamera(card, camera, files, isBare) {
  const { name, width, height, overlay, input } = camera;
  // Everything is decoded first, so that a picture and its overlay change together.
  const spans = [camera.picture, overlay?.saliency, input?.rgb, input?.s];
  const [picture, saliency, rgb, s] = await Promise.all(spans.map((file) => (file ? files(file) : null)));

  write(part(".name", card), name);
  write(part(".size", card), `${width} × ${height}`);
  part(".screen", card).style.aspectRatio = `${width} / ${height}`;
  display(find(".picture", HTMLCanvasElement, card), picture);
  display(find(".saliency", HTMLCanvasElement, card), saliency);
  drawOverlay(card, camera, overlay);

  const isStale = camera.age_ms === null || camera.age_ms > STALE_MS;
  const flag = part(".flag", card);
  card.classList.toggle("stale", isStale);
  flag.hidden = !isStale && (overlay !== null || isBare);
  if (camera.age_ms === null) write(flag, "No picture");
  else write(flag, isStale ? `No new picture for ${span(camera.age_ms / 1000)}` : "No overlay: joints or touch are missing");

  part(".input", card).hidden = !input;
  if (input && rgb && s) {
    const source = input.observation === null ? "preview" : `observation ${input.observation}`;
    write(part(".source", card), `${rgb.width} × ${rgb.height} · ${source}`);
    drawChannels([...part(".input", card).querySelectorAll("canvas")], rgb, s);
  }
}

/**
 * @param {Element} card
 * @param {Camera} camera
 * @param {Overlay | null} overlay
 */
function drawOverlay(card, { width, height }, overlay) {
  for (const layer of card.querySelectorAll("svg")) layer.setAttribute("viewBox", `-0.5 -0.5 ${width} ${height}`);
  const { arm = [], fingers = [], nodes = [], crop = null } = overlay ?? {};
  /** @param {(Point | null)[]} points */
  const dots = (points) => points.map((point) => line([point, point])).join("");
  /** @param {number[]} box From the frame's corner, which is half a pixel from the first pixel's centre. */
  const frame = ([left, top, across, down]) => `M${left - 0.5} ${top - 0.5}h${across}v${down}h${-across}z`;
  const [wrist, roots] = [arm.at(-1) ?? null, fingers.map((finger) => finger[0])];
  const paths = {
    outside: crop ? frame([0, 0, width, height]) + frame(crop) : "",
    arm: line(arm),
    palm: roots.map((root) => line([wrist, root])).join(""),
    fingers: fingers.map(line).join(""),
    pivots: dots([...arm, ...fingers.flatMap((finger) => finger.slice(0, -1))]),
    nodes: dots(nodes),
  };
  for (const [name, path] of Object.entries(paths)) find(`.${name}`, SVGElement, card).setAttribute("d", path);
}

/**
 * Each channel in grey, level for level.
 * @param {HTMLCanvasElement[]} canvases
 * @param {ImageBitmap} rgb
 * @param {ImageBitmap} s
 */
function drawChannels(canvases, rgb, s) {
  const { width, height } = rgb;
  const scratch = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (!scratch) return;
  scratch.drawImage(rgb, 0, 0);
  rgb.close();
  const colours = scratch.getImageData(0, 0, width, height).data;
  for (const channel of [0, 1, 2]) {
    const grey = new ImageData(width, height);
    const pixels = grey.data;
    for (let i = 0; i < colours.length; i += 4) {
      pixels[i] = pixels[i + 1] = pixels[i + 2] = colours[i + channel];
      pixels[i + 3] = 255;
    }
    context(Object.assign(canvases[channel], { width, height })).putImageData(grey, 0, 0);
  }
  display(canvases[3], s);
}
