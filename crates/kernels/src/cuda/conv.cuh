// Any convolution, as products on the tensor cores of 16 outputs by 8 pixels, 16 inputs at a step.
//
// A plan has only a few rows, so a U-Net's layer is as fast as its weights arrive. They lie in the order in which the
// lanes take them, and a block's warps share one tile's steps, so that even a narrow layer keeps every processor reading.

#pragma once

#include "common.cuh"

#ifndef AHEAD
#define AHEAD 12
#endif
#ifndef EARLY
#define EARLY 0
#endif
#ifndef THIN_WARPS
#define THIN_WARPS 16
#endif
#ifndef THIN_DEPTH
#define THIN_DEPTH 4
#endif
#ifndef THIN_BLOCKS
#define THIN_BLOCKS 2
#endif
#ifndef STREAMING
#define STREAMING 1
#endif

constexpr int TILE_OUTPUTS = 16, TILE_PIXELS = 8;

struct Convolution {
    // [tile][step][part][lane]
    const uint4 *weights;
    const float *bias;
    // A pixel is `quads` runs of four channels, of which a lane takes one at a step.
    const float4 *input;
    float *output;
    Tail tail;
    Sweep sweep;
    int pixels, quads, outputs, steps;
};

struct Halves {
    static constexpr int PARTS = 1;

    static __device__ void multiply(float (&sums)[4], const uint4 (&weights)[PARTS], float4 x) {
        const uint4 &w = weights[0];
        asm("{ .reg .b32 low, high; cvt.rn.bf16x2.f32 low, %9, %8; cvt.rn.bf16x2.f32 high, %11, %10;"
            "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {low,high}, {%0,%1,%2,%3}; }"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w), "f"(x.x), "f"(x.y), "f"(x.z), "f"(x.w));
    }
};

// The tensor cores read only the first 11 bits of an f32's 24. Two more products with what they drop restore 21.
struct Floats {
    static constexpr int PARTS = 2;

    static __device__ unsigned dropped(unsigned bits) {
        return __float_as_uint(__uint_as_float(bits) - __uint_as_float(bits & 0xffffe000));
    }

    static __device__ void add_product(float (&sums)[4], uint4 w, unsigned x, unsigned y) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w), "r"(x), "r"(y));
    }

    static __device__ void multiply(float (&sums)[4], const uint4 (&weights)[PARTS], float4 input) {
        // They also round towards zero, so long sums are kept outside them.
        float step[4] = {};
        for (int part = 0; part < PARTS; part++) {
            uint4 w = weights[part];
            unsigned x = __float_as_uint(part ? input.z : input.x), y = __float_as_uint(part ? input.w : input.y);
            add_product(step, {dropped(w.x), dropped(w.y), dropped(w.z), dropped(w.w)}, x, y);
            add_product(step, w, dropped(x), dropped(y));
            add_product(step, w, x, y);
        }
        for (int at = 0; at < 4; at++) sums[at] += step[at];
    }
};

