use std::f64::consts::PI;

use nalgebra::{Point3, Vector3};
use rand::RngExt;
use rand_pcg::Pcg64;
use rgbs_calibrate::camera::{Verdict, solve, verify};
use rgbs_calibrate::{CalibrateError, Geometry, POSES, Sighting, tour};
use rgbs_camera::{Calibration, Distortion, Intrinsics, LensModel, Mount};
use rgbs_core::{JOINT_NAMES, Joints, join};
use rgbs_kinematics::{FLANGE, Fingertips, Model, Pose};

use crate::{gauss, random};

const LENS: Intrinsics =
    Intrinsics { width: 640, height: 480, fx: 613.2, fy: 613.4, cx: 319.9, cy: 239.2, distortion: None };

struct Rig {
    model: Model,
    truth: Geometry,
    random: Pcg64,
}

fn start() -> Joints {
    join(&[0.0, -0.28, -0.59, 0.0, 0.87, 0.0], &[0.3; 16])
}

fn camera(mount: Mount, eye: Point3<f64>, target: Point3<f64>, up: Vector3<f64>) -> Calibration {
    let camera_from_mount = Pose::face_towards(&eye, &target, &up).inverse();
    Calibration { name: "left".into(), serial: None, example: false, mount, intrinsics: LENS, camera_from_mount }
}

impl Rig {
    /// With cameras anywhere around and above the hand, 0.6 to 1.3 m away, any way up. Half have a bending lens.
    fn new(seed: u64, cameras: usize) -> Self {
        let model =
            Model::from_urdf(&[include_str!("../../../../calibration/robot.urdf")], &JOINT_NAMES, None).unwrap();
        let (mut random, hand) = (random(seed), Fingertips::new(&model).positions(&model.forward(&start()))[0]);
        let mut anywhere = |_| {
            let (around, up) = (random.random_range(-PI..PI), random.random_range(0.0..1.5f64));
            let away = Vector3::new(around.cos() * up.cos(), around.sin() * up.cos(), up.sin());
            let eye = hand + away * random.random_range(0.6..1.3);
            let mut jitter = |size| Vector3::from_fn(|_, _| gauss(&mut random, size));
            let mut camera = camera(Mount::Base, eye, hand + jitter(0.03), jitter(1.0));
            let lens = Distortion::new(LensModel::BrownConrady, [0.12, -0.3, 0.001, -0.002, 0.2]);
            camera.intrinsics.distortion = lens.filter(|_| seed % 2 == 1);
            camera
        };
        let truth = Geometry {
            cameras: (0..cameras).map(&mut anywhere).collect(),
            flange_from_palm: model.palm.body_from_frame,
        };
        Self { model, truth, random }
    }

    fn poses(&self, count: usize, seed: u16) -> Vec<Joints> {
        let tips = Fingertips::new(&self.model);
        let is_high = |_: &Joints, to: &Joints| tips.positions(&self.model.forward(to)).iter().all(|tip| tip.z > 0.08);
        tour(&self.model, &start(), count, seed, is_high).unwrap()
    }

    /// Of the index finger, the ring finger and the thumb, wherever they are in the frame.
    fn clicks(&mut self, poses: &[Joints], noise: f64) -> Vec<Sighting> {
        let mut clicks = Vec::new();
        for poses in poses.iter().map(|joints| self.model.forward(joints)) {
            let [index, _, ring, thumb] = Fingertips::new(&self.model).positions(&poses);
            for (camera, tip) in (0..self.truth.cameras.len()).flat_map(|at| [index, ring, thumb].map(|tip| (at, tip)))
            {
                let point = poses.base_from(&self.model.palm).inverse_transform_point(&tip);
                let seen = Sighting { camera, base_from_flange: poses.0[FLANGE], point, pixel: [0.0; 2] };
                if let Some(pixel) = self.truth.project(&seen).filter(|pixel| LENS.contains(*pixel)) {
                    clicks.push(Sighting { pixel: pixel.map(|x| x + gauss(&mut self.random, noise)), ..seen });
                }
            }
        }
        clicks
    }

    /// With two pixels of noise, and `wild` of them anywhere in the frame.
    fn operator(&mut self, wild: usize) -> Vec<Sighting> {
        let mut clicks = self.clicks(&self.poses(POSES.into(), 0), 2.0);
        for _ in 0..wild {
            let at = self.random.random_range(0..clicks.len());
            clicks[at].pixel = [640.0, 480.0].map(|side| self.random.random_range(0.0..side));
        }
        clicks
    }

    /// Nothing of the cameras' poses is left.
    fn known(&self) -> Geometry {
        let mut known = self.truth.clone();
        known.cameras.iter_mut().for_each(|camera| camera.camera_from_mount = Pose::identity());
        known
    }

    /// The mean, on other poses and with no noise.
    fn unseen_error(&mut self, found: &Geometry) -> f64 {
        let fresh = self.clicks(&self.poses(6, 77), 0.0);
        fresh.iter().map(|click| found.error(click)).sum::<f64>() / fresh.len() as f64
    }
}

fn assert_under(what: &str, limit: f64, mut errors: Vec<f64>) {
    errors.sort_by(f64::total_cmp);
    let (median, worst) = (errors[errors.len() / 2], errors[errors.len() - 1]);
    println!("{what}, {} rigs: median {median:.2}, worst {worst:.2}", errors.len());
    assert!(worst < limit, "{what}: {worst}");
}

