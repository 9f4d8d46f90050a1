//! Whether touch is drawn where it happens. The rays here use none of the code that projects or renders.

use nalgebra::{Matrix4, Point3};
use rapier3d::parry::query::{Ray, RayCast};
use rapier3d::parry::shape::Capsule;
use rapier3d::prelude::Vector;
use rgbs::builtin;
use rgbs_core::{Image, ImageSettings, Plant, SaliencySettings};
use rgbs_kinematics::Shape;
use rgbs_sim::{Renderer, Scene};

use crate::station::{Station, ms};

const SIZE: usize = 224;

/// From the camera's centre through a pixel of the 224x224 image, in the base's frame.
fn ray(camera: &toml::Value, u: f64, v: f64) -> [Point3<f64>; 2] {
    let number = |key: &str| camera["intrinsics"][key].as_float().unwrap();
    let camera_from_base = Matrix4::from_fn(|row, column| camera["camera_from_mount"][row][column].as_float().unwrap());
    // The image is the middle 480x480 of a 640x480 frame.
    let [u, v] = [u, v].map(|pixel| (pixel + 0.5) * 480.0 / SIZE as f64 - 0.5);
    let through = Point3::new((u + 80.0 - number("cx")) / number("fx"), (v - number("cy")) / number("fy"), 1.0);
    [Point3::origin(), through].map(|point| camera_from_base.try_inverse().unwrap().transform_point(&point))
}

#[test]
fn a_pressed_fingertips_blob_lands_on_that_fingertip_in_both_views() {
    let (rig, file): (_, toml::Table) =
        (builtin::rig().unwrap(), builtin::read("calibration/cameras.toml".as_ref()).unwrap().parse().unwrap());
    let (image, mut seen_blue) = (ImageSettings { width: SIZE, height: SIZE, crop: Some(1.0) }, 0);
    for seed in 0..3 {
        let mut station = Station::with(crate::station::small_rig(), &Scene::new(seed)).enabled().lift();
        station.run(ms(seed * 200));
        let world = &station.bench.world;
        let (snapshot, forces) = (world.snapshot(), world.forces());
        for camera in 0..2 {
            let mut projector = rig.projector(camera, &image, SaliencySettings::default());
            let mut frame = Image::default();
            Renderer::new(&rig.model).draw(&snapshot, &rig.cameras[camera].calibration, &mut frame);
            let (picture, blobs) =
                (projector.image(&frame).unwrap(), projector.blobs(&world.joints().position, &forces));
            for (nodes, link) in [(0..8, "fingertip"), (8..16, "fingertip_2"), (24..32, "thumb_fingertip")] {
                let blob = blobs[nodes].iter().max_by(|a, b| a.amplitude.total_cmp(&b.amplitude)).unwrap();
                assert!(blob.amplitude > 0.3, "{link} is not pressed");
                let body = rig.model.link(link).unwrap().body;
                let solid = rig.model.solids.iter().find(|solid| solid.frame.body == body).unwrap();
                let Shape::Capsule { radius, half_length } = solid.shape else { panic!("a fingertip is a capsule") };
                let hits = |u: f32, v: f32| {
                    let in_tip =
                        |point: Point3<f64>| snapshot.poses.base_from(&solid.frame).inverse_transform_point(&point);
                    let [from, to] = ray(&file["camera"][camera], u.into(), v.into())
                        .map(|point| Vector::from_array(in_tip(point).cast().into()));
                    // A node lies on the skin, so a ray may only graze it: allow 0.3 mm, a seventh of a pixel.
                    Capsule::new_z(half_length as f32, radius as f32 + 0.0003)
                        .intersects_local_ray(&Ray::new(from, to - from), 2.0)
                };
                assert!(hits(blob.u, blob.v), "seed {seed}, camera {camera}: {link} at {blob:?}");
                assert!(!hits(blob.u + 20.0, blob.v) && !hits(blob.u - 20.0, blob.v), "any ray would do");
                // Where nothing hides the tip, the picture shows it next to the blob.
                let near = (-2..=2).flat_map(|dx| {
                    (-2..=2).map(move |dy| (blob.v as i32 + dy) as usize * SIZE + (blob.u as i32 + dx) as usize)
                });
                seen_blue += usize::from(
                    near.map(|at| &picture.rgb[3 * at..]).any(|pixel| i32::from(pixel[2]) > i32::from(pixel[0]) + 50),
                );
            }
        }
    }
    assert!(seen_blue >= 9, "only {seen_blue} of 18 blobs are beside a fingertip in the picture");
}

#[test]
fn one_force_gives_the_same_blob_whatever_the_other_nodes_read() {
    let projector = builtin::rig().unwrap().projector(0, &ImageSettings::default(), SaliencySettings::default());
    let with_others = |other: f32| {
        projector.blobs(&rgbs_sim::START, &std::array::from_fn(|node| if node == 4 { 1.0 } else { other }))[4]
    };
    assert!(with_others(0.0).amplitude > 0.5);
    assert_eq!(with_others(0.0), with_others(30.0));
}
