use nalgebra::{Isometry3, Matrix4, Point3};
use proptest::prelude::*;
use rgbs_camera::Mount;
use rgbs_camera::import::{Axes, Direction, Unit, import};

use super::*;

#[track_caller]
fn assert_pose(imported: &Imported, expected: &Isometry3<f64>, tolerance: f64) {
    let found = imported.pose.unwrap().camera_from_mount;
    assert!((found.to_matrix() - expected.to_matrix()).abs().max() < tolerance, "{found}, expected {expected}");
}

#[test]
fn every_file_of_one_lens_gives_that_lens() {
    let message = "header:\n  seq: 1\nheight: 720\nwidth: 1280\ndistortion_model: \"plumb_bob\"\n\
                   D: [0.12, -0.3, 0.001, -0.002, 0.2]\nK: [920.0, 0.0, 645.5, 0.0, 918.0, 362.5, 0.0, 0.0, 1.0]\n---\n";
    let json = r#"{"mtx": [[920, 0, 645.5], [0, 918, 362.5], [0, 0, 1]], "dist": [[0.12, -0.3, 0.001, -0.002, 0.2]]}"#;
    let own_names = OPENCV.replace("cameraMatrix", "M1").replace("distCoeffs", "D1");
    for text in [ROS, OPENCV, OPENCV_XML, &message.repeat(2), json, &own_names] {
        let lens = plain("lens", text).lens.unwrap();
        assert_eq!(
            (lens.size, [lens.fx, lens.fy, lens.cx, lens.cy]),
            (Some([1280, 720]), [920.0, 918.0, 645.5, 362.5])
        );
        assert_eq!(lens.distortion.unwrap().coefficients, [0.12, -0.3, 0.001, -0.002, 0.2], "{text}");
    }
    let kalibr = read("camchain.yaml", KALIBR, Options { entry: Some("cam1".into()), ..Options::default() }).unwrap();
    assert_eq!((kalibr.lens.unwrap().cx, kalibr.pose), (645.5, None));
    assert_eq!(kalibr.lens.unwrap().distortion.unwrap().coefficients, [0.12, -0.3, 0.001, -0.002, 0.0]);
}

#[test]
fn a_bare_matrix_is_rescaled_from_the_mode_that_its_centre_shows() {
    let imported = read("K.txt", K, Options { size: Some([640, 480]), ..Options::default() }).unwrap();
    let lens = imported.lens.unwrap();
    let expected = [1380.0 / 2.25, 612.0, 319.5 + 5.5 / 2.25, 239.5 + 4.5 / 2.25];
    assert!([lens.fx, lens.fy, lens.cx, lens.cy].iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9), "{lens:?}");
    assert!(imported.notes.iter().any(|note| note.contains("D435 at 1920x1080")));
}

#[test]
fn a_wrist_camera_is_inverted_and_its_quaternion_normalised() {
    let flat = WRIST
        .replace("parameters:\n", "")
        .replace("  eye", "eye")
        .replace("  robot", "robot")
        .replace("  track", "track");
    for text in [WRIST, &flat] {
        let pose = plain("wrist.yaml", text).pose.unwrap();
        assert_eq!(pose.mount, Some(Mount::Flange));
        assert_eq!(pose.rows(), [[0., 1., 0., 0.03], [-1., 0., 0., 0.07], [0., 0., 1., -0.02], [0., 0., 0., 1.]]);
    }
}

#[test]
fn camera_link_has_body_axes_and_lies_beside_the_colour_imager() {
    let imported = plain("front.calib", FIXED);
    // It faces -x, so its left is the base's -y.
    assert_pose(&imported, &looking([1.2, 0.085, 0.3], [0.0, 0.085, 0.3]), 1e-9);
    assert_eq!(imported.pose.unwrap().mount, Some(Mount::Base));
    let at_colour = plain("front.calib", &FIXED.replace("camera_link", "camera_color_frame"));
    assert_pose(&at_colour, &looking([1.2, 0.1, 0.3], [0.0, 0.1, 0.3]), 1e-9);
}

#[test]
fn easyhec_files_are_known_by_their_names() {
    let camera = fixed_camera();
    assert_pose(&plain("Tc_c2b.txt", &savetxt(&camera)), &camera, 1e-9);
    assert_pose(&import("camera_extrinsic_opencv.npy", &npy(&camera), &Options::default()).unwrap(), &camera, 1e-9);

    let optical_from_body = Matrix4::new(0., -1., 0., 0., 0., 0., -1., 0., 1., 0., 0., 0., 0., 0., 0., 1.);
    let pose: Isometry3<f64> = nalgebra::convert_unchecked(camera.inverse().to_matrix() * optical_from_body);
    let imported = import("camera_extrinsic_ros.npy", &npy(&pose), &Options::default()).unwrap();
    assert_pose(&imported, &camera, 1e-9);
    assert_eq!((imported.pose.unwrap().mount, imported.notes), (Some(Mount::Base), vec![]));
}

