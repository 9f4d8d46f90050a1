use nalgebra::Vector3;
use rand::{RngExt, SeedableRng};
use rgbs_core::{ARM, JOINT_NAMES, JOINTS, Joints, NODES};
use rgbs_kinematics::{FLANGE, Model, NodeEntry, Nodes, pose_from};

const URDF: &str = include_str!("../../../calibration/robot.urdf");

fn model(text: &str) -> Model {
    Model::from_urdf(&[text], &JOINT_NAMES, None).unwrap()
}

fn refusal(text: &str) -> String {
    Model::from_urdf(&[text], &JOINT_NAMES, None).unwrap_err().to_string()
}

fn poses(model: &Model) -> impl Iterator<Item = Joints> {
    let mut random = rand_pcg::Pcg64::seed_from_u64(1);
    (0..200).map(move |_| model.bodies.each_ref().map(|body| random.random_range(body.lower..body.upper)))
}

fn assert_same(a: &Model, b: &Model) {
    for joints in poses(a) {
        for (a, b) in a.forward(&joints).0.iter().zip(b.forward(&joints).0) {
            assert!((a.to_homogeneous() - b.to_homogeneous()).amax() < 1e-7);
        }
    }
}

#[test]
fn every_link_is_where_k_puts_it() {
    let (model, robot) = (model(URDF), urdf_rs::read_from_string(URDF).unwrap());
    let chain = k::Chain::<f64>::from(&robot);
    for joints in poses(&model) {
        for (name, angle) in JOINT_NAMES.iter().zip(joints) {
            chain.find(name).unwrap().set_joint_position(angle).unwrap();
        }
        chain.update_transforms();
        let ours = model.forward(&joints);
        for joint in &robot.joints {
            let theirs = chain.find(&joint.name).unwrap().world_transform().unwrap().to_homogeneous();
            let ours = ours.base_from(&model.link(&joint.child.link).unwrap()).to_homogeneous();
            assert!(ours.iter().zip(theirs.iter()).all(|(a, b)| (a - b).abs() < 1e-9), "{}", joint.name);
        }
    }
}

#[test]
fn the_flange_is_at_the_values_worked_out_from_ufactorys_urdf() {
    for (arm, millimetres, z_axis) in [
        ([0.0; ARM], [207.0, 0.0, 112.0], [0.0, 0.0, -1.0]),
        ([0.3, -0.4, -0.9, 0.5, 0.8, -0.2], [382.6, 126.7, 486.2], [0.379, 0.477, -0.793]),
    ] {
        let flange = model(URDF).forward(&rgbs_core::join(&arm, &[0.0; 16])).0[FLANGE];
        assert!((flange.translation.vector * 1e3 - Vector3::from(millimetres)).amax() < 0.1);
        assert!((flange.rotation * Vector3::z() - Vector3::from(z_axis)).amax() < 1e-3);
    }
}

#[test]
fn the_fingertips_are_at_the_values_worked_out_from_dex_urdf() {
    let model = model(URDF);
    for (angle, tips) in [
        (0.0, [[130.2, 7.6, -19.5], [130.1, -37.8, -19.5], [130.1, -83.2, -19.5], [-82.3, 136.7, -21.9]]),
        (0.5, [[53.9, -27.1, -118.6], [53.8, -72.5, -118.6], [53.8, -117.9, -118.6], [-18.5, 73.7, -102.6]]),
    ] {
        let poses = model.forward(&[angle; JOINTS]);
        for (finger, expected) in ["index", "middle", "ring", "thumb"].iter().zip(tips) {
            let tip = poses.base_from(&model.palm).inverse()
                * poses.base_from(&model.link(&format!("{finger}_tip_head")).unwrap());
            assert!((tip.translation.vector * 1e3 - Vector3::from(expected)).amax() < 0.2, "{finger} at {angle}");
        }
    }
}

/// The arm under a world frame, and the hand under a root of its own, as their makers ship them.
fn two_files() -> (String, String) {
    let (arm, hand) = URDF.split_once("<joint name=\"mount\"").unwrap();
    let world = r#"<link name="world"/><joint name="w" type="fixed"><parent link="world"/><child link="link_base"/>
        <origin xyz="1 2 3" rpy="0 0 1"/></joint></robot>"#;
    let hand = hand.replace("<parent link=\"link6\"/>", "<parent link=\"base\"/>");
    (format!("{arm}{world}"), format!("<robot name=\"hand\"><link name=\"base\"/><joint name=\"root\"{hand}"))
}

#[test]
fn an_arm_and_a_hand_from_two_files_are_joined_by_the_mount() {
    let (arm, hand) = two_files();
    let mount = pose_from([0.06, -0.04, 0.01], [std::f64::consts::PI, 0.0, 0.0]);
    assert_same(&model(URDF), &Model::from_urdf(&[&hand, &arm], &JOINT_NAMES, Some(mount)).unwrap());
    assert!(Model::from_urdf(&[&arm, &hand], &JOINT_NAMES, None).unwrap_err().to_string().contains("`mount`"));
}

#[test]
fn prefixed_names_and_windows_line_ends_read_the_same() {
    let prefixed = ["<joint name=\"", "<link name=\"", "link=\""]
        .iter()
        .fold(URDF.to_owned(), |text, key| text.replace(key, &format!("{key}right_")));
    assert_same(&model(URDF), &model(&prefixed.replace('\n', "\r\n")));
}

