// What the daemon sends. src/paint.rs writes it.

/** @typedef {[number, number]} Point */
/** @typedef {[number, number]} Span Where an image file starts and ends among the message's files. */
/** @typedef {"index" | "middle" | "ring" | "thumb"} Finger */

/**
 * In the pixels of the full-size frame, whose centres lie on integers. A point behind the camera is null.
 * @typedef {object} Overlay
 * @property {(Point | null)[]} arm From the base to the flange.
 * @property {(Point | null)[][]} fingers Each from its root to its end.
 * @property {(Point | null)[]} nodes
 * @property {Span} saliency
 * @property {[number, number, number, number] | null} crop What the policy keeps: left, top, width and height.
 */

/**
 * @typedef {object} Camera
 * @property {string} name
 * @property {number} width
 * @property {number} height
 * @property {number | null} age_ms
 * @property {Span | null} picture
 * @property {Overlay | null} overlay
 * @property {{observation: number | null, rgb: Span, s: Span} | null} input
 */

/**
 * In millimetres.
 * @typedef {object} Hand
 * @property {{name: Finger, points: Point[]}[]} fingers
 * @property {{name: string, at: Point, limit: number, finger: Finger | null, on_tip: boolean}[]} nodes
 */

/**
 * @typedef {object} Device
 * @property {string} name
 * @property {string} identity
 * @property {"offline" | "observing" | "enabled" | "faulted"} phase
 * @property {number | null} age_ms
 * @property {number} rate_hz
 * @property {number | null} celsius
 * @property {string | null} fault
 * @property {string[]} warnings
 */

/** @typedef {{stage: string, p50_ms: number, p99_ms: number, max_ms: number}} Stage */

/**
 * @typedef {object} Report
 * @property {"offline" | "observing" | "ready" | "running" | "paused" | "faulted"} state
 * @property {string | null} task
 * @property {string[]} marks Short remarks on the state.
 * @property {{what: string, seconds_ago: number, evidence: string | null, remedy: string} | null} cause
 * @property {string[]} warnings
 * @property {Device[]} devices
 * @property {Stage[]} stages
 */

/**
 * @typedef {object} Question
 * @property {number} id
 * @property {string} camera
 * @property {string} prompt
 * @property {Finger} finger
 * @property {number} done
 * @property {number} total
 * @property {boolean} can_undo
 */

/**
 * @typedef {object} Message
 * @property {number} time Seconds on the rig's clock.
 * @property {Report} report
 * @property {{names: string[], measured: number[] | null, planned: number[] | null}} joints
 * @property {Hand} hand
 * @property {number[] | null} forces
 * @property {Camera[]} cameras
 * @property {{note: string, question: Question | null} | null} interview
 */

/** @typedef {(span: Span) => Promise<ImageBitmap>} Files */

/** Past this, a device's data is shown as stale. It is longer than any device's deadline. */
export const STALE_MS = 750;

/** @param {Blob} file */
export function decodeImage(file) {
  return createImageBitmap(file, { colorSpaceConversion: "none" });
}

/**
 * @param {ArrayBuffer} bytes
 * @returns {{message: Message, files: Files}}
 */
export function decode(bytes) {
  const end = 4 + new DataView(bytes).getUint32(0, true);
  return {
    message: JSON.parse(new TextDecoder().decode(bytes.slice(4, end))),
    files: ([from, to]) => decodeImage(new Blob([bytes.slice(end + from, end + to)])),
  };
}
