use candle_core::{DType, Device, Tensor};
use rgbs_core::{ImageSettings, JOINT_NAMES, Manifest};
use rgbs_policy::{Checkpoint, Options, Policy};
use serde_json::json;

use crate::{Folder, Tensors, assert_refused, fixture, options};

const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";
const BEFORE: &str = "policy_preprocessor.json";
const AFTER: &str = "policy_postprocessor.json";
const INPUT_STATISTICS: &str = "policy_preprocessor_step_3_normalizer_processor.safetensors";
const OUTPUT_STATISTICS: &str = "policy_postprocessor_step_0_unnormalizer_processor.safetensors";
const HEAD: &str = "diffusion.unet.final_conv.1.weight";

/// Sets the value at `index` of a tensor, counting along its rows.
fn poke(tensors: &mut Tensors, name: &str, index: usize, value: f32) {
    let mut values = tensors[name].flatten_all().unwrap().to_dtype(DType::F32).unwrap().to_vec1().unwrap();
    values[index] = value;
    let tensor = Tensor::from_vec(values, tensors[name].shape(), &Device::Cpu).unwrap();
    tensors.insert(name.into(), tensor);
}

fn manifest() -> Manifest {
    Manifest {
        format: Manifest::FORMAT,
        rate_hz: 20,
        joints: JOINT_NAMES.map(String::from).into(),
        units: "rad".into(),
        cameras: vec!["wrist".into(), "front".into()],
        image: ImageSettings { width: 36, height: 24, crop: None },
        saliency: Default::default(),
        limits: None,
    }
}

#[test]
fn missing_extra_and_misshapen_tensors_are_named_before_loading() {
    let with = |change: &dyn Fn(&mut Tensors)| Folder::new().tensors(WEIGHTS, change).open();
    for name in [HEAD, "diffusion.rgb_encoder.backbone.1.running_var", "diffusion.rgb_encoder.pool.pos_grid"] {
        assert_refused(with(&|tensors| drop(tensors.remove(name))), &["lacks", name]);
    }
    assert_refused(with(&|t| drop(t.insert("diffusion.spare".into(), t[HEAD].clone()))), &["diffusion.spare"]);
    let turned = with(&|t| drop(t.insert(HEAD.into(), t[HEAD].transpose(0, 1).unwrap())));
    assert_refused(turned, &[HEAD, "[16, 22, 1]", "expected [22, 16, 1]"]);
    assert_refused(with(&|t| drop(t.insert(HEAD.into(), t[HEAD].to_dtype(DType::I64).unwrap()))), &[HEAD, "I64"]);
}

#[test]
fn impossible_values_are_named() {
    let variance = "diffusion.rgb_encoder.backbone.4.1.bn2.running_var";
    for (file, name, value, word) in [
        (WEIGHTS, HEAD, f32::NAN, "NaN at index 5"),
        (WEIGHTS, "diffusion.unet.mid_modules.1.cond_encoder.1.bias", f32::INFINITY, "inf"),
        (WEIGHTS, variance, -1.0, "negative"),
        (INPUT_STATISTICS, "observation.state.max", f32::INFINITY, "inf"),
        (OUTPUT_STATISTICS, "action.min", f32::NAN, "NaN"),
    ] {
        assert_refused(
            Folder::new().tensors(file, |tensors| poke(tensors, name, 5, value)).load(),
            &[file, name, word],
        );
    }
}

#[test]
fn missing_and_misshapen_statistics_are_named() {
    for (file, name) in [
        (INPUT_STATISTICS, "observation.state.min"),
        (INPUT_STATISTICS, "observation.images.front.std"),
        (OUTPUT_STATISTICS, "action.max"),
    ] {
        assert_refused(Folder::new().tensors(file, |t| drop(t.remove(name))).open(), &["no statistics", name]);
        let shorter = |t: &mut Tensors| drop(t.insert(name.into(), t[name].narrow(0, 0, 2).unwrap()));
        assert_refused(Folder::new().tensors(file, shorter).open(), &[name, "shape [2"]);
    }
    let never_saved = Folder::new().json(AFTER, |after| after["steps"][0]["state_file"] = json!(null));
    assert_refused(never_saved.open(), &["no statistics", "action.min"]);
}

