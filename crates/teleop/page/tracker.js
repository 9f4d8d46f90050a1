// Turns each frame's hands or controllers into one input message.

/** A hand that has just been found is still being fitted, and its first poses are wrong. */
const SETTLING_MS = 300;
/** A gesture or a stick can be brushed by accident, so it counts only when held. */
const HOLD_MS = 1000;
/** The distance of the last three fingertips from the wrist, in hand lengths, that makes a fist and that ends it. */
const FIST = { makes: 0.55, ends: 0.7 };
const TOUCH_M = 0.025;
const STICK = 0.8;
/** Buttons and an axis of the `xr-standard` gamepad. */
const [TRIGGER, GRIP, CLICK, LOWER, UPPER, STICK_Y] = [0, 1, 3, 4, 5, 3];
/** Without gloves, the trigger goes from the first of these postures to the second, in which the fingertips meet. */
const OPEN = [0, 0.7, 0.5, 0.2, 0, 0.7, 0.5, 0.2, 0, 0.3, 0.3, 0.2, 1.68, 0, -0.5, 0.3];
const SHUT = [0, 1.37, 0.55, 0.1, 0, 1.37, 0.55, 0.1, 0, 0.3, 0.3, 0.2, 1.68, 0, 0.22, 0.42];

/** @type {XRHandJoint[]} */
const TIPS = ["index-finger-tip", "middle-finger-tip", "ring-finger-tip", "thumb-tip", "pinky-finger-tip"];
/** @type {XRHandJoint[]} */
const LENGTH = [
  "wrist",
  "middle-finger-phalanx-proximal",
  "middle-finger-phalanx-intermediate",
  "middle-finger-phalanx-distal",
  "middle-finger-tip",
];

/** @typedef {{ tips: number[][], length: number }} Fingers */

export class Tracker {
  #space;
  #recentred = false;
  #recentredAt = -Infinity;
  #changed = false;
  #lostAt = -Infinity;
  #isFist = false;
  /** When each gesture that is being held began. @type {Map<string, number>} */
  #since = new Map();

