use candle_core::{Device, Tensor};
use rgbs_core::Blob;
use rgbs_policy::{Backend, Checkpoint, Difference, Frame, Options, Policy, Precision, Readings, Sampler, Sampling};
use rgbs_saliency::Canvas;

use crate::{Folder, Tensors, assert_refused, fixture, options};

fn floats(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

/// Inputs, and the `action` that LeRobot gave for them.
fn case() -> Tensors {
    candle_core::safetensors::load(fixture().join("case.safetensors"), &Device::Cpu).unwrap()
}

fn state(state: &[f32]) -> Readings<'_> {
    Readings { state, ..Readings::default() }
}

fn policy(options: Options) -> Policy {
    Policy::new(&Checkpoint::open(&fixture()).unwrap(), options).unwrap()
}

/// Shows it these steps of the case.
fn observed(mut policy: Policy, steps: &[usize]) -> Policy {
    let (case, shape) = (case(), policy.shape().clone());
    for &step in steps {
        let at = |key: String| case[&key].get(step).unwrap().flatten_all().unwrap();
        let view = |camera: &String| {
            let blobs = floats(&at(format!("observation.blobs.{camera}")));
            let blobs: Vec<_> =
                blobs.as_chunks().0.iter().map(|&[u, v, amplitude, sigma]| Blob { u, v, amplitude, sigma }).collect();
            let map = Canvas::new(shape.image_width, shape.image_height).draw(&blobs).to_vec();
            (at(format!("observation.images.{camera}")).to_vec1::<u8>().unwrap(), map)
        };
        let views: Vec<_> = shape.cameras.iter().map(view).collect();
        let frames: Vec<_> = views.iter().map(|(rgb, map)| Frame { rgb, saliency: Some(map) }).collect();
        policy.observe(state(&floats(&at("observation.state".into()))), &frames).unwrap();
    }
    policy
}

fn plan(policy: Policy) -> Vec<f32> {
    observed(policy, &[0, 1]).plan(7).unwrap()
}

#[test]
fn actions_equal_lerobots() {
    let (case, mut policy) = (case(), observed(policy(options()), &[0, 1]));
    assert_eq!(policy.shape().cameras, ["wrist", "front"]);
    let plan = policy.plan_from_noise(&floats(&case["noise"]), &floats(&case["step_noise"])).unwrap();
    assert_eq!(plan.len(), (8 - 1) * 22);
    for (ours, theirs) in plan.iter().zip(floats(&case["action"])) {
        assert!((ours - theirs).abs() < 1e-4, "{ours} against {theirs}");
    }
}

#[test]
fn a_plan_depends_on_the_seed_and_not_on_the_threads() {
    for (sampler, precision) in [Sampler::Ddpm, Sampler::Ddim, Sampler::Dpm].into_iter().zip(Precision::ALL) {
        let options =
            move |threads| Options { sampler: Some(sampler), steps: Some(5), precision, threads, ..options() };
        let mut alone = observed(policy(options(1)), &[0, 1]);
        let first = alone.plan(7).unwrap();
        assert_ne!(alone.plan(8).unwrap(), first);
        assert_eq!(alone.plan(7).unwrap(), first);
        assert_eq!(std::thread::spawn(move || plan(policy(options(5)))).join().unwrap(), first);
    }
}

#[test]
fn other_precisions_and_devices_stay_near_f32() {
    let exact = Options { sampler: Some(Sampler::Ddim), steps: Some(2), ..options() };
    let expected = plan(policy(exact));
    for (device, precision, allowed) in [
        (Backend::Plain, Precision::F32, 1e-5),
        (Backend::Plain, Precision::Bf16, 0.05),
        (Backend::Cpu, Precision::Bf16, 0.02),
        (Backend::Cpu, Precision::Int8, 0.05),
    ] {
        let mut difference = Difference::default();
        let mut policy = policy(Options { device, precision, ..exact });
        // The comparison with the CPU leaves nothing in the history.
        assert_refused(policy.plan(0), &["observations since the reset"]);
        plan(policy).into_iter().zip(&expected).for_each(|(found, &expected)| difference.add(found, expected));
        assert!(difference.rms < allowed, "{device}, {precision}: {difference:?}");
    }
}

#[test]
fn changing_the_sampling_gives_what_loading_with_it_does() {
    let mut changed = observed(policy(options()), &[0, 1]);
    let sampling = Sampling { sampler: Sampler::Dpm, steps: 3, deep_every: 2.try_into().unwrap() };
    changed.sample_with(sampling).unwrap();
    assert_refused(changed.sample_with(Sampling { steps: 101, ..sampling }), &["steps", "101"]);
    assert_eq!(changed.sampling(), Some(sampling));
    assert_eq!(changed.plan(7).unwrap(), plan(policy(changed.options())));
}