#[test]
fn processors_that_change_the_meaning_are_refused() {
    for (file, step) in [
        (BEFORE, json!({ "registry_name": "relative_actions_processor", "config": {} })),
        (AFTER, json!({ "class": "lab.steps.Smooth" })),
    ] {
        let name = step.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        let folder = Folder::new().json(file, |pipeline| pipeline["steps"].as_array_mut().unwrap().push(step.clone()));
        assert_refused(folder.open(), &[file, name]);
    }
    for (pointer, value, word) in [
        ("/steps", json!([]), "`normalizer_processor` exactly once"),
        ("/steps/3/config/norm_map/STATE", json!("ROBUST"), "ROBUST"),
        ("/steps/3/config/features", json!({}), "observation.state"),
        ("/steps/3/state_file", json!("../other.safetensors"), "policy folder itself"),
    ] {
        assert_refused(
            Folder::new().json(BEFORE, |before| *before.pointer_mut(pointer).unwrap() = value).open(),
            &[word],
        );
    }
}

#[test]
fn bad_settings_are_named_and_huge_ones_allocate_nothing() {
    let camera = "/input_features/observation.images.front/shape";
    for (pointer, value, word) in [
        ("/type", json!("pi0"), "\"pi0\""),
        ("/vision_backbone", json!("resnet50"), "resnet50"),
        ("/fusion", json!("sum"), "`sum`"),
        ("/fusion", json!("vision_only"), "expected [64, 3, 7, 7]"),
        ("/backbone_stages", json!(0), "backbone_stages"),
        ("/backbone_stages", json!(2), "backbone.5.0.conv1.weight"),
        ("/use_group_norm", json!(true), "backbone.1.num_batches_tracked"),
        ("/use_separate_rgb_encoder_per_camera", json!(true), "rgb_encoder.0."),
        ("/down_dims", json!([65_536, 65_536]), "expected [65536, 22, 3]"),
        ("/down_dims", json!([u64::MAX]), "down_dims"),
        ("/down_dims", json!([]), "down_dims"),
        ("/down_dims", json!(vec![16; 100]), "2^100"),
        ("/horizon", json!(1_u64 << 40), "horizon"),
        ("/horizon", json!(6), "horizon"),
        ("/horizon", json!(-8), "-8"),
        ("/n_obs_steps", json!(0), "n_obs_steps"),
        ("/n_obs_steps", json!(3), "cond_encoder"),
        ("/n_action_steps", json!(8), "1 to 7"),
        ("/n_groups", json!(0), "n_groups"),
        ("/n_groups", json!(5), "n_groups"),
        ("/kernel_size", json!(4), "odd"),
        ("/diffusion_step_embed_dim", json!(2), "diffusion_step_embed_dim"),
        ("/num_train_timesteps", json!(1_u64 << 40), "num_train_timesteps"),
        ("/num_inference_steps", json!(101), "num_inference_steps"),
        ("/beta_schedule", json!("sigmoid"), "sigmoid"),
        ("/prediction_type", json!("v_prediction"), "v_prediction"),
        ("/clip_sample_range", json!(-1), "clip_sample_range"),
        ("/crop_shape", json!([25, 36]), "crop_shape"),
        ("/crop_shape", json!([16, 16]), "pos_grid"),
        ("/resize_shape", json!([100_000, 100_000]), "resize_shape"),
        (camera, json!([1, 24, 36]), "RGB"),
        (camera, json!([3, 48, 64]), "observation.images.wrist"),
        ("/output_features", json!({}), "`action`"),
    ] {
        assert_refused(
            Folder::new().json(CONFIG, |config| *config.pointer_mut(pointer).unwrap() = value).open(),
            &[word],
        );
    }
    let without = Folder::new().json(CONFIG, |config| drop(config.as_object_mut().unwrap().remove("horizon")));
    assert_refused(without.open(), &[CONFIG, "horizon"]);
}

#[test]
fn missing_and_cut_files_are_named() {
    for file in [CONFIG, WEIGHTS, BEFORE, AFTER, INPUT_STATISTICS, OUTPUT_STATISTICS] {
        let folder = Folder::new();
        std::fs::remove_file(folder.0.path().join(file)).unwrap();
        assert_refused(folder.open(), &[file, "missing"]);
        let length = fixture().join(file).metadata().unwrap().len() as usize;
        for kept in [0, 5, 100, length - 3] {
            assert_refused(Folder::new().bytes(file, |bytes| bytes.truncate(kept)).open(), &[file, "not valid"]);
        }
    }
    let pointer = |bytes: &mut Vec<u8>| *bytes = b"version https://git-lfs.github.com/spec/v1\n".into();
    assert_refused(Folder::new().bytes(WEIGHTS, pointer).open(), &[WEIGHTS, "download it again"]);
}

