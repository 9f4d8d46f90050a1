use rand::{RngExt, SeedableRng};
use rgbs_core::{Blob, SaliencySettings};
use rgbs_saliency::{Canvas, blob};

/// The paper's formula, at every pixel, in double precision.
fn dense(blobs: &[Blob], width: usize, height: usize) -> Vec<f64> {
    let at = |x: f64, y: f64| {
        let gaussian = |blob: &Blob| {
            let [u, v, amplitude, sigma] = [blob.u, blob.v, blob.amplitude, blob.sigma].map(f64::from);
            amplitude * (-((x - u).powi(2) + (y - v).powi(2)) / (2.0 * sigma * sigma)).exp()
        };
        blobs.iter().map(gaussian).fold(0.0, f64::max)
    };
    (0..width * height).map(|i| at((i % width) as f64, (i / width) as f64)).collect()
}

#[test]
fn the_map_is_within_2e_5_of_the_dense_formula() {
    let mut random = rand_pcg::Pcg64::seed_from_u64(3);
    for (width, height) in [(224, 224), (64, 64), (97, 31), (1, 5)] {
        let mut canvas = Canvas::new(width, height);
        for count in [44, 3, 0] {
            let mut blob = |_| Blob {
                u: random.random_range(-8.0..width as f32 + 8.0),
                v: random.random_range(-8.0..height as f32 + 8.0),
                amplitude: random.random::<f32>().powi(4),
                sigma: random.random_range(1.0..12.0),
            };
            let blobs: Vec<_> = (0..count).map(&mut blob).collect();
            let errors = canvas
                .draw(&blobs)
                .iter()
                .zip(dense(&blobs, width, height))
                .map(|(ours, exact)| (f64::from(*ours) - exact).abs());
            let worst = errors.fold(0.0, f64::max);
            assert!(worst < 2e-5, "{width}x{height}: {worst}");
        }
    }
}

#[test]
fn overlaps_take_the_maximum_and_dropped_nodes_draw_nothing() {
    let pressed = Blob { u: 2.0, v: 1.0, amplitude: 0.6, sigma: 1.0 };
    let map = Canvas::new(4, 3).draw(&[pressed, Blob { amplitude: 0.5, ..pressed }, Blob::default()]).to_vec();
    assert_eq!(map[4 + 2], 0.6);
    assert_eq!(map, Canvas::new(4, 3).draw(&[pressed]));
}

#[test]
fn force_sets_height_and_width() {
    let of = |settings, force, scale| blob(&settings, [0.0, 0.0], force, 2.0, scale);
    let paper = SaliencySettings::default();
    assert_eq!((of(paper, 1.0, 1.0).amplitude, of(paper, 1.0, 1.0).sigma), (1.0_f32.tanh(), 8.0));
    assert_eq!((of(paper, -1.0, 1.0).amplitude, of(paper, -1.0, 1.0).sigma), (0.0, 4.0));
    assert_eq!(of(paper, 50.0, 0.5).sigma, 6.0);
    assert_eq!(of(paper, 1.0, 0.1).sigma, 1.0);
    assert_eq!(of(SaliencySettings { sigma: [5.0, 5.0], ..paper }, 1.7, 1.0).sigma, 5.0);
}
