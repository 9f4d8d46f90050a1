//! Where each tool puts its numbers, and what it means by them.

use nalgebra::{Isometry3, Quaternion, UnitQuaternion};

use super::tree::{Node, plain};
use super::{Axes, Direction, Imported, Options, Result, lens, pose, refuse};
use crate::Mount;

const CAMERA_MATRIX_KEYS: [&str; 3] = ["cameramatrix", "k", "mtx"];

pub fn unknown<T>() -> Result<T> {
    refuse!(
        "it holds no camera matrix and no pose; expected a file from EasyHEC, simple-easyhec, easy_handeye, \
         ROS camera_info, OpenCV or Kalibr"
    )
}

/// A matrix on its own. `name` is all the words that came with it.
pub fn bare(name: &str, numbers: &[f64], options: &Options) -> Result<Imported> {
    if let Ok(matrix) = numbers.try_into() {
        let written = lens::Written { matrix, size: None, model: None, coefficients: None };
        return with_lens("camera matrix", &written, options);
    }
    let rows = match numbers.as_chunks() {
        (&[x, y, z], []) => [x, y, z, [0.0, 0.0, 0.0, 1.0]],
        (&[x, y, z, last], []) => [x, y, z, last],
        _ => return refuse!("`{name}` has {} numbers, expected 4 rows of 4", numbers.len()),
    };
    let name = plain(name);
    // A name such as `Tc_c2b_inv` no longer means what the tool meant.
    let (source, convention) = match ["tcc2b", "extrinsicopencv", "extrinsicros", "inv"].map(|word| name.contains(word))
    {
        [true, _, false, false] => ("EasyHEC", Some((Direction::CameraFromMount, Axes::Optical))),
        [_, true, false, false] => ("simple-easyhec", Some((Direction::CameraFromMount, Axes::Optical))),
        [false, false, true, false] => ("simple-easyhec", Some((Direction::MountFromCamera, Axes::Body))),
        _ => ("transform", None),
    };
    let (direction, axes) = convention.unzip();
    let mut imported = with_pose(source, &pose::Written { rows, direction, axes, mount: None }, options)?;
    if let Some(pose) = imported.pose.as_mut().filter(|_| name.contains("inittcc2b")) {
        pose.guess = true;
        imported.notes.push("`init_Tc_c2b` is EasyHEC's initial guess, not its result".into());
    }
    Ok(imported)
}

pub fn document(name: &str, root: &Node, options: &Options) -> Result<Imported> {
    if root.find("tracking_base_frame").is_some() {
        return easy_handeye(root, options);
    }
    let cameras: Vec<_> = root.entries().filter(|(_, node)| node.get("intrinsics").is_some()).collect();
    if !cameras.is_empty() {
        return choose(&cameras, options, |_, camera| kalibr(camera, options));
    }
    for key in ["Tc_c2b", "init_Tc_c2b"] {
        if let Some(node) = root.find(key) {
            return bare(key, &node.numbers(key)?, options);
        }
    }
    // OpenCV leaves the names to whoever writes the file.
    let holding = |test: fn(&[f64]) -> bool| -> Vec<_> {
        root.entries().filter(|(key, node)| node.numbers(key).is_ok_and(|numbers| test(&numbers))).collect()
    };
    let mut matrices: Vec<_> = root.entries().filter(|(key, _)| CAMERA_MATRIX_KEYS.contains(&&*plain(key))).collect();
    if matrices.is_empty() {
        matrices = holding(lens::is_camera_matrix);
    }
    if !matrices.is_empty() {
        return choose(&matrices, options, |key, _| camera_info(root, key, options));
    }
    let transforms = holding(|numbers| numbers.len() == 16);
    choose(&transforms, options, |key, node| bare(&format!("{name} {key}"), &node.numbers(key)?, options))
}

fn choose(
    entries: &[(&str, &Node)],
    options: &Options,
    read: impl Fn(&str, &Node) -> Result<Imported>,
) -> Result<Imported> {
    let names = entries.iter().take(16).map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    match (entries, &options.entry) {
        ([], _) => unknown(),
        (_, Some(wanted)) => match entries.iter().find(|(name, _)| name == wanted) {
            Some((name, node)) => read(name, node),
            None => refuse!("`--entry` is {wanted}, expected one of {names}"),
        },
        ([(name, node)], None) => read(name, node),
        ([(name, node), ..], None) => {
            let problem = read(name, node).err().map(|error| format!(". In {name}, {error}")).unwrap_or_default();
            refuse!("it holds {names}; state which one with `--entry NAME`{problem}")
        }
    }
}

/// ROS's file or message, and OpenCV's FileStorage.
fn camera_info(root: &Node, key: &str, options: &Options) -> Result<Imported> {
    let camera = |key: &str| key.trim_start_matches(|c: char| !c.is_ascii_digit()).to_owned();
    let holds_coefficients = |name: &str| {
        let word = plain(name).replace(|c: char| c.is_ascii_digit(), "");
        let named = word == "d" || word.contains("coef") || word.contains("dist") && !word.contains("distance");
        named && !word.contains("model") && !word.contains("zero") && camera(name) == camera(key)
    };
    let coefficients = match root.entries().filter(|(name, _)| holds_coefficients(name)).collect::<Vec<_>>()[..] {
        [] => None,
        [(name, node)] => Some(node.numbers(name)?),
        [(first, _), (second, _), ..] => {
            return refuse!("both `{first}` and `{second}` could be the distortion of `{key}`; remove the wrong one");
        }
    };
    let sides = [["image_width", "image_height"], ["width", "height"]];
    let size = match sides.into_iter().find(|sides| sides.iter().any(|side| root.get(side).is_some())) {
        Some([width, height]) => Some([root.array::<1>(width)?[0], root.array::<1>(height)?[0]]),
        None => root.get("image_size").map(|_| root.array("image_size")).transpose()?,
    };
    let fisheye = root.text("fisheye_model").filter(|flag| !["0", "false"].contains(flag)).map(|_| "fisheye");
    let camera_model = root.text("camera_model").filter(|model| plain(model) != "pinhole");
    let model = fisheye.or(root.text("distortion_model")).or(camera_model);
    let source = if root.get("distortion_model").is_some() { "ROS camera_info" } else { "OpenCV" };
    with_lens(source, &lens::Written { matrix: root.array(key)?, size, model, coefficients }, options)
}