#[test]
fn files_past_a_limit_are_refused() {
    let padded = |file, length| Folder::new().bytes(file, |bytes| bytes.resize(length, b' '));
    assert_refused(padded(CONFIG, (4 << 20) + 1).open(), &[CONFIG, "longer than 4194304"]);
    assert_refused(padded(Manifest::FILE, (64 << 10) + 1).open(), &[Manifest::FILE, "at most 65536"]);
    let header =
        padded(WEIGHTS, 6 << 20).bytes(WEIGHTS, |bytes| bytes[..8].copy_from_slice(&(5_u64 << 20).to_le_bytes()));
    assert_refused(header.open(), &[WEIGHTS, "at most 4194304"]);
    let deep = format!(r#"{{"steps": [{{"config": {}"#, "[".repeat(100_000));
    assert_refused(Folder::new().bytes(BEFORE, |bytes| *bytes = deep.into()).open(), &[BEFORE, "recursion limit"]);

    let cameras: Vec<_> = (0..15).map(|camera| format!("observation.images.{camera}")).collect();
    let crowded = Folder::new().json(CONFIG, |config| {
        for key in &cameras {
            config["input_features"][key] = config["input_features"]["observation.images.front"].clone();
        }
    });
    assert_refused(crowded.open(), &["17 cameras", "at most 16"]);
    let crowded = Manifest { cameras: [cameras, manifest().cameras].concat(), ..manifest() };
    assert!(crowded.check().unwrap_err().to_string().contains("17 names"));
}

#[test]
fn a_device_in_a_files_place_is_refused() {
    for file in [CONFIG, WEIGHTS, INPUT_STATISTICS] {
        let folder = Folder::new();
        let path = folder.0.path().join(file);
        std::fs::remove_file(&path).unwrap();
        std::os::unix::fs::symlink("/dev/zero", path).unwrap();
        assert_refused(folder.open(), &[file, "regular file"]);
    }
}

#[test]
fn bad_options_are_refused() {
    let checkpoint = Checkpoint::open(&fixture()).unwrap();
    assert_refused(Policy::new(&checkpoint, Options { steps: Some(101), ..options() }), &["steps", "101", "1 to 100"]);
    assert_refused(Policy::new(&checkpoint, Options { threads: 0, ..options() }), &["threads"]);
}

#[test]
fn the_manifest_is_read_and_must_fit_the_network() {
    assert_eq!(Folder::new().open().unwrap().manifest(), None);
    assert_refused(Folder::new().bytes(Manifest::FILE, |bytes| *bytes = b"{}".into()).open(), &[Manifest::FILE]);
    let checkpoint = Folder::new().bytes(Manifest::FILE, |bytes| *bytes = manifest().to_json().into()).open().unwrap();
    assert_eq!(checkpoint.manifest(), Some(&manifest()));
    checkpoint.check_manifest(&manifest()).unwrap();

    let with = |change: fn(&mut Manifest)| {
        let mut manifest = manifest();
        change(&mut manifest);
        checkpoint.check_manifest(&manifest)
    };
    assert_refused(with(|manifest| manifest.cameras.reverse()), &["cameras", "in that order"]);
    assert_refused(with(|manifest| manifest.cameras[0] = "top".into()), &["top", "wrist"]);
    assert_refused(with(|manifest| manifest.joints.truncate(6)), &["6 names", "22"]);
    assert_refused(with(|manifest| manifest.image.width = 224), &["224x24", "36x24"]);
}

#[test]
fn a_joint_that_never_moved_is_named() {
    let with_range = |range: f32| {
        let folder = Folder::new().tensors(INPUT_STATISTICS, |tensors| {
            poke(tensors, "observation.state.min", 3, 0.5);
            poke(tensors, "observation.state.max", 3, 0.5 + range);
        });
        folder.open().unwrap().check_manifest(&manifest())
    };
    assert_refused(with_range(0.0), &["joint4", "hardly moved"]);
    assert_refused(with_range(0.001), &["joint4"]);
    with_range(0.01).unwrap();
}
