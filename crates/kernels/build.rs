//! Compiles the GPU's kernels, for the `cuda` feature.

use std::env;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/cuda");
    if env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return;
    }
    let output = format!("{}/kernels.fatbin", env::var("OUT_DIR").expect("Cargo sets it"));
    // The first also runs on Ada. The driver compiles the last for whatever follows Hopper.
    let targets = ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=[sm_90,compute_90]"];
    let status = Command::new("nvcc").args(targets).args(["-fatbin", "src/cuda/kernels.cu", "-o", &output]).status();
    assert!(status.expect("the `cuda` feature needs nvcc on the path").success(), "nvcc failed");
}
