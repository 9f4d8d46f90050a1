#!/bin/sh
# Runs one target, guided by coverage, on the stable toolchain: fuzz/run.sh TARGET [SECONDS]
set -eu
target=${1:?give the name of a file in fuzz/fuzz_targets, without .rs}
cd "$(dirname "$0")"
mkdir -p "corpus/$target" artifacts

# The instrumentation that `cargo fuzz run -s none` asks for.
export RUSTFLAGS="--cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
-Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
-Cllvm-args=-sanitizer-coverage-trace-compares"

# Naming the host as the target keeps those flags off build scripts and macros.
exec cargo run --release --target "$(rustc --print host-tuple)" --bin "$target" -- "corpus/$target" \
    -max_total_time="${2:-30}" -len_control=0 -artifact_prefix="artifacts/$target-" -print_final_stats=1
