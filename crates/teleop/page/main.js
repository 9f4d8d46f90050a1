// Starts the immersive session, and on each frame sends the operator's pose and shows the robot's state.

import { Link } from "./link.js";
import { Panel } from "./panel.js";
import { Tracker } from "./tracker.js";

/** A heading and its colour for each pilot. @type {Record<string, [string, string]>} */
const HEADINGS = {
  operator: ["You steer", "#06d6a0"],
  waiting: ["Holding still", "#ffd166"],
  policy: ["The policy steers", "#4cc9f0"],
  none: ["Not following", "#ffffff"],
  offline: ["No connection", "#ef476f"],
};
const ADVICE = "To go on, run `rgbs teleop` if it has ended, type the token that it prints and press Start";

const form = /** @type {HTMLFormElement} */ (document.getElementById("form"));
const token = /** @type {HTMLInputElement} */ (document.getElementById("token"));
const start = /** @type {HTMLButtonElement} */ (document.getElementById("start"));
const state = /** @type {HTMLElement} */ (document.getElementById("state"));

/** A browser never sends the part of an address after `#`. It is taken out, to keep it from being passed on. */
function takeTokenFromAddress() {
  token.value = location.hash.slice(1) || token.value;
  history.replaceState(null, "", location.pathname);
}

/** @param {string} text */
function say(text) {
  if (state.textContent !== text) {
    state.textContent = text;
  }
}

/** Returns when the session has ended. */
async function steer() {
  if (!navigator.xr) {
    throw new Error("this browser offers no WebXR here. Open the page in the headset, as localhost or over https");
  }
  const mode = (await navigator.xr.isSessionSupported("immersive-ar")) ? "immersive-ar" : "immersive-vr";
  const session = await navigator.xr.requestSession(mode, { optionalFeatures: ["hand-tracking"] });
  let [isOver, reason] = [false, "You have left the session"];
  /** @type {Link | undefined} */
  let link;
  try {
    await new Promise((resolve, reject) => {
      session.addEventListener("end", () => resolve((isOver = true)));
      link = new Link(token.value.replace(/\s/g, ""), (said) => resolve((reason = `Ended: ${said}. ${ADVICE}`)));
      animate(session, link).catch(reject);
    });
  } finally {
    link?.close();
    if (!isOver) {
      await session.end();
    }
  }
  return reason;
}

/**
 * @param {XRSession} session
 * @param {Link} link
 */
async function animate(session, link) {
  const gl = document.createElement("canvas").getContext("webgl2", { xrCompatible: true, antialias: false });
  if (!gl) {
    throw new Error("this browser has no WebGL 2");
  }
  const [panel, layer] = [new Panel(gl), new XRWebGLLayer(session, gl, { depth: false })];
  session.updateRenderState({ baseLayer: layer });
  const tracker = new Tracker(session, await session.requestReferenceSpace("local"));
  const viewer = await session.requestReferenceSpace("viewer");
  session.requestAnimationFrame(function onFrame(now, frame) {
    session.requestAnimationFrame(onFrame);
    const { feedback } = link;
    link.send(tracker.read(frame, now, feedback?.gloves ?? false));
    const [heading, colour] = HEADINGS[feedback?.pilot ?? "offline"];
    const lines = [heading, feedback?.hint ?? link.problem, feedback?.text ?? ""];
    panel.write(lines, colour);
    panel.draw(layer, frame.getViewerPose(viewer));
    say(`${heading}. ${lines.slice(1).join(" ")}`);
  });
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  start.disabled = true;
  say(`${await steer().catch((error) => `Cannot start: ${error.message}`)}.`);
  start.disabled = false;
});
addEventListener("hashchange", takeTokenFromAddress);
takeTokenFromAddress();
