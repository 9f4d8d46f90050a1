// The GPU's layers. Each kernel takes one struct, which a `repr(C)` one in Rust mirrors.

#include "common.cuh"
#include "conv.cuh"
#include "norm.cuh"
#include "small.cuh"
