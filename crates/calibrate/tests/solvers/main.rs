mod camera;
mod delay;
mod touch;

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rgbs_calibrate::horns::{self, Horn};

fn random(seed: u64) -> Pcg64 {
    Pcg64::seed_from_u64(seed)
}

fn gauss(random: &mut Pcg64, deviation: f64) -> f64 {
    deviation * random.sample::<f64, _>(rand_distr::StandardNormal)
}

#[test]
fn a_flat_hand_shows_each_way_in_which_a_horn_can_be_wrong() {
    let mut flat = [0.1; 16];
    flat[..7].copy_from_slice(&[FRAC_PI_2 + 0.2, -FRAC_PI_2, -PI + 0.1, 3.0 * FRAC_PI_2, TAU, 0.8, f64::NAN]);
    let found = horns::check(&flat);
    assert_eq!(found[..4], [1, -1, 2, -1].map(Horn::QuarterTurns));
    assert_eq!(found[4..7], [Horn::WholeTurns, Horn::NotFlat, Horn::NotFlat]);
    assert_eq!(found[7..], [Horn::Right; 9]);
    assert_eq!([horns::place(6), horns::place(13)], ["middle finger's middle joint", "thumb's twist"]);
}
