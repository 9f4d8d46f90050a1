use rgbs_camera::{Calibration, CalibrationEntry, Example, Mount, update};

use super::*;

const SHIPPED: &str = include_str!("../../../../calibration/cameras.toml");

fn cameras(text: &str) -> Vec<Calibration> {
    let entries: Vec<CalibrationEntry> = text.parse::<toml::Table>().unwrap()["camera"].clone().try_into().unwrap();
    entries.iter().map(|entry| Calibration::new(entry).unwrap()).collect()
}

#[test]
fn the_example_mark_goes_only_when_both_halves_are_measured() {
    let (lens, pose) = (plain("ros.yaml", ROS), plain("wrist.yaml", WRIST));
    for (first, second, between) in [(&lens, &pose, Example::Pose), (&pose, &lens, Example::Intrinsics)] {
        let (text, example) = update(SHIPPED, "left", None, first).unwrap();
        assert!(example == between && cameras(&text)[0].example);
        assert_eq!(update(&text, "left", None, first).unwrap(), (text.clone(), between));

        let (text, example) = update(&text, "left", Some("0123"), second).unwrap();
        let [left, right] = &cameras(&text)[..] else { panic!("{text}") };
        assert!(example == Example::Both(false) && !left.example && right.example);
        assert_eq!((left.mount, left.serial.as_deref()), (Mount::Flange, Some("0123")));
        assert_eq!(left.intrinsics, lens.lens.unwrap().intrinsics().unwrap());
        assert!((left.camera_from_mount.to_matrix() - pose.pose.unwrap().camera_from_mount.to_matrix()).norm() < 1e-9);
        assert!(text.ends_with(&SHIPPED[SHIPPED.rfind("[[camera]]").unwrap()..]));
    }
}

#[test]
fn comments_and_line_endings_stay() {
    let own = "format = 1 # a\n# b\n[[camera]]\nname = 'left'\n# c\nmount = 'base' # d\ncamera_from_mount = [ # e\n\
               [1, 0, 0, 0], # f\n[0, 1, 0, 0],\n[0, 0, 1, 1],\n[0, 0, 0, 1], # g\n] # h\n\
               [camera.intrinsics] # i\nwidth = 640\nheight = 480\n# j\nfx = 1 # k\nfy = 1\ncx = 1\ncy = 1\n# l\n";
    let mut text = own.replace('\n', "\r\n");
    for imported in [plain("ros.yaml", ROS), plain("wrist.yaml", WRIST), plain("K.txt", K)] {
        text = update(&text, "left", None, &imported).unwrap().0;
    }
    let comments = |text: &str| text.lines().filter_map(|line| Some(line.split_once('#')?.1)).collect::<String>();
    assert_eq!(comments(&text), comments(own));
    assert_eq!(text.matches('\n').count(), text.matches("\r\n").count());
    let left = &cameras(&text)[0];
    assert_eq!((left.intrinsics.fx, left.intrinsics.distortion, left.example), (1380.0, None, false));
}

#[test]
fn a_new_camera_is_added_with_its_other_half_marked() {
    let (text, example) = update(SHIPPED, "wrist", None, &plain("wrist.yaml", WRIST)).unwrap();
    assert!(text.starts_with(SHIPPED), "{text}");
    assert_eq!((example, &*cameras(&text)[2].name), (Example::Intrinsics, "wrist"));
}

#[test]
fn a_guess_or_a_pose_without_its_mount_is_not_written() {
    let refusal = |name, pose| update(SHIPPED, "left", None, &plain(name, &savetxt(&pose))).unwrap_err().to_string();
    assert!(refusal("init_Tc_c2b.txt", fixed_camera()).contains("only a guess"));
    assert!(refusal("Tc_c2b.txt", looking([0.1, 0.0, 0.02], [0.0, 0.0, 0.2])).contains("`--mount flange`"));
}
