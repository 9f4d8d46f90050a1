//! A simulated rig: physics, cameras, touch, three tasks and their scripted demonstrators.

mod demonstrator;
mod intruder;
mod mesh;
mod physics;
mod props;
mod render;
mod score;
mod task;
mod touch;
mod world;

pub use demonstrator::Demonstrator;
pub use props::{CUBE_SIDE, TARGET};
pub use render::Renderer;
pub use score::Score;
pub use task::{START, Scene, TaskKind};
pub use world::{STEP, Snapshot, World};

/// Streams of one seed, so that adding a draw to one part leaves the others as they were.
#[derive(Clone, Copy)]
enum Stream {
    Scene,
    Touch,
    Demonstrator,
    Intruder,
}

fn random(seed: u64, stream: Stream) -> rand_pcg::Pcg64 {
    rand::SeedableRng::seed_from_u64(seed.wrapping_mul(4).wrapping_add(stream as u64))
}
