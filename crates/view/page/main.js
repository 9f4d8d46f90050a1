// Asks the daemon for one picture after another, and says so plainly when they stop coming.

import { showCameras } from "./cameras.js";
import { part, span, write } from "./dom.js";
import { showTouch } from "./hand.js";
import { showHealth, showState } from "./health.js";
import { showInterview } from "./interview.js";
import { showJoints } from "./joints.js";
import { decode } from "./message.js";

const SILENCE_MS = 1500;
const RETRY_MS = 1000;

/** The rig's time in the newest message, and when that last changed. */
const newest = { time: NaN, at: performance.now() };
/** @type {string | null} Why there is no connection. */
let lost = null;

function connect() {
  const url = new URL("live", location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url);
  socket.binaryType = "arraybuffer";
  // A hidden tab gets no animation frames, so it asks for nothing.
  const ask = () => requestAnimationFrame(() => socket.readyState === WebSocket.OPEN && socket.send("next"));
  socket.onopen = ask;
  socket.onmessage = (event) => show(event.data).finally(ask);
  socket.onclose = (event) => {
    lost = event.reason || "The daemon has stopped or cannot be reached. This page reconnects by itself.";
    showLink();
    setTimeout(() => requestAnimationFrame(connect), RETRY_MS);
  };
}

/** @param {ArrayBuffer} bytes */
async function show(bytes) {
  const { message, files } = decode(bytes);
  lost = null;
  if (message.time !== newest.time) Object.assign(newest, { time: message.time, at: performance.now() });
  await showCameras(message.cameras, files, message.interview !== null);
  showTouch(message.hand, message.forces);
  showJoints(message.time, message.joints);
  showHealth(message.report);
  await showInterview(message.interview, message.hand);
  if (showLink()) showState(message.report.state);
}

/** Whether the data is live. */
function showLink() {
  const silence = performance.now() - newest.at;
  const link = lost ? "gone" : silence > SILENCE_MS ? "stale" : Number.isNaN(newest.time) ? "connecting" : "live";
  const shown = Number.isNaN(newest.time) ? "" : ` What you see is ${span(silence / 1000)} old.`;
  const notice = part("#link");
  document.body.dataset.link = link;
  notice.hidden = link === "live" || link === "connecting";
  if (!notice.hidden) {
    write(notice, (lost ?? "No new data is coming.") + shown);
    showState(lost ? "disconnected" : "stale");
  }
  return link === "live";
}

connect();
setInterval(showLink, 250);