#[test]
fn a_camera_anywhere_is_found_with_no_guess_from_noisy_clicks_and_wild_ones() {
    for (wild, rigs) in [(1, 200), (5, 50)] {
        let error = |seed| {
            let mut rig = Rig::new(seed, 1);
            let found = solve(&rig.known(), &rig.operator(wild), false).unwrap_or_else(|why| panic!("{seed}: {why}"));
            rig.unseen_error(&found.geometry)
        };
        assert_under(&format!("pixels, with {wild} wild clicks"), 3.0, (0..rigs).map(error).collect());
    }
}

#[test]
fn a_mount_that_was_measured_with_a_ruler_is_refined() {
    let (mut kept, mut refined, mut millimetres, mut stated) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for seed in 0..50 {
        let mut rig = Rig::new(seed, 2);
        let (mut known, clicks) = (rig.known(), rig.operator(1));
        known.flange_from_palm *= Pose::new(Vector3::new(0.008, -0.006, 0.007), Vector3::new(0.04, 0.05, -0.06));
        let solution = solve(&known, &clicks, true).unwrap_or_else(|why| panic!("{seed}: {why}"));
        let (found, bound) = (solution.geometry, solution.mount_error_m.unwrap());
        let off = |point: Point3<f64>| (found.flange_from_palm * point - rig.truth.flange_from_palm * point).norm();
        let worst = clicks.iter().map(|click| click.point).chain([Point3::origin()]).map(off).fold(0.0, f64::max);
        assert!(worst < bound, "{seed}: {worst} m, stated as {bound}");
        millimetres.push(worst * 1e3);
        stated.push(bound * 1e3);
        refined.push(rig.unseen_error(&found));
        kept.extend(solve(&known, &clicks, false).map(|found| rig.unseen_error(&found.geometry)));
    }
    assert!(kept.iter().sum::<f64>() / kept.len() as f64 > 2.0 * refined.iter().sum::<f64>() / 50.0);
    assert_under("pixels, with the mount refined", 3.0, refined);
    assert_under("millimetres of the mount", 9.0, millimetres);
    assert_under("millimetres of its stated error", 15.0, stated);
}

#[test]
fn a_mount_that_is_far_off_is_not_taken_for_a_small_error() {
    let mut rig = Rig::new(3, 2);
    let (mut known, clicks) = (rig.known(), rig.operator(0));
    known.flange_from_palm *= Pose::rotation(Vector3::z() * PI / 2.0);
    assert!(matches!(solve(&known, &clicks, false), Err(CalibrateError::Misfit { .. })));
    assert!(solve(&known, &clicks, true).is_err());
}

#[test]
fn a_wrist_camera_is_found_from_the_fingers_motion_and_says_nothing_of_the_mount() {
    let mut rig = Rig::new(0, 1);
    let [eye, target] =
        [[-0.12, 0.02, -0.28], [0.05, 0.0, -0.06]].map(|at| rig.truth.flange_from_palm * Point3::from(at));
    rig.truth.cameras[0] = camera(Mount::Flange, eye, target, Vector3::y());
    let clicks = rig.operator(1);
    let found = solve(&rig.known(), &clicks, false).unwrap().geometry;
    assert!(rig.unseen_error(&found) < 3.0);
    assert!(solve(&rig.known(), &clicks, true).is_err());
}

#[test]
fn clicks_that_leave_the_pose_open_or_fit_none_are_refused() {
    for seed in 0..30 {
        let mut rig = Rig::new(seed, 1);
        let refusal = |rig: &Rig, clicks: &[Sighting]| solve(&rig.known(), clicks, false).unwrap_err();
        let one_pose = rig.clicks(&[start(); 8], 2.0);
        assert!(matches!(refusal(&rig, &one_pose), CalibrateError::Undetermined { .. }), "{seed}");
        let nodding: Vec<Joints> =
            (0..24).map(|step| join(&[0.002 * f64::from(step), 0.0, -0.8, 0.0, 0.8, 0.0], &[0.3; 16])).collect();
        let one_line: Vec<_> = rig.clicks(&nodding, 2.0).into_iter().step_by(3).collect();
        refusal(&rig, &one_line);
        let (few, wild) = (rig.operator(0), rig.operator(60));
        assert!(matches!(refusal(&rig, &few[..7]), CalibrateError::TooFew { found: 7, .. }));
        assert!(matches!(refusal(&rig, &wild), CalibrateError::Misfit { .. }), "{seed}");
    }
}

#[test]
fn a_check_forgives_one_slip_and_catches_a_bump_at_any_frame_size() {
    for (degrees, expected) in [(0.0, Verdict::Good), (1.5, Verdict::Warning), (3.0, Verdict::Failed)] {
        let mut rig = Rig::new(4, 1);
        let mut known = rig.truth.clone();
        let pose = &mut rig.truth.cameras[0].camera_from_mount;
        *pose = Pose::rotation(Vector3::y() * f64::to_radians(degrees)) * *pose;
        let mut clicks = rig.clicks(&rig.poses(4, 9), 2.0);
        clicks[5].pixel[0] += 200.0;
        assert_eq!(verify(&known, 0, &clicks).verdict, expected);
        assert_eq!(verify(&known, 0, &clicks[..3]).verdict, Verdict::Unseen);
        known.cameras[0].intrinsics = LENS.in_mode(160, 120);
        clicks.iter_mut().for_each(|click| click.pixel = click.pixel.map(|x| (x + 0.5) / 4.0 - 0.5));
        assert_eq!(verify(&known, 0, &clicks).verdict, expected);
    }
}

#[test]
fn a_tour_with_no_room_is_refused() {
    let refusal = tour(&Rig::new(0, 1).model, &start(), 8, 0, |_, _| false);
    assert!(matches!(refusal, Err(CalibrateError::NoRoom { found: 0, wanted: 8 })));
}
