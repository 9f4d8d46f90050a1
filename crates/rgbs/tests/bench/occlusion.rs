//! Each condition, through the pipeline and against the simulator's truth.

use std::collections::BTreeMap;
use std::sync::Arc;

use nalgebra::Point3;
use rgbs::bench::Bench;
use rgbs::builtin;
use rgbs::config::{Rig, Task};
use rgbs::demo::{Episode, Expert, Truth, demonstration_manifest, under};
use rgbs_camera::Resizer;
use rgbs_core::{Image, ImageSettings, Manifest, Observation, Time};
use rgbs_pipeline::{Sensed, Timings};
use rgbs_sim::{Scene, Snapshot, TaskKind};
use rgbs_study::Condition;

/// The demonstrator from one of a trial's starts.
struct Watched {
    rig: Rig,
    manifest: Manifest,
    observations: Vec<Arc<Observation>>,
    truth: BTreeMap<Time, Snapshot>,
    first_contact: Option<Time>,
}

impl Watched {
    fn of(task: TaskKind, seed: u64, condition: Condition, done: impl Fn(&Self) -> bool) -> Self {
        let rig = builtin::rig().unwrap();
        Self::on(demonstration_manifest(&rig), rig, Scene::of(task, seed), condition, done)
    }

    fn on(manifest: Manifest, rig: Rig, scene: Scene, condition: Condition, done: impl Fn(&Self) -> bool) -> Self {
        let (scene, cube) = (under(condition, scene, &rig), Truth::default());
        let task = Task::load(builtin::read, &rig, scene.task.name()).unwrap();
        let (mut bench, mut operator) = Bench::new(&rig, &scene).unwrap();
        let expert = Expert::new(scene.task, &rig.model, manifest.period(), cube.clone());
        operator.load(rig.mind(&manifest, Box::new(expert)).unwrap());
        operator.occlude(rig.occluder(task.occlusions(condition, scene.seed).unwrap(), &manifest).unwrap());
        let (sensed, mut timings) = (operator.listen_without_frames(), Timings::default());
        let mut episode = Episode::new(&scene, task.rules, operator, None);
        let mut watched = Self { rig, manifest, observations: Vec::new(), truth: BTreeMap::new(), first_contact: None };
        while !done(&watched) {
            assert!(!episode.step(bench.now, &bench.world.score(), &mut timings).unwrap(), "the episode ended first");
            cube.set(bench.world.cube());
            bench.step();
            watched.truth.insert(bench.now, bench.world.snapshot());
            watched.first_contact = watched.first_contact.or(bench.world.score().touched.then_some(bench.now));
            watched.observations.extend(sensed.try_iter().filter_map(|sensed| match sensed {
                Sensed::Observation(observation) => Some(observation),
                _ => None,
            }));
        }
        watched
    }

    /// The object's corners, and the middle of each fingertip that does the task.
    fn outline(&self, time: Time) -> Vec<Point3<f64>> {
        let (Snapshot { task, poses, cube, .. }, model) = (&self.truth[&time], &self.rig.model);
        let bodies: Vec<_> = task.fingertips().iter().map(|link| model.link(link).unwrap().body).collect();
        let tips = model.solids.iter().filter(|solid| bodies.contains(&solid.frame.body));
        let tips = tips.map(|tip| poses.base_from(&tip.frame) * Point3::origin());
        task.corners().iter().map(|corner| cube * corner).chain(tips).collect()
    }

    fn pixel(&self, camera: usize, point: &Point3<f64>) -> [usize; 2] {
        let camera = &self.rig.cameras[camera].calibration;
        let image = *Resizer::new(&camera.intrinsics, &self.manifest.image).intrinsics();
        image.project(&(camera.camera_from_mount * point)).unwrap().map(|at| at.round() as usize)
    }

    fn after(count: usize) -> impl Fn(&Self) -> bool {
        move |watched| watched.observations.len() >= count
    }
}

/// The first and last column and row of the black pixels, which must fill that rectangle. No scene has any.
fn mask(image: &Image) -> Option<[[usize; 2]; 2]> {
    let pixels = image.rgb.chunks(3).enumerate().filter(|(_, pixel)| *pixel == [0; 3]);
    let black: Vec<_> = pixels.map(|(at, _)| [at % image.width, at / image.width]).collect();
    let (first, last) = (*black.first()?, *black.last()?);
    assert_eq!(black.len(), (last[0] + 1 - first[0]) * (last[1] + 1 - first[1]));
    Some([first, last])
}

fn size([first, last]: [[usize; 2]; 2]) -> [usize; 2] {
    [0, 1].map(|axis| last[axis] + 1 - first[axis])
}

/// Whether, from this start, the fixed mask came on mid-way and before any contact, over object and fingertips.
fn check_fixed_mask(task: TaskKind, seed: u64) -> Result<(), String> {
    let watched = Watched::of(task, seed, Condition::FixedMask, |watched| watched.first_contact.is_some());
    let masked = watched.observations.iter().find(|observation| mask(&observation.views[0].image).is_some());
    let onset =
        masked.filter(|onset| onset.index > 5).ok_or(format!("{task:?} {seed}: not between start and contact"))?;
    for (camera, view) in onset.views.iter().enumerate() {
        let [first, last] = mask(&view.image).ok_or(format!("{task:?} {seed}: not in both views"))?;
        let covered = |pixel: &[usize; 2]| (0..2).all(|axis| (first[axis]..=last[axis]).contains(&pixel[axis]));
        let mut pixels = watched.outline(view.time).into_iter().map(|point| watched.pixel(camera, &point));
        if let Some(seen) = pixels.find(|pixel| !covered(pixel)) {
            return Err(format!("{task:?} {seed}: {seen:?} is outside {first:?} to {last:?} in camera {camera}"));
        }
    }
    Ok(())
}