  /**
   * @param {XRSession} session
   * @param {XRReferenceSpace} space
   */
  constructor(session, space) {
    this.#space = space;
    space.addEventListener("reset", () => (this.#recentred = true));
    session.addEventListener("inputsourceschange", () => (this.#changed = true));
  }

  /**
   * @param {XRFrame} frame
   * @param {number} now Milliseconds.
   * @param {boolean} gloves Whether gloves give the fingers.
   */
  read(frame, now, gloves) {
    const sources = [...frame.session.inputSources];
    const [left, right] = ["left", "right"].map((side) => sources.find((source) => source.handedness === side));
    // A hand has a gamepad too, whose one button is its pinch.
    const [leftPad, rightPad] = [left, right].map((source) => (source?.hand ? undefined : source?.gamepad));
    const [leftFingers, rightFingers] = [left, right].map((source) => source?.hand && fingers(frame, source.hand));
    const wristSpace = right?.hand ? right.hand.get("wrist") : right?.gripSpace;
    const [wrist, head] = [wristSpace && frame.getPose(wristSpace, this.#space), frame.getViewerPose(this.#space)];

    // A controller that is strapped to a glove gets squeezed by accident.
    const pads = [leftPad, gloves ? undefined : rightPad].filter((pad) => !!pad);
    this.#isFist = !!leftFingers && curl(leftFingers) < (this.#isFist ? FIST.ends : FIST.makes);
    const clutch = this.#isFist || pads.some((pad) => pad.buttons[GRIP]?.pressed);
    const gestures = leftFingers && !clutch ? touching(leftFingers) : [];
    const buttons = [...pads.flatMap(pressed), ...this.#held([...gestures, ...pads.flatMap(pushed)], now)];

    // A clutch that cannot be seen is not a released one.
    const isSeen = (pads.length > 0 || leftFingers) && (rightPad || rightFingers) && !this.#changed;
    const isSure = wrist && head && !wrist.emulatedPosition && !head.emulatedPosition;
    // It is said for longer than the daemon bears silence, so that dropped messages cannot hide it.
    if (this.#recentred) {
      this.#recentredAt = now;
    }
    const recentred = now - this.#recentredAt < SETTLING_MS;
    this.#recentred = this.#changed = false;
    if (!isSeen || !isSure || frame.session.visibilityState !== "visible") {
      this.#lostAt = now;
    }
    if (!isSure || now - this.#lostAt < SETTLING_MS) {
      return { tracked: false, clutch, buttons };
    }
    const { position, orientation } = wrist.transform;
    return {
      tracked: true,
      clutch,
      buttons,
      recentred,
      wrist: { position: zUp(position), orientation: [...zUp(orientation), orientation.w] },
      facing: facing(head.transform.matrix),
      ...(gloves ? {} : grasp(rightFingers, rightPad)),
    };
  }

  /**
   * @param {string[]} gestures Those that are being made.
   * @param {number} now
   */
  #held(gestures, now) {
    this.#since = new Map(gestures.map((gesture) => [gesture, this.#since.get(gesture) ?? now]));
    return [...this.#since].filter(([, since]) => now - since >= HOLD_MS).map(([gesture]) => gesture);
  }
}

/**
 * WebXR has y up and -z forward, for the room and for a wrist. The daemon has z up and x forward.
 * @param {DOMPointReadOnly} point
 */
function zUp({ x, y, z }) {
  return [-z, -x, y];
}

/**
 * Taken from the line of the ears, which stays level when the operator looks down at the table.
 * @param {Float32Array} head
 */
function facing(head) {
  return Math.atan2(-head[2], head[0]);
}

/**
 * @param {number[]} a
 * @param {number[]} b
 */
function distance(a, b) {
  return Math.hypot(...a.map((value, axis) => value - b[axis]));
}

/**
 * In the wrist's frame. A hidden hand may be given as a guess, whose fist would keep the clutch closed.
 * @param {XRFrame} frame
 * @param {XRHand} hand
 * @returns {Fingers | undefined}
 */
function fingers(frame, hand) {
  const wrist = hand.get("wrist");
  const points = [];
  for (const name of [...TIPS, ...LENGTH]) {
    const joint = hand.get(name);
    const pose = wrist && joint && frame.getJointPose?.(joint, wrist);
    if (!pose || pose.emulatedPosition) {
      return undefined;
    }
    points.push(zUp(pose.transform.position));
  }
  const chain = points.splice(TIPS.length);
  const length = chain.slice(1).reduce((sum, point, before) => sum + distance(point, chain[before]), 0);
  return { tips: points, length };
}

/** @param {Fingers} fingers */
function curl({ tips: [, middle, ring, , little], length }) {
  return Math.max(...[middle, ring, little].map((tip) => Math.hypot(...tip))) / length;
}

/**
 * The button of the one finger that touches the thumb.
 * @param {Fingers} fingers
 */
function touching({ tips: [index, middle, ring, thumb, little] }) {
  const tips = Object.entries({ keep: index, redo: middle, home: ring, hand_back: little });
  const near = tips.filter(([, tip]) => distance(tip, thumb) < TOUCH_M).map(([button]) => button);
  return near.length === 1 ? near : [];
}

/** @param {Gamepad} pad */
function pressed(pad) {
  const buttons = Object.entries({ keep: LOWER, redo: UPPER, stop: CLICK });
  return buttons.filter(([, index]) => pad.buttons[index]?.pressed).map(([button]) => button);
}

/** @param {Gamepad} pad */
function pushed(pad) {
  const back = pad.axes[STICK_Y] ?? 0;
  return Math.abs(back) > STICK ? [back > 0 ? "home" : "hand_back"] : [];
}

/**
 * @param {Fingers | undefined} fingers
 * @param {Gamepad | undefined} pad
 */
function grasp(fingers, pad) {
  if (fingers) {
    return { fingertips: fingers.tips.slice(0, 4), hand_length: fingers.length };
  }
  const closure = pad?.buttons[TRIGGER]?.value ?? 0;
  return { angles: OPEN.map((open, motor) => open + (SHUT[motor] - open) * closure) };
}
