// What the kernels share.

#pragma once

constexpr int LANES = 32;

// From Hopper on, a kernel starts while the one before it still runs. Until `await_inputs` it may touch only weights,
// and every kernel must call that, so that its end implies the end of all earlier ones.
__device__ void await_inputs() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Unlike `fmaxf` it keeps a NaN, which would otherwise hide a fault.
__device__ float larger(float a, float b) { return a > b || a != a ? a : b; }

__device__ float warp_sum(float value) {
    for (int distance = LANES / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
    return value;
}

// A window over maps of one size. Pairs are along the height, then along the width.
struct Sweep {
    int kernel[2], stride[2], padding[2], from[2], to[2];
    int transposed;
};

// An output pixel: its image's first input pixel, and where its window's first tap lies.
struct Place {
    int image, corner[2];

    __device__ Place() {}

    __device__ Place(const Sweep &sweep, unsigned pixel) {
        unsigned line = pixel / sweep.to[1];
        int at[2] = {int(line % sweep.to[0]), int(pixel % sweep.to[1])};
        image = line / sweep.to[0] * sweep.from[0] * sweep.from[1];
        for (int axis = 0; axis < 2; axis++) {
            int padding = sweep.padding[axis];
            corner[axis] = sweep.transposed ? at[axis] + padding : at[axis] * sweep.stride[axis] - padding;
        }
    }

    // The input pixel under a tap, or -1 for padding.
    __device__ int source(const Sweep &sweep, int down, int across) const {
        int y = corner[0] + down, x = corner[1] + across;
        if (sweep.transposed) {
            y = corner[0] - down, x = corner[1] - across;
            y = y % sweep.stride[0] ? -1 : y / sweep.stride[0];
            x = x % sweep.stride[1] ? -1 : x / sweep.stride[1];
        }
        return unsigned(y) < sweep.from[0] && unsigned(x) < sweep.from[1] ? image + y * sweep.from[1] + x : -1;
    }
};

// What follows a layer's norm: Mish, FiLM, the residual and ReLU. An operand that is absent is null.
struct Tail {
    const float *scales[2], *shifts[2], *residual;
    int mish;
    float floor;
};

// One value's operands. Reading them early hides their latency.
struct Operands {
    float scales[2] = {1, 0}, shifts[2] = {0, 0}, residual = 0;

    __device__ Operands() {}

    __device__ Operands(const Tail &tail, int at, int channel) {
        for (int part = 0; part < 2; part++) {
            if (tail.scales[part]) scales[part] = tail.scales[part][channel];
            if (tail.shifts[part]) shifts[part] = tail.shifts[part][channel];
        }
        if (tail.residual) residual = tail.residual[at];
    }

    __device__ float finish(const Tail &tail, float x) const {
        if (tail.mish) {
            float e = expf(fminf(x, 20)), n = e * (e + 2);
            x *= n / (n + 2);
        }
        return larger(x * (scales[0] + scales[1]) + (shifts[0] + shifts[1]) + residual, tail.floor);
    }
};