// A block computes SIDE by SIDE tiles. A warp reads the operands of DEPTH steps before it multiplies any.
template <class Format, int SIDE, int WARPS, int DEPTH> __device__ void convolve(const Convolution &layer) {
    constexpr int PARTS = Format::PARTS, OUTPUTS = SIDE * TILE_OUTPUTS, PIXELS = SIDE * TILE_PIXELS;
    // Steps of each warp that are on their way to the second-level cache, even before the layer's inputs exist.
    constexpr int AHEAD_STEPS = (AHEAD + PARTS * SIDE - 1) / (PARTS * SIDE);
    const Sweep &sweep = layer.sweep;
    const int lane = threadIdx.x % LANES, warp = threadIdx.x / LANES;

    const uint4 *tiles[SIDE];
    Place places[SIDE];
    for (int at = 0; at < SIDE; at++) {
        // Past an edge the last tile and pixel are computed again, and not stored.
        size_t tile = min(int(blockIdx.y) * SIDE + at, (layer.outputs - 1) / TILE_OUTPUTS);
        tiles[at] = layer.weights + tile * layer.steps * PARTS * LANES + lane;
        places[at] = Place(sweep, min(int(blockIdx.x) * PIXELS + at * TILE_PIXELS + lane / 4, layer.pixels - 1));
    }
    auto prefetch = [&](int step) {
        if (step >= layer.steps) return;
        for (int at = 0; at < SIDE * PARTS; at++) {
            asm volatile("prefetch.global.L2 [%0];" ::"l"(tiles[at / PARTS] + (step * PARTS + at % PARTS) * LANES));
        }
    };
    for (int ahead = 0; ahead < AHEAD_STEPS; ahead++) prefetch(warp + ahead * WARPS);
    const int channel = blockIdx.y * OUTPUTS + threadIdx.x % OUTPUTS;
    const float bias = channel < layer.outputs ? layer.bias[channel] : 0;
    if (EARLY == 2) admit_next_kernel();
    await_inputs();
    if (EARLY == 1) admit_next_kernel();

    float sums[SIDE][SIDE][4] = {};
    for (int first = warp; first < layer.steps; first += DEPTH * WARPS) {
        uint4 weights[DEPTH][SIDE][PARTS] = {};
        float4 inputs[DEPTH][SIDE] = {};
#pragma unroll
        for (int depth = 0; depth < DEPTH; depth++) {
            const int step = first + depth * WARPS;
            const unsigned quad = step * 4 + lane % 4, tap = quad / layer.quads, down = tap / sweep.kernel[1];
#pragma unroll
            for (int at = 0; at < SIDE; at++) {
                for (int part = 0; part < PARTS; part++) {
                    const uint4 *from = tiles[at] + (step * PARTS + part) * LANES;
                    // Read once, they should not push the activations out of the caches.
                    if (step < layer.steps) weights[depth][at][part] = STREAMING && SIDE == 1 ? __ldcs(from) : __ldg(from);
                }
                const int source = places[at].source(sweep, down, tap - down * sweep.kernel[1]);
                if (source >= 0 && down < sweep.kernel[0]) {
                    inputs[depth][at] = layer.input[source * layer.quads + (quad - tap * layer.quads)];
                }
            }
            if (AHEAD) prefetch(step + AHEAD_STEPS * WARPS);
        }
#pragma unroll
        for (int at = 0; at < DEPTH * SIDE * SIDE; at++) {
            const int depth = at / (SIDE * SIDE), tile = at / SIDE % SIDE, place = at % SIDE;
            Format::multiply(sums[tile][place], weights[depth][tile], inputs[depth][place]);
        }
    }
    if (EARLY == 0) admit_next_kernel();

    // The padding keeps a warp's stores in different banks.
    __shared__ float shares[WARPS][PIXELS][OUTPUTS + 4];
#pragma unroll
    for (int at = 0; at < SIDE * SIDE * 4; at++) {
        const int tile = at / 4 / SIDE, place = at / 4 % SIDE, sum = at % 4;
        const int pixel = place * TILE_PIXELS + lane % 4 * 2 + sum % 2, output = tile * TILE_OUTPUTS + sum / 2 * 8 + lane / 4;
        shares[warp][pixel][output] = sums[tile][place][sum];
    }
    constexpr int ROWS = WARPS * LANES / OUTPUTS, ROUNDS = (PIXELS + ROWS - 1) / ROWS;
    const int stored = channel < layer.outputs ? min(PIXELS, layer.pixels - int(blockIdx.x) * PIXELS) : 0;
    auto offset = [&](int pixel) { return (blockIdx.x * PIXELS + pixel) * layer.outputs + channel; };
    Operands operands[ROUNDS];
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        const int pixel = round * ROWS + threadIdx.x / OUTPUTS;
        if (pixel < stored) operands[round] = Operands(layer.tail, offset(pixel), channel);
    }
    __syncthreads();
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        const int pixel = round * ROWS + threadIdx.x / OUTPUTS;
        if (pixel >= stored) break;
        float sum = bias;
        for (int share = 0; share < WARPS; share++) sum += shares[share][pixel][threadIdx.x % OUTPUTS];
        layer.output[offset(pixel)] = operands[round].finish(layer.tail, sum);
    }
}

#define CONVOLUTION(FORMAT, SIDE, WARPS, DEPTH, BLOCKS)                                                            \
    extern "C" __global__ __launch_bounds__(WARPS * LANES, BLOCKS) void FORMAT##SIDE(const Convolution layer) { \
        convolve<FORMAT, SIDE, WARPS, DEPTH>(layer);                                                               \
    }

CONVOLUTION(Halves, 1, THIN_WARPS, THIN_DEPTH, THIN_BLOCKS)
CONVOLUTION(Halves, 2, 8, 3, 2)
CONVOLUTION(Halves, 4, 4, 2, 2)
CONVOLUTION(Floats, 1, THIN_WARPS, (THIN_DEPTH + 1) / 2, THIN_BLOCKS)
CONVOLUTION(Floats, 2, 8, 2, 2)
CONVOLUTION(Floats, 4, 4, 1, 2)