#[test]
fn only_fewer_or_cheaper_steps_the_solver_or_a_coarser_precision_count_as_lossy() {
    let checkpoint = Checkpoint::open(&fixture()).unwrap();
    let with = |sampler, steps| Options { sampler: Some(sampler), steps: Some(steps), ..options() };
    for exact in [with(Sampler::Ddim, 10), with(Sampler::Ddim, 25), with(Sampler::Ddpm, 4)] {
        assert!(!exact.is_lossy(&checkpoint));
        let rounded = Options { precision: Precision::Bf16, ..exact };
        assert!(rounded.is_lossy(&checkpoint) && rounded.exact(&checkpoint) == exact);
    }
    let shallow = Options { deep_every: 2.try_into().unwrap(), ..with(Sampler::Ddim, 10) };
    for lossy in [with(Sampler::Ddim, 9), with(Sampler::Dpm, 10), shallow] {
        assert!(lossy.is_lossy(&checkpoint) && lossy.exact(&checkpoint) == with(Sampler::Ddim, 10));
    }
}

#[test]
fn the_first_observation_fills_the_history_and_old_ones_drop_out() {
    let after = |steps: &[usize]| observed(policy(options()), steps).plan(0).unwrap();
    assert_eq!(after(&[1]), after(&[1, 1]));
    assert_eq!(after(&[1, 1, 0, 1]), after(&[0, 1]));
    assert_ne!(after(&[1, 0]), after(&[0, 1]));

    let mut policy = observed(policy(options()), &[0]);
    policy.reset();
    assert_refused(policy.plan(0), &["observations since the reset"]);
    assert_eq!(observed(policy, &[1]).plan(0).unwrap(), after(&[1]));
}

#[test]
fn a_bad_observation_is_refused_and_leaves_the_history_alone() {
    let mut policy = observed(policy(options()), &[0, 1]);
    let before = policy.plan(0).unwrap();
    let (rgb, map, bad_map) = ([0; 24 * 36 * 3], [0.0; 24 * 36], [f32::NAN; 24 * 36]);
    let good = Frame { rgb: &rgb, saliency: Some(&map) };
    assert_refused(policy.observe(state(&[0.0; 21]), &[good; 2]), &["state", "21", "22"]);
    assert_refused(policy.observe(state(&[f32::INFINITY; 22]), &[good; 2]), &["state", "inf"]);
    assert_refused(policy.observe(state(&[0.0; 22]), &[good]), &["frames", "wrist"]);
    for (frame, word) in [
        (Frame { rgb: &rgb[3..], ..good }, "36x24"),
        (Frame { saliency: None, ..good }, "saliency"),
        (Frame { saliency: Some(&bad_map), ..good }, "NaN"),
    ] {
        assert_refused(policy.observe(state(&[0.0; 22]), &[good, frame]), &["front", word]);
    }
    assert_eq!(policy.plan(0).unwrap(), before);
}

#[test]
fn an_overflow_is_an_error_and_not_a_clipped_action() {
    let folder = Folder::new().tensors("model.safetensors", |tensors| {
        let head = tensors.get_mut("diffusion.unet.final_conv.1.weight").unwrap();
        *head = (head.ones_like().unwrap() * 3e38).unwrap();
    });
    assert_refused(observed(folder.load().unwrap(), &[0]).plan(0), &["not finite"]);
}

#[test]
fn the_same_checkpoint_saved_otherwise_plans_the_same() {
    let expected = plan(policy(options()));
    let from_windows = |bytes: &mut Vec<u8>| {
        *bytes = format!("\u{feff}{}", String::from_utf8_lossy(bytes).replace('\n', "\r\n")).into()
    };
    let edited = Folder::new().bytes("config.json", from_windows).bytes("policy_preprocessor.json", from_windows);
    assert_eq!(plan(edited.load().unwrap()), expected);

    let compiled = Folder::new().tensors("model.safetensors", |tensors| {
        *tensors = tensors.drain().map(|(name, tensor)| (name.replace(".unet.", ".unet._orig_mod."), tensor)).collect();
    });
    assert_eq!(plan(compiled.load().unwrap()), expected);

    let files = fixture().read_dir().unwrap().map(Result::unwrap);
    let files: Vec<(&str, &[u8])> = files
        .map(|file| (&*file.file_name().into_string().unwrap().leak(), &*std::fs::read(file.path()).unwrap().leak()))
        .collect();
    assert_eq!(plan(Policy::new(&Checkpoint::from_files(&files).unwrap(), options()).unwrap()), expected);
}
