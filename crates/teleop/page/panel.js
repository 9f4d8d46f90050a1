// A few lines of text that float low in the operator's view.

const [WIDTH_PX, HEIGHT_PX] = [1024, 256];

// The panel is 0.8 m wide, a metre away, and below where the operator looks.
const VERTEX = `#version 300 es
uniform mat4 projection, eye;
out vec2 place;
void main() {
  place = vec2(gl_VertexID & 1, gl_VertexID >> 1);
  gl_Position = projection * eye * vec4(0.8 * place.x - 0.4, -0.25 - 0.2 * place.y, -1.0, 1.0);
}`;
const FRAGMENT = `#version 300 es
precision mediump float;
uniform sampler2D text;
in vec2 place;
out vec4 colour;
void main() { colour = texture(text, place); }`;

export class Panel {
  #gl;
  #program;
  #paper;
  #written = "";

  /** @param {WebGL2RenderingContext} gl */
  constructor(gl) {
    const [program, paper] = [gl.createProgram(), new OffscreenCanvas(WIDTH_PX, HEIGHT_PX).getContext("2d")];
    /** @type {[number, string][]} */
    const stages = [
      [gl.VERTEX_SHADER, VERTEX],
      [gl.FRAGMENT_SHADER, FRAGMENT],
    ];
    for (const [stage, source] of stages) {
      const shader = /** @type {WebGLShader} */ (gl.createShader(stage));
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    if (!paper || !gl.getProgramParameter(program, gl.LINK_STATUS)) {
      throw new Error(`this browser cannot draw the panel. ${gl.getProgramInfoLog(program)}`);
    }
    gl.useProgram(program);
    gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
    gl.pixelStorei(gl.UNPACK_PREMULTIPLY_ALPHA_WEBGL, true);
    this.#gl = gl;
    this.#program = program;
    this.#paper = paper;
  }

  /**
   * @param {string[]} lines The first is a heading.
   * @param {string} colour The heading's.
   */
  write(lines, colour) {
    const [gl, paper, text] = [this.#gl, this.#paper, lines.join("\n")];
    if (text === this.#written) {
      return;
    }
    this.#written = text;
    paper.clearRect(0, 0, WIDTH_PX, HEIGHT_PX);
    paper.fillStyle = "#000c";
    paper.fillRect(0, 0, WIDTH_PX, HEIGHT_PX);
    paper.textAlign = "center";
    lines.forEach((line, row) => {
      [paper.font, paper.fillStyle] = row === 0 ? ["bold 64px sans-serif", colour] : ["42px sans-serif", "white"];
      paper.fillText(line, WIDTH_PX / 2, 76 + 72 * row, WIDTH_PX - 32);
    });
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, paper.canvas);
  }

  /**
   * @param {XRWebGLLayer} layer
   * @param {XRViewerPose | undefined} head In the viewer's own space, so that the panel moves with it.
   */
  draw(layer, head) {
    const gl = this.#gl;
    gl.bindFramebuffer(gl.FRAMEBUFFER, layer.framebuffer);
    gl.clear(gl.COLOR_BUFFER_BIT);
    for (const view of head?.views ?? []) {
      const { x, y, width, height } = /** @type {XRViewport} */ (layer.getViewport(view));
      gl.viewport(x, y, width, height);
      gl.uniformMatrix4fv(gl.getUniformLocation(this.#program, "projection"), false, view.projectionMatrix);
      gl.uniformMatrix4fv(gl.getUniformLocation(this.#program, "eye"), false, view.transform.inverse.matrix);
      gl.drawArrays(gl.TRIANGLE_STRIP, 0, 4);
    }
  }
}