#[test]
fn a_matrix_may_be_pasted_as_it_was_printed() {
    let rows: Vec<_> =
        fixed_camera().to_matrix().row_iter().map(|row| format!("{:.3?}", [row[0], row[1], row[2], row[3]])).collect();
    let list = format!("[{}]", rows.join(",\n  "));
    let pasted = [
        format!("Tc_c2b {}", list.replace(',', "")),
        format!("Tc_c2b:\ntensor({list}, device='cuda:0',\n  grad_fn=<SelectBackward0>)"),
        format!("# left camera\nTc_c2b = np.array({list}, dtype=float32)"),
        format!("epoch: 3\nresult:\n  Tc_c2b: {list}"),
    ];
    for text in pasted {
        assert_pose(&plain("left.txt", &text), &fixed_camera(), 1e-3);
    }
}

#[test]
fn options_state_what_a_file_leaves_open() {
    let mut pose = fixed_camera().inverse();
    pose.translation.vector *= 1000.0;
    let (direction, axes, unit) = (Some(Direction::MountFromCamera), Some(Axes::Optical), Some(Unit::Mm));
    let imported = read("pose.txt", &savetxt(&pose), Options { direction, axes, unit, ..Options::default() }).unwrap();
    assert_pose(&imported, &fixed_camera(), 1e-9);
    assert!((Point3::from(imported.pose.unwrap().position()) - Point3::new(0.9, -0.5, 0.5)).norm() < 1e-9);
}

#[test]
fn files_read_the_same_as_windows_saves_them() {
    for text in [ROS, OPENCV, OPENCV_XML, WRIST, FIXED, K] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [windows.as_bytes(), &utf16] {
            assert_eq!(import("file", bytes, &Options::default()).unwrap(), plain("file", text));
        }
    }
}

#[test]
fn a_matrix_reads_the_same_however_its_numbers_are_parted() {
    let spellings = [
        "610,5;0;320\n0;611;240,25\n0;0;1",
        "610,5\t0\t320\r0\t611\t240,25\r0\t0\t1",
        "610.5,0,320\n0,611,240.25\n0,0,1",
        "[610.5, 0, 320;\n 0, 611, 240.25;\n 0, 0, 1]",
        "K of camera 1\n610.5\u{a0}\u{2212}0 320\n0 611 240.25\n0 0 1",
    ];
    for text in spellings {
        assert_eq!(plain("K.txt", text), plain("K.txt", "610.5 0 320\n0 611 240.25\n0 0 1"), "{text}");
    }
}

fn samples() -> impl Strategy<Value = Vec<u8>> {
    let texts = [ROS, OPENCV, OPENCV_XML, KALIBR, WRIST, FIXED, K].map(|text| text.as_bytes().to_vec());
    prop::sample::select([&texts[..], &[npy(&fixed_camera())]].concat())
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_damaged_file_never_panics_or_gives_numbers_that_are_not_finite(
        mut bytes in samples(),
        noise in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..4),
        cut in prop::option::of(any::<prop::sample::Index>()),
    ) {
        for (place, byte) in noise {
            *place.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        if let Ok(Imported { lens, pose, .. }) = import("Tc_c2b", &bytes, &Options::default()) {
            prop_assert!(lens.is_some() != pose.is_some());
            prop_assert!(pose.is_none_or(|pose| pose.rows().as_flattened().iter().all(|x| x.is_finite())));
            prop_assert!(lens.is_none_or(|lens| (lens.fx * lens.fy + lens.cx + lens.cy).is_finite()));
        }
    }

    #[test]
    fn a_camera_that_faces_the_table_is_never_refused(
        (around, distance, height) in (-3.2..3.2f64, 0.6..1.5, 0.3..1.2),
        (x, y, z) in (0.25..0.55, -0.15..0.15, 0.0..0.25),
    ) {
        let camera = looking([0.4 + distance * around.cos(), distance * around.sin(), height], [x, y, z]);
        assert_pose(&plain("Tc_c2b.txt", &savetxt(&camera)), &camera, 1e-9);
    }
}
