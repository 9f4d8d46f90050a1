use rgbs_camera::import::{Direction, Unit, import};
use rgbs_camera::{Calibration, CalibrationEntry, Mount};

use super::*;

#[track_caller]
fn refused(name: &str, text: &str, options: Options, words: &str) {
    let message = read(name, text, options).unwrap_err();
    assert!(message.contains(words), "{message}");
}

#[track_caller]
fn named(name: &str, text: &str, words: &str) {
    refused(name, text, Options::default(), words);
}

#[test]
fn the_identity_is_a_placeholder() {
    for name in ["Tc_c2b.txt", "camera_extrinsic_ros.txt", "pose.txt"] {
        named(name, &savetxt(&Isometry3::identity()), "is the identity");
    }
}

#[test]
fn an_inverted_transform_is_refused_until_its_direction_is_stated() {
    let text = savetxt(&fixed_camera().inverse());
    named("Tc_c2b.txt", &text, "`--direction mount-from-camera` to invert it");
    let notes = |way| read("Tc_c2b.txt", &text, Options { direction: Some(way), ..Options::default() }).unwrap().notes;
    assert!(notes(Direction::CameraFromMount)[0].contains("looks inverted"));
    assert_eq!(notes(Direction::MountFromCamera), ["`--direction` overrides what the file says"]);
}

/// docs/calibration.md quotes these counts.
#[test]
fn inverted_cameras_around_the_table_are_refused_or_noted() {
    let (mut refused, mut noted, mut silent) = (0, 0, 0);
    for (step, height) in (0..72).flat_map(|step| [0.3, 0.6, 0.9].map(|height| (step, height))) {
        let (sin, cos) = f64::from(step * 5).to_radians().sin_cos();
        let camera = looking([0.4 + 0.9 * cos, 0.9 * sin, height], [0.4, 0.0, 0.1]);
        match read("Tc_c2b.txt", &savetxt(&camera.inverse()), Options::default()) {
            Err(message) if message.contains("looks inverted") => refused += 1,
            Ok(imported) if !imported.notes.is_empty() => noted += 1,
            _ => silent += 1,
        }
    }
    assert_eq!((refused, noted, silent), (205, 11, 0));
}

#[test]
fn a_wrong_unit_is_named() {
    let mut camera = fixed_camera();
    refused("Tc_c2b.txt", &savetxt(&camera), Options { unit: Some(Unit::Mm), ..Options::default() }, "any `--unit`");
    let on_wrist = Options { mount: Some(Mount::Flange), ..Options::default() };
    refused("Tc_c2b.txt", &savetxt(&camera), on_wrist, "`--mount base`");
    camera.translation.vector *= 1000.0;
    named("Tc_c2b.txt", &savetxt(&camera), "millimetres, state `--unit mm`");
    named("wrist.yaml", &WRIST.replace("x: 0.07", "x: 7"), "`--unit cm`");
}

#[test]
fn what_a_file_leaves_open_is_asked_for() {
    let camera = savetxt(&fixed_camera());
    named("extrinsic.txt", &camera, "robot with `--direction camera-from-mount --axes optical`");
    named("Tc_c2b_inv.txt", &camera, "State `--direction");
    named("wrist.yaml", &WRIST.replace("camera_color_optical_frame", "usb_cam"), "state `--axes optical`");
    named("wrist.yaml", &WRIST.replace("link_eef", "link_tcp"), "tool's tip");
    named("camchain.yaml", KALIBR, "cam0, cam1; state which one with `--entry NAME`");
    named("opencv.yml", &OPENCV.replace("rows: 5", "rows: 4").replace(", 2.0e-01", ""), "`--lens brown-conrady`");
    let rescale = Options { size: Some([640, 480]), ..Options::default() };
    refused("K.txt", "460 0 376\n0 460 240\n0 0 1", rescale, "`--calibrated-at WxH`");
    let small = Options { calibrated_at: Some([640, 480]), ..Options::default() };
    refused("K.txt", K, small.clone(), "about 1930x1088");
    refused("ros.yaml", ROS, small, "made at 1280x720");
}

#[test]
fn other_lens_models_are_refused_by_name() {
    refused("camchain.yaml", KALIBR, Options { entry: Some("cam0".into()), ..Options::default() }, "`equidistant`");
    named("camchain.yaml", &KALIBR.replace("pinhole", "omni"), "`omni`");
    named("ros.yaml", &ROS.replace("plumb_bob", "equidistant"), "`equidistant`");
    named("ros.yaml", &ROS.replace("distortion_model: plumb_bob", "camera_model: fisheye"), "`fisheye`");
    named("opencv.yml", &OPENCV.replace("fisheye_model: 0", "fisheye_model: 1"), "`fisheye`");
    named("opencv.xml", &OPENCV_XML.replace("0.2 0.", "0.2 0.5"), "`rational_polynomial`");
}

