use nalgebra::Point3;
use proptest::prelude::*;
use rgbs_camera::{Distortion, Intrinsics, LensModel, Resizer};
use rgbs_core::{Image, ImageSettings};

const D435: Intrinsics =
    Intrinsics { width: 1280, height: 720, fx: 920.0, fy: 918.0, cx: 645.5, cy: 362.5, distortion: None };
const LENS: Distortion = Distortion { model: LensModel::BrownConrady, coefficients: [0.12, -0.3, 0.001, -0.002, 0.2] };

#[test]
fn a_pinhole_projects_what_is_in_front_of_it() {
    assert_eq!(D435.project(&Point3::new(0.25, -0.125, 0.5)), Some([1105.5, 133.0]));
    for z in [0.0, -0.5, f64::NAN] {
        assert_eq!(D435.project(&Point3::new(0.0, 0.0, z)), None);
    }
    assert!(D435.contains([-0.5, 719.4]) && !D435.contains([1279.5, 0.0]) && !D435.contains([0.0, f64::NAN]));
}

/// The file comes from scripts/fixtures/realsense_projection.py.
#[test]
fn distortion_agrees_with_librealsense_and_opencv() {
    #[derive(serde::Deserialize)]
    struct Case {
        intrinsics: Intrinsics,
        points: Vec<[f64; 3]>,
        pixels: Vec<[f64; 2]>,
    }
    let mut compared = 0;
    for line in include_str!("../data/projection.jsonl").lines() {
        let case: Case = serde_json::from_str(line).unwrap();
        for (point, [u, v]) in case.points.into_iter().zip(case.pixels) {
            let ours = case.intrinsics.project(&point.into()).unwrap();
            assert!((ours[0] - u).hypot(ours[1] - v) < 0.001, "{ours:?} for {point:?} in {line}");
            compared += 1;
        }
    }
    assert_eq!(compared, 72);
}

#[test]
fn points_beside_the_camera_do_not_fold_into_the_image() {
    let lenses =
        [[-0.3, 0.0, 0.0, 0.0, 0.0], [0.1, -0.25, 0.0, 0.0, 0.02], [0.0, 0.0, 0.002, -0.01, 0.0], LENS.coefficients];
    for model in [LensModel::BrownConrady, LensModel::InverseBrownConrady] {
        for coefficients in lenses {
            let camera = Intrinsics { distortion: Distortion::new(model, coefficients), ..D435 };
            for (tenth, turn) in (0..900).flat_map(|tenth| (0..72).map(move |turn| (tenth, turn))) {
                let (off_axis, around) = ((f64::from(tenth) / 10.0).to_radians(), f64::from(turn * 5).to_radians());
                let point = Point3::new(around.cos(), around.sin(), 1.0 / off_axis.tan().max(1e-9));
                let seen = camera.project(&point).is_some_and(|pixel| camera.contains(pixel));
                assert!(if seen { tenth < 500 } else { tenth > 200 }, "{coefficients:?} at {tenth}, {turn}");
            }
        }
    }
}

#[test]
fn a_4_to_3_mode_is_the_middle_of_a_16_to_9_one() {
    let (wide, point) = (Intrinsics { distortion: Some(LENS), ..D435 }, Point3::new(0.2, 0.1, 0.6));
    let narrow = wide.in_mode(960, 720);
    let ([u, v], [wide_u, wide_v]) = (narrow.project(&point).unwrap(), wide.project(&point).unwrap());
    assert!((u - (wide_u - 160.0)).hypot(v - wide_v) < 1e-9);
    let small = wide.in_mode(640, 480);
    assert!((small.fx - 920.0 / 1.5).abs() + (small.cx - 323.5).abs() + (small.cy - 241.5).abs() < 1e-9);
    assert_eq!(small.distortion, Some(LENS));
}

#[test]
fn a_frame_of_another_size_is_refused() {
    let error = Resizer::new(&D435, &ImageSettings::default()).resize(&Image::black(640, 480)).unwrap_err();
    assert_eq!(error.to_string(), "a frame is 640x480, expected 1280x720");
}

proptest! {
    #![proptest_config(super::seeded(96))]

    #[test]
    fn a_dot_lands_where_the_resized_intrinsics_say(
        (width, height) in (201..424usize, 161..320usize),
        size in (63..225usize, 63..225usize),
        crop in prop::option::of(0.7..=1.0),
        (x, y) in (-0.04..0.04, -0.04..0.04),
    ) {
        let frame = Intrinsics { width, height, fx: 300.0, fy: 310.0, cx: width as f64 / 2.0 + 1.3, cy: height as f64 / 2.0 - 2.1, distortion: Some(LENS) };
        let point = Point3::new(x, y, 1.0);
        let [u, v] = frame.project(&point).unwrap();
        // A dot that is three pixels wide in the coarser image.
        let settings = ImageSettings { width: size.0, height: size.1, crop };
        let mut resizer = Resizer::new(&frame, &settings);
        let sigma = [frame.fx / resizer.intrinsics().fx, frame.fy / resizer.intrinsics().fy].map(|s| 1.5 * s.max(1.0));
        let dot = |i: usize| {
            let (du, dv) = (((i % width) as f64 - u) / sigma[0], ((i / width) as f64 - v) / sigma[1]);
            [(255.0 * (-(du * du + dv * dv) / 2.0).exp()).round() as u8; 3]
        };
        let image = resizer.resize(&Image { width, height, rgb: (0..width * height).flat_map(dot).collect() }).unwrap();

        let moment = |of: &dyn Fn(usize) -> usize| -> f64 {
            image.rgb.iter().step_by(3).enumerate().map(|(i, red)| (of(i) * usize::from(*red)) as f64).sum()
        };
        let centre = [moment(&|i| i % size.0), moment(&|i| i / size.0)].map(|sum| sum / moment(&|_| 1));
        let expected = resizer.intrinsics().project(&point).unwrap();
        prop_assert!((centre[0] - expected[0]).hypot(centre[1] - expected[1]) < 0.05, "{centre:?}, {expected:?}");
    }
}
