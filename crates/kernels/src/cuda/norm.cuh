// Group norm and all that follows it, in place. A block has one group of one image.

#pragma once

#include "common.cuh"

#ifndef NORM_WARPS
#define NORM_WARPS 32
#endif
#ifndef HELD
#define HELD 2
#endif

struct GroupNorm {
    float *values;
    const float *scale, *shift;
    Tail tail;
    int pixels, channels, group_channels;
    float epsilon;
};

extern "C" __global__ __launch_bounds__(NORM_WARPS * LANES) void group_norm(const GroupNorm layer) {
    constexpr int THREADS = NORM_WARPS * LANES;
    struct Item {
        int at;
        float value, scale, shift;
        Operands operands;
    };
    const int count = layer.pixels * layer.group_channels, first_channel = blockIdx.y * layer.group_channels;
    auto read = [&](unsigned index) {
        const int channel = first_channel + index % layer.group_channels;
        const int at = (blockIdx.x * layer.pixels + index / layer.group_channels) * layer.channels + channel;
        return Item{at, layer.values[at], layer.scale[channel], layer.shift[channel], Operands(layer.tail, at, channel)};
    };
    admit_next_kernel();
    await_inputs();

    // A plan's group fits these, so it waits for memory only once.
    Item held[HELD];
    for (int at = 0; at < HELD; at++) held[at] = read(min(int(threadIdx.x) + at * THREADS, count - 1));
    // Measured from one of the values, the variance does not vanish in the rounding of a large mean.
    const float origin = read(0).value;
    float sum = 0, squares = 0;
    auto add = [&](float value) { sum += value - origin, squares += (value - origin) * (value - origin); };
    for (int at = 0; at < HELD; at++) {
        if (threadIdx.x + at * THREADS < count) add(held[at].value);
    }
    for (int index = threadIdx.x + HELD * THREADS; index < count; index += THREADS) add(read(index).value);

    __shared__ float2 shares[NORM_WARPS];
    const float2 share = {warp_sum(sum), warp_sum(squares)};
    const int lane = threadIdx.x % LANES;
    if (lane == 0) shares[threadIdx.x / LANES] = share;
    __syncthreads();
    const float2 other = lane < NORM_WARPS ? shares[lane] : float2{};
    const float mean = warp_sum(other.x) / count, variance = warp_sum(other.y) / count - mean * mean;
    // An overflow would otherwise make the gain zero, and the output plausible.
    const float gain = isfinite(variance) ? rsqrtf(fmaxf(variance, 0) + layer.epsilon) : NAN;

    auto write = [&](const Item &item) {
        const float normed = (item.value - origin - mean) * gain * item.scale + item.shift;
        layer.values[item.at] = item.operands.finish(layer.tail, normed);
    };
    for (int at = 0; at < HELD; at++) {
        if (threadIdx.x + at * THREADS < count) write(held[at]);
    }
    for (int index = threadIdx.x + HELD * THREADS; index < count; index += THREADS) write(read(index));
}