#[test]
fn broken_files_say_what_is_wrong() {
    named("K.txt", &K.replace("1380", "NaN"), "line 1 has \"NaN\"");
    named("K.txt", "", "holds no matrix");
    named("K.txt", "1380 0 0\n0 1377 0\n965 544 1", "transposed");
    named("K.txt", &K.replace("1380 0", "1380 9"), "skew");
    named("K.txt", &K.replace("1377", "nan"), "line 2 has \"nan\"");
    named("Tc_c2b.txt", "0 1 0 0\n1 0 0 0\n0 0 -1 0\n0.1 0.2 0.9 1", "transpose it");
    named("Tc_c2b.txt", "0 1 0 0.1\n1 0 0 0.2\n0 0 1 0.9\n0 0 0 1", "expected a rotation");
    named("ros.yaml", &ROS[..ROS.find("distortion_coeff").unwrap()], "no distortion coefficients");
    named("ros.yaml", &ROS.replace("920, 0,", "920,"), "`camera_matrix` has 8 numbers");
    named("ros.yaml", &format!("{ROS}image_width: 640\n"), "`image_width` is there twice");
    named("ros.yaml", &format!("{ROS}---\n{}", ROS.replace("920", "921")), "several different");
    named("wrist.yaml", &WRIST.replace("qw: 0.707", "qw: 0.2"), "quaternion");
    named("wrist.yaml", &WRIST.replace("  z: 0.02\n", ""), "`z` is missing");
    named("model.pth", "PK\x03\x04", "never opens");
    let cut = import("Tc_c2b.npy", &npy(&fixed_camera())[..200], &Options::default()).unwrap_err();
    assert!(cut.to_string().contains("not a readable .npy"));
}

#[test]
fn files_past_a_limit_are_refused_and_nothing_expands() {
    named("deep.yaml", &format!("a: {}{}", "[".repeat(100), "]".repeat(100)), "nested");
    named("deep.xml", &"<a>".repeat(100_000), "XML");
    named("large.txt", &" ".repeat((4 << 20) + 1), "over 4 MiB");
    named("wide.xml", &format!("<a {}/>", "b='' ".repeat(1001)), "1000 XML attributes");
    named("key.yaml", &format!("{ROS}{}: 1\n", "k".repeat(257)), "key of 257 bytes");
    named("entity.xml", "<!DOCTYPE a [<!ENTITY b 'bb'>]><a>&b;</a>", "not valid XML");
    let doubled: String = (0..64).map(|i| format!("a{}: &a{0} [*a{i}, *a{i}]\n", i + 1)).collect();
    named("alias.yaml", &format!("a0: &a0 1\n{doubled}camera_matrix: *a64\n"), "*alias");
}

#[test]
fn a_cameras_file_may_not_hold_the_identity_millimetres_or_another_lens() {
    let load = |rows: &str, lens: &str| -> Result<Calibration, String> {
        let text = format!(
            "name = 'left'\nmount = 'base'\ncamera_from_mount = [{rows}, [0, 0, 0, 1]]\n\
             intrinsics = {{ width = 640, height = 480, fx = 600, fy = 600, cx = 320, cy = 240 {lens} }}"
        );
        let entry: CalibrationEntry = toml::from_str(&text).map_err(|error| error.message().to_owned())?;
        Calibration::new(&entry).map_err(|error| error.to_string())
    };
    let rows = |z: f64| format!("[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, {z}]");
    let lens = |model, k1| format!(", distortion = {{ model = '{model}', coefficients = [{k1}, 0, 0, 0, 0] }}");
    assert!(!load(&rows(0.8), &lens("brown_conrady", "0.1")).unwrap().example);
    assert!(load(&rows(0.0), "").unwrap_err().contains("is the identity"));
    assert!(load(&rows(800.0), "").unwrap_err().contains("millimetres"));
    assert!(load(&rows(0.8), &lens("kannala_brandt", "0.1")).unwrap_err().contains("`kannala_brandt`"));
    assert!(load(&rows(0.8), &lens("brown_conrady", "nan")).unwrap_err().contains("finite"));
}
