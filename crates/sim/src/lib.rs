//! A simulated rig: physics, cameras, touch and a scripted demonstrator.

mod demonstrator;
mod mesh;
mod physics;
mod render;
mod task;
mod touch;
mod world;

pub use demonstrator::Demonstrator;
pub use render::Renderer;
pub use task::{CUBE_SIDE, START, Scene, Score, TARGET};
pub use world::{STEP, Snapshot, World};

/// Streams of one seed, so that adding a draw to one part leaves the others as they were.
#[derive(Clone, Copy)]
enum Stream {
    Scene,
    Touch,
    Demonstrator,
}

fn random(seed: u64, stream: Stream) -> rand_pcg::Pcg64 {
    rand::SeedableRng::seed_from_u64(seed.wrapping_mul(4).wrapping_add(stream as u64))
}