#[test]
fn the_fixed_mask_comes_on_before_contact_and_covers_the_object_and_fingertips_in_both_views() {
    let starts = std::env::var("RGBS_MASK_STARTS").map_or(3, |count| count.parse().unwrap());
    let trials = TaskKind::ALL.into_iter().flat_map(|task| (0..starts).map(move |seed| (task, seed)));
    let misses: Vec<_> = trials.filter_map(|(task, seed)| check_fixed_mask(task, seed).err()).collect();
    println!("{misses:#?}");
    // Nearest to a camera, the open hand and the cube are as high as the mask.
    assert!(misses.len() as u64 <= starts / 100);
}

#[test]
fn a_mask_is_240_by_120_on_640_by_480() {
    let mut rig = builtin::rig().unwrap();
    for camera in &mut rig.cameras {
        camera.calibration.intrinsics = camera.calibration.intrinsics.in_mode(640, 480);
    }
    let image = ImageSettings { width: 640, height: 480, crop: None };
    let is_masked =
        |watched: &Watched| watched.observations.last().is_some_and(|last| last.views[0].image.rgb.contains(&0));
    let manifest = Manifest { image, ..demonstration_manifest(&rig) };
    let watched = Watched::on(manifest, rig, Scene::of(TaskKind::RotateCross, 0), Condition::FixedMask, is_masked);
    for view in &watched.observations.last().unwrap().views {
        assert_eq!(mask(&view.image).map(size), Some([240, 120]));
    }
}

#[test]
fn each_condition_changes_only_what_it_should() {
    // The demonstrator sees no images, so it does the same under each.
    let watch = |condition| Watched::of(TaskKind::CubePush, 0, condition, Watched::after(60)).observations;
    let views =
        |condition, camera: usize| watch(condition).iter().map(|one| one.views[camera].clone()).collect::<Vec<_>>();
    let clear = views(Condition::Clear, 1);
    assert!(clear.iter().any(|view| view.blobs.iter().any(|blob| blob.amplitude > 0.2)));
    let masks_of = |condition| {
        let views = views(condition, 1);
        for (view, clear) in views.iter().zip(&clear) {
            let mut pixels = view.image.rgb.chunks(3).zip(clear.image.rgb.chunks(3));
            assert!(view.blobs == clear.blobs && pixels.all(|(pixel, clear)| pixel == clear || pixel == [0; 3]));
        }
        let masks: Vec<_> = views.iter().map(|view| mask(&view.image)).collect();
        assert!(masks.iter().flatten().all(|mask| matches!(size(*mask), [32..=33, 16..=17])));
        masks.chunk_by(|a, b| a == b).map(|same| (same[0].is_some(), same.len())).collect::<Vec<_>>()
    };
    assert!(matches!(masks_of(Condition::FixedMask)[..], [(false, _), (true, _)]));
    assert_eq!(masks_of(Condition::MovingMask), [(true, 20); 3]);

    let [both, masked, offset] = [Condition::MaskedOffset(300), Condition::FixedMask, Condition::Offset(300)]
        .map(|condition| views(condition, 1));
    for ((both, masked), offset) in both.iter().zip(&masked).zip(&offset) {
        assert!(both.image == masked.image && both.blobs == offset.blobs);
    }
    for (view, clear) in views(Condition::Offset(300), 1).iter().zip(&clear) {
        assert_eq!(view.image, clear.image);
        for (blob, clear) in view.blobs.iter().zip(&clear.blobs) {
            // 300 pixels of 480 are 40 of 64, and the image wraps round.
            let [right, down] =
                rgbs_study::offset_vector(40, 0).map(|by| if clear.sigma > 0.0 { by as f32 } else { 0.0 });
            let errors =
                [blob.u - clear.u - right, blob.v - clear.v - down].map(|error| (error + 32.0).rem_euclid(64.0) - 32.0);
            assert!(
                errors.iter().all(|error| error.abs() < 1e-3)
                    && [blob.u, blob.v].iter().all(|at| (-0.5..63.5).contains(at))
            );
            assert_eq!((blob.amplitude, blob.sigma), (clear.amplitude, clear.sigma));
        }
    }

    let blocked = views(Condition::Physical, 1);
    let red = |image: &Image| image.rgb.chunks(3).filter(|pixel| pixel[0] / 3 > pixel[1]).count();
    let seen: Vec<_> =
        blocked.iter().zip(&clear).map(|(view, clear)| red(&view.image) as f64 / red(&clear.image) as f64).collect();
    assert!(seen.iter().any(|share| *share < 0.1) && seen.iter().any(|share| *share > 0.5), "{seen:?}");
    assert!(blocked.iter().zip(&clear).all(|(view, clear)| view.blobs == clear.blobs));
}
