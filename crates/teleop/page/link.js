// The socket to the daemon. It reconnects until it is closed, is told that there is no point, or has tried too often.

const RETRY_MS = 500;
/** The port closes when an arming ends, and the page may miss being told. This many take 10 s or more. */
const MAX_RETRIES = 20;
/** Feedback comes 20 times a second, so after this long the network has dropped. */
const DEAD_MS = 3000;
/** A few messages. Any more would be stale by the time that they arrived. */
const MAX_BACKLOG_BYTES = 2048;

/** @typedef {{ pilot: string, hint: string, text: string, gloves: boolean }} Feedback */

export class Link {
  /** @type {Feedback | null} */
  feedback = null;
  /** Why there is no feedback. */
  problem = "Connecting";
  #sequence = 0;
  #timer = 0;
  /** Since the last feedback. */
  #retries = 0;
  /** A click is brief and messages can be dropped, so a stop is repeated until it has ended the arming. */
  #isStopping = false;
  /** @type {WebSocket | null} */
  #socket = null;
  #token;
  #onEnd;

  /**
   * @param {string} token
   * @param {(reason: string) => void} onEnd Called when it gives up.
   */
  constructor(token, onEnd) {
    this.#token = token;
    this.#onEnd = onEnd;
    this.#connect();
  }

  /** @param {{ buttons: string[] }} input */
  send(input) {
    this.#isStopping ||= input.buttons.includes("stop");
    const buttons = this.#isStopping ? ["stop"] : input.buttons;
    if (this.feedback && this.#socket && this.#socket.bufferedAmount < MAX_BACKLOG_BYTES) {
      this.#socket.send(JSON.stringify({ sequence: ++this.#sequence, ...input, buttons }));
    }
  }

  close() {
    clearTimeout(this.#timer);
    if (this.#socket) {
      this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
    }
    this.#socket = this.feedback = null;
  }

  #connect() {
    const socket = new WebSocket(new URL("input", location.href.replace(/^http/, "ws")));
    this.#socket = socket;
    socket.onopen = () => socket.send(JSON.stringify({ token: this.#token }));
    socket.onclose = () => this.#retry("The connection was lost");
    socket.onmessage = (event) => this.#receive(JSON.parse(event.data));
    this.#watch();
  }

  /** @param {Feedback | { error: string, retry: boolean }} message */
  #receive(message) {
    if (!("error" in message)) {
      this.feedback = message;
      this.#retries = 0;
      this.#watch();
    } else if (message.retry) {
      this.#retry(message.error);
    } else {
      this.close();
      this.#onEnd(message.error);
    }
  }

  #watch() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#retry("The daemon does not answer"), DEAD_MS);
  }

  /** @param {string} problem */
  #retry(problem) {
    this.close();
    if (++this.#retries > MAX_RETRIES) {
      this.#onEnd(`teleoperation is over, or cannot be reached from here (${problem.toLowerCase()})`);
    } else {
      this.problem = `${problem}. Reconnecting`;
      this.#timer = setTimeout(() => this.#connect(), RETRY_MS);
    }
  }
}
