mod import;
mod projection;
mod refusals;
mod update;

use nalgebra::{Isometry3, Point3, Vector3};
use proptest::test_runner::{Config, RngSeed};
use rgbs_camera::import::{Imported, Options};

const ROS: &str = include_str!("../data/camera_info.yaml");
const OPENCV: &str = include_str!("../data/opencv.yml");
const OPENCV_XML: &str = include_str!("../data/opencv.xml");
const KALIBR: &str = include_str!("../data/camchain.yaml");
const WRIST: &str = include_str!("../data/easy_handeye.yaml");
const FIXED: &str = include_str!("../data/easy_handeye2.calib");
/// A D435 at 1920x1080.
const K: &str = "1380 0 965\n0 1377 544\n0 0 1\n";

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(435), failure_persistence: None, ..Config::default() }
}

fn read(name: &str, text: &str, options: Options) -> Result<Imported, String> {
    rgbs_camera::import::import(name, text.as_bytes(), &options).map_err(|error| error.to_string())
}

fn plain(name: &str, text: &str) -> Imported {
    read(name, text, Options::default()).unwrap()
}

/// `camera_from_base` for an upright camera.
fn looking(from: [f64; 3], at: [f64; 3]) -> Isometry3<f64> {
    Isometry3::face_towards(&Point3::from(from), &Point3::from(at), &-Vector3::z()).inverse()
}

fn fixed_camera() -> Isometry3<f64> {
    looking([0.9, -0.5, 0.5], [0.4, 0.0, 0.1])
}

/// As `numpy.savetxt` writes it.
fn savetxt(transform: &Isometry3<f64>) -> String {
    let line = |row: [f64; 4]| row.map(|x| format!("{x:.18e}")).join(" ") + "\n";
    <[[f64; 4]; 4]>::from(transform.to_matrix().transpose()).map(line).concat()
}

/// As `numpy.save` writes a 4x4 of float64.
fn npy(transform: &Isometry3<f64>) -> Vec<u8> {
    let header = format!("{:117}\n", "{'descr': '<f8', 'fortran_order': True, 'shape': (4, 4), }");
    let numbers: Vec<u8> = transform.to_matrix().iter().flat_map(|x| x.to_le_bytes()).collect();
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &numbers].concat()
}