fn kalibr(camera: &Node, options: &Options) -> Result<Imported> {
    if let Some(model) = camera.text("camera_model").filter(|model| plain(model) != "pinhole") {
        return lens::unsupported(model);
    }
    let [fx, fy, cx, cy] = camera.array("intrinsics")?;
    let written = lens::Written {
        matrix: [fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0],
        size: Some(camera.array("resolution")?),
        model: camera.text("distortion_model"),
        coefficients: camera.get("distortion_coeffs").map(|node| node.numbers("distortion_coeffs")).transpose()?,
    };
    let mut imported = with_lens("Kalibr", &written, options)?;
    if ["T_cam_imu", "T_cn_cnm1"].iter().any(|key| camera.get(key).is_some()) {
        imported
            .notes
            .push("Kalibr's transforms join sensors to each other, not to the robot, and were left out".into());
    }
    Ok(imported)
}

fn easy_handeye(root: &Node, options: &Options) -> Result<Imported> {
    let parameters = root.get("parameters").unwrap_or(root);
    let (source, key, translation, rotation, parts) = match root.get("transform") {
        Some(transform) => {
            let (translation, rotation) = (transform.require("translation")?, transform.require("rotation")?);
            ("easy_handeye2", "calibration_type", translation, rotation, ["w", "x", "y", "z"])
        }
        None => {
            let transformation = root.require("transformation")?;
            ("easy_handeye", "eye_on_hand", transformation, transformation, ["qw", "qx", "qy", "qz"])
        }
    };
    let [x, y, z] = ["x", "y", "z"].map(|key| translation.array::<1>(key));
    let [w, i, j, k] = parts.map(|key| rotation.array::<1>(key));
    let quaternion = Quaternion::new(w?[0], i?[0], j?[0], k?[0]);
    if (quaternion.norm() - 1.0).abs() > 0.01 {
        return refuse!("its quaternion has a length of {:.3}, expected 1", quaternion.norm());
    }
    let transform = Isometry3::from_parts([x?[0], y?[0], z?[0]].into(), UnitQuaternion::new_normalize(quaternion));

    let kind = parameters.text(key).unwrap_or_default();
    let (mount, frame_key, usual) = match plain(kind).as_str() {
        "true" | "yes" | "eyeinhand" => (Mount::Flange, "robot_effector_frame", ["eef", "link6", "flange"].as_slice()),
        "false" | "no" | "eyeonbase" => (Mount::Base, "robot_base_frame", ["base"].as_slice()),
        _ => return refuse!("`{key}` is {kind:?}, expected true or false, or eye_in_hand or eye_on_base"),
    };
    let frame = parameters.text(frame_key).unwrap_or_default();
    if frame.contains("tcp") && options.mount.is_none() {
        return refuse!(
            "`{frame_key}` is {frame}, which lies at the tool's tip; calibrate against link_eef, \
             or state `--mount flange` if no tool offset was set"
        );
    }
    let tracked = parameters.text("tracking_base_frame").unwrap_or_default();
    let axes = axes_of(tracked);
    if axes.is_none() && options.axes.is_none() {
        return refuse!(
            "`tracking_base_frame` is {tracked:?}, which does not tell its axes; state `--axes optical` \
             for x right, y down, z forward, or `--axes body` for x forward, y left, z up"
        );
    }
    let rows = transform.to_matrix().transpose().into();
    let written = pose::Written { rows, direction: Some(Direction::MountFromCamera), axes, mount: Some(mount) };
    let mut imported = with_pose(source, &written, options)?;
    if !usual.iter().any(|word| frame.contains(word)) {
        let taken = if mount == Mount::Base { "the arm's base" } else { "the arm's flange" };
        imported.notes.push(format!("`{frame_key}` is {frame:?}, which was taken to be {taken}"));
    }
    Ok(imported)
}

/// By the names that realsense-ros gives to frames.
fn axes_of(frame: &str) -> Option<Axes> {
    let has = |words: &[&str]| words.iter().any(|word| frame.contains(word));
    match (has(&["optical"]), has(&["color", "rgb"]), has(&["depth", "infra1"])) {
        _ if has(&["infra2"]) => None,
        (true, false, true) => Some(Axes::DepthOptical),
        (true, ..) => Some(Axes::Optical),
        (false, true, _) => has(&["_frame"]).then_some(Axes::Body),
        (false, false, depth) => (depth || frame.ends_with("_link")).then_some(Axes::CameraLink),
    }
}

fn with_lens(source: &'static str, written: &lens::Written, options: &Options) -> Result<Imported> {
    let mut notes = Vec::new();
    Ok(Imported { source, lens: Some(written.resolve(options, &mut notes)?), pose: None, notes })
}

fn with_pose(source: &'static str, written: &pose::Written, options: &Options) -> Result<Imported> {
    let mut notes = Vec::new();
    Ok(Imported { source, lens: None, pose: Some(written.resolve(options, &mut notes)?), notes })
}