#[test]
fn a_wrong_urdf_is_refused_with_its_cause() {
    for (from, to, cause) in [
        ("name=\"joint3\"", "name=\"elbow\"", "no joint named `joint3`"),
        ("xyz=\"0 0 0.267\"", "xyz=\"0 0 267\"", "metres"),
        ("xyz=\"0 0 0.267\"", "xyz=\"0 0 nan\"", "finite"),
        ("lower=\"-2.042035\" upper=\"2.024581\"", "lower=\"-117\" upper=\"116\"", "radians"),
        ("name=\"joint2\" type=\"revolute\"", "name=\"joint2\" type=\"prismatic\"", "does not turn"),
        ("<parent link=\"link2\"/>", "<parent link=\"link4\"/>", "out of place"),
        ("<parent link=\"pip\"/>", "<parent link=\"dip\"/>", "out of place"),
        ("<parent link=\"pip\"/>", "<parent link=\"nowhere\"/>", "not fixed to"),
        ("radius=\"0.012\"", "radius=\"nan\"", "link `fingertip` has a collision shape"),
        ("size=\"0.102 0.122 0.046\"", "size=\"102 122 46\"", "link `palm_lower` has a collision shape"),
        ("</robot>", "", "cannot be read"),
    ] {
        assert!(URDF.contains(from), "{from}");
        let message = refusal(&URDF.replace(from, to));
        assert!(message.contains(cause), "{message}");
    }
}

fn extended(more: &str) -> String {
    URDF.replace("</robot>", &format!("{more}</robot>"))
}

#[test]
fn a_urdf_past_a_limit_is_refused() {
    let sphere = r#"<collision><geometry><sphere radius="0.01"/></geometry></collision>"#;
    let link = r#"<link name="fingertip">"#;
    let entity = format!("<!DOCTYPE robot [<!ENTITY a 'aaaa'>]>{}", extended("<gazebo>&a;</gazebo>"));
    for (text, cause) in [
        (extended(&" ".repeat(4 << 20)), "at most 4 MiB"),
        (extended(&("<a>".repeat(100_000) + &"</a>".repeat(100_000))), "over 32 levels"),
        (extended(&"<a b='/>'><!-- </a> -->".repeat(100_000)), "over 32 levels"),
        (extended(&"<a/>".repeat(20_000)), "over 20000 elements"),
        (extended(&"<a xmlns:b='c'/>".repeat(257)), "over 256 namespaces"),
        (URDF.replace(link, &format!("{link}{}", sphere.repeat(1000))), "collision shapes in the URDF"),
        (entity, "invalid entity"),
    ] {
        let message = refusal(&text);
        assert!(message.contains(cause), "{message}");
    }
    assert!(Model::from_urdf(&[URDF; 9], &JOINT_NAMES, None).unwrap_err().to_string().contains("9 URDF files"));
}

#[test]
fn a_long_chain_of_fixed_links_is_read_and_comments_do_not_nest() {
    let step = |i: usize| {
        let parent = if i == 0 { "link6".into() } else { format!("f{}", i - 1) };
        format!(
            r#"<!-- it's <old> --><link name="f{i}"/><joint name="to{i}" type="fixed">
            <parent link="{parent}"/><child link="f{i}"/><origin xyz="0 0 0.001"/></joint>"#
        )
    };
    let model = model(&extended(&(0..1000).map(step).collect::<String>()));
    let last = model.link("f999").unwrap();
    assert!(last.body == FLANGE && (last.body_from_frame.translation.z - 1.0).abs() < 1e-9);
    assert!(model.link("toe").unwrap_err().to_string().ends_with("and more"));
}

#[test]
fn the_arm_reaches_a_pose_that_it_has_been_in() {
    let model = model(URDF);
    let start = rgbs_core::join(&[0.0, -0.28, -0.59, 0.0, 0.87, 0.0], &[0.0; 16]);
    let there = rgbs_core::join(&[0.4, 0.1, -0.8, 0.2, 0.6, 0.5], &[0.0; 16]);
    let reached = model.reach(&model.forward(&there).base_from(&model.palm), &start);
    assert!(reached.iter().zip(there).all(|(a, b)| (a - b).abs() < 1e-3), "{reached:?}");
}

#[test]
fn nodes_follow_their_links_without_allocating_and_bad_ones_are_named() {
    let model = model(URDF);
    let entry = |i: usize| NodeEntry {
        name: format!("n{i}"),
        link: "thumb_fingertip".into(),
        offset: [0.0, -0.06, -0.015],
        limit: 1.0,
    };
    let entries: Vec<_> = (0..NODES).map(entry).collect();
    let (nodes, tip) = (Nodes::new(&model, &entries).unwrap(), model.link("thumb_tip_head").unwrap());
    let allocations = allocation_counter::measure(|| {
        let poses = model.forward(&[0.3; JOINTS]);
        assert!((nodes.positions(&poses)[7].coords - poses.base_from(&tip).translation.vector).norm() < 1e-12);
    });
    assert_eq!(allocations.count_total, 0);

    assert!(Nodes::new(&model, &entries[1..]).unwrap_err().to_string().contains("43 tactile nodes"));
    for (bad, cause) in [
        (NodeEntry { link: "toe".into(), ..entry(5) }, "unknown link"),
        (NodeEntry { offset: [0.0, -60.0, -15.0], ..entry(5) }, "metres"),
        (NodeEntry { limit: 0.0, ..entry(5) }, "positive"),
        (entry(4), "twice"),
    ] {
        let mut entries = entries.clone();
        entries[5] = bad;
        assert!(Nodes::new(&model, &entries).unwrap_err().to_string().contains(cause), "{cause}");
    }
}
