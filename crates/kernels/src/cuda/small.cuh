// The layers without weights.

#pragma once

#include "common.cuh"

#define SMALL_KERNEL extern "C" __global__ __launch_bounds__(256) void

// This thread's number, once it may read its inputs.
__device__ int begin() {
    admit_next_kernel();
    await_inputs();
    return blockIdx.x * blockDim.x + threadIdx.x;
}

// Each pixel's channels from one input and then the other, or zeros for a null one.
struct Join {
    const float *inputs[2];
    float *output;
    int channels[2], count;
};

SMALL_KERNEL join(const Join layer) {
    const int at = begin(), left = layer.channels[0], right = layer.channels[1];
    if (at >= layer.count) return;
    const int pixel = at / (left + right), channel = at % (left + right);
    if (channel < left) {
        layer.output[at] = layer.inputs[0][pixel * left + channel];
    } else {
        layer.output[at] = layer.inputs[1] ? layer.inputs[1][pixel * right + channel - left] : 0;
    }
}

struct MaxPool {
    const float *input;
    float *output;
    Sweep sweep;
    int channels, count;
};

SMALL_KERNEL max_pool(const MaxPool layer) {
    const int at = begin();
    if (at >= layer.count) return;
    const Place place(layer.sweep, at / layer.channels);
    float peak = -INFINITY;
    for (int down = 0; down < layer.sweep.kernel[0]; down++) {
        for (int across = 0; across < layer.sweep.kernel[1]; across++) {
            const int source = place.source(layer.sweep, down, across);
            if (source >= 0) peak = larger(peak, layer.input[source * layer.channels + at % layer.channels]);
        }
    }
    layer.output[at] = peak;
}

// A warp has one channel of one image.
struct SpatialSoftmax {
    const float *input, *grid;
    float *output;
    int pixels, channels, maps;
};

SMALL_KERNEL spatial_softmax(const SpatialSoftmax layer) {
    const int map = begin() / LANES, lane = threadIdx.x % LANES;
    if (map >= layer.maps) return;
    const float *values = layer.input + map / layer.channels * layer.pixels * layer.channels + map % layer.channels;
    float peak = -INFINITY, total = 0, x = 0, y = 0;
    for (int pixel = lane; pixel < layer.pixels; pixel += LANES) peak = larger(peak, values[pixel * layer.channels]);
    for (int distance = LANES / 2; distance > 0; distance /= 2) peak = larger(peak, __shfl_xor_sync(~0u, peak, distance));
    for (int pixel = lane; pixel < layer.pixels; pixel += LANES) {
        const float weight = expf(values[pixel * layer.channels] - peak);
        total += weight, x += weight * layer.grid[2 * pixel], y += weight * layer.grid[2 * pixel + 1];
    }
    total = warp_sum(total), x = warp_sum(x), y = warp_sum(y);
    if (lane < 2) layer.output[2 * map + lane] = (lane ? y : x) / total;
}

// blend.rs says what these mean.
struct Blend {
    float clean[3], clip, momentum, rest[4], next[3];
};

struct Blending {
    const float *plan, *estimate, *output, *noise;
    float *next_plan, *next_estimate;
    Blend blend;
    int count;
};

SMALL_KERNEL blend(const Blending layer) {
    const int at = begin();
    if (at >= layer.count) return;
    const Blend &b = layer.blend;
    const float plan = layer.plan[at], output = layer.output[at];
    const float clean = fminf(fmaxf((b.clean[0] * plan + b.clean[1] * output) / b.clean[2], -b.clip), b.clip);
    const float aim = clean + b.momentum * (clean - layer.estimate[at]);
    const float rest = (b.rest[0] * plan + b.rest[1] * output + b.rest[2] * aim) / b.rest[3];
    layer.next_plan[at] = b.next[0] * aim + b.next[1] * rest + b.next[2] * layer.noise[at];
    layer.next_estimate[at] = clean;
}
