//! How fast this machine reads memory, which bounds a wide U-Net's step.

use std::time::Instant;

use candle_core::Result;

use crate::Engine;
use crate::arena::Arena;
use crate::packed::STREAMS;
use crate::simd::{Kernel, MAX_LANES, Vector, prefetch};

/// Many times any last-level cache that a few cores share.
const BYTES: usize = 512 << 20;
const TASK_WORDS: usize = 1 << 16;
const AHEAD_WORDS: usize = 512;
const PASSES: usize = 9;

/// Bytes a second that the engine's threads read when they do nothing else, in streams on huge pages as the layers
/// do: the median of a few passes. It maps 512 MB meanwhile.
pub fn read_bandwidth(engine: &Engine) -> Result<f64> {
    let mut words = Arena::default().zeroed(BYTES / size_of::<f32>())?;
    engine.pool.for_each_chunk(&mut words, TASK_WORDS, &|_, chunk| chunk.fill(1.0));
    let stream = words.len() / STREAMS;
    let mut seconds = [(); PASSES].map(|()| {
        let start = Instant::now();
        engine.pool.run(stream / TASK_WORDS, &|tasks| {
            for task in tasks {
                let streams = std::array::from_fn(|index| &words[index * stream + task * TASK_WORDS..][..TASK_WORDS]);
                engine.isa.run(Read(streams));
            }
        });
        start.elapsed().as_secs_f64()
    });
    seconds.sort_by(f64::total_cmp);
    Ok(BYTES as f64 / seconds[PASSES / 2])
}

struct Read<'a>([&'a [f32]; STREAMS]);

impl Kernel for Read<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let mut sums = [V::splat(0.0); STREAMS];
        // One vector from each cache line is enough to bring it in.
        for at in (0..TASK_WORDS).step_by(MAX_LANES) {
            for (sum, stream) in sums.iter_mut().zip(self.0) {
                prefetch(stream.as_ptr().wrapping_add(at + AHEAD_WORDS).cast());
                *sum = sum.add(V::load(stream, at));
            }
        }
        std::hint::black_box(sums);
    }
}
