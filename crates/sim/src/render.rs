//! The cameras: a z-buffer rasteriser with flat shading.

use nalgebra::{Point3, Vector3};
use rgbs_camera::{Calibration, Intrinsics};
use rgbs_core::Image;
use rgbs_kinematics::{BASE, FLANGE, Model, Pose, Shape};

use crate::mesh::{self, Triangle};
use crate::task::TARGET_RADIUS;
use crate::{CUBE_SIDE, Snapshot, TARGET};

type Colour = [u8; 3];

const WALL: Colour = [58, 66, 80];
const TABLE: Colour = [196, 176, 146];
const MARK: Colour = [40, 170, 90];
const CUBE: Colour = [225, 50, 40];
const ARM: Colour = [236, 238, 240];
const HAND: Colour = [62, 62, 68];
const FINGERTIP: Colour = [90, 160, 235];
/// Towards the light, in the base's frame.
const LIGHT: Vector3<f64> = Vector3::new(0.48, -0.36, 0.8);
/// Triangles that come nearer than this are left out, which is why the table is made of tiles.
const NEAR_M: f64 = 0.01;
const TILE_M: f64 = 0.2;

struct Part {
    /// `None` for the cube.
    body: Option<usize>,
    colour: Colour,
    triangles: Vec<Triangle>,
}

pub struct Renderer {
    parts: Vec<Part>,
    /// One over depth, which is linear across a triangle's pixels.
    nearness: Vec<f32>,
}

impl Renderer {
    pub fn new(model: &Model) -> Self {
        let tile = |x: i32, y: i32| {
            let centre = Point3::new(f64::from(x), f64::from(y), 0.0) * TILE_M;
            mesh::rectangle(centre, Vector3::x() * TILE_M / 2.0, Vector3::y() * TILE_M / 2.0)
        };
        let table = (-1..=4).flat_map(|x| (-3..=3).flat_map(move |y| tile(x, y))).collect();
        let cube = mesh::of(&Shape::Box { half: Vector3::repeat(CUBE_SIDE / 2.0) });
        let mut parts = vec![
            Part { body: Some(BASE), colour: TABLE, triangles: table },
            Part { body: Some(BASE), colour: MARK, triangles: mesh::disc(&TARGET, TARGET_RADIUS * 1.5, 0.0002) },
            Part { body: None, colour: CUBE, triangles: cube },
        ];
        parts.extend(model.solids.iter().map(|solid| {
            let colour = match solid.shape {
                Shape::Capsule { .. } => FINGERTIP,
                Shape::Box { .. } if solid.frame.body >= FLANGE => HAND,
                Shape::Box { .. } => ARM,
            };
            let placed = |triangle: Triangle| triangle.map(|point| solid.frame.body_from_frame * point);
            Part {
                body: Some(solid.frame.body),
                colour,
                triangles: mesh::of(&solid.shape).into_iter().map(placed).collect(),
            }
        }));
        Self { parts, nearness: Vec::new() }
    }

    /// Draws what `camera` sees into `image`, at the size of the camera's intrinsics.
    pub fn draw(&mut self, snapshot: &Snapshot, camera: &Calibration, image: &mut Image) {
        let Intrinsics { width, height, .. } = camera.intrinsics;
        (image.width, image.height) = (width, height);
        image.rgb.resize(width * height * 3, 0);
        let pixels = image.rgb.as_chunks_mut().0;
        pixels.fill(WALL);
        self.nearness.clear();
        self.nearness.resize(width * height, 0.0);

        let Snapshot { poses, cube } = snapshot;
        let camera_from_base = camera.camera_from_base(&poses.0[FLANGE]);
        let light = camera_from_base * LIGHT;
        for part in &self.parts {
            let camera_from_part: Pose = camera_from_base * part.body.map_or(*cube, |body| poses.0[body]);
            for triangle in &part.triangles {
                let [a, b, c] = triangle.map(|point| camera_from_part * point);
                let normal = (b - a).cross(&(c - a));
                if normal.dot(&a.coords) >= 0.0 || a.z.min(b.z).min(c.z) < NEAR_M {
                    continue;
                }
                let shade = 0.65 + 0.35 * normal.normalize().dot(&light);
                let colour = part.colour.map(|channel| (f64::from(channel) * shade) as u8);
                let corners = [a, b, c].map(|point| {
                    let [u, v] = camera.intrinsics.project(&point).expect("it is in front of the camera");
                    Vector3::new(u, v, 1.0 / point.z)
                });
                fill(corners, colour, width, pixels, &mut self.nearness);
            }
        }
    }
}

/// Colours the pixels whose centres lie in a triangle of (u, v, nearness), where nothing nearer has been drawn.
fn fill(mut corners: [Vector3<f64>; 3], colour: Colour, width: usize, pixels: &mut [Colour], nearness: &mut [f32]) {
    corners.sort_by(|a, b| a.y.total_cmp(&b.y));
    let [top, middle, bottom] = corners;
    let centres = |from: f64, to: f64, size: usize| (from.ceil() as usize).min(size)..(to.ceil() as usize).min(size);
    for row in centres(top.y, bottom.y, pixels.len() / width) {
        let crossing = |from: Vector3<f64>, to: Vector3<f64>| from.lerp(&to, (row as f64 - from.y) / (to.y - from.y));
        let short = if (row as f64) < middle.y { crossing(top, middle) } else { crossing(middle, bottom) };
        let long = crossing(top, bottom);
        let (left, right) = if short.x < long.x { (short, long) } else { (long, short) };
        let columns = centres(left.x, right.x, width);
        let slope = (right.z - left.z) / (right.x - left.x);
        let first = (left.z + slope * (columns.start as f64 - left.x)) as f32;
        let span = row * width + columns.start..row * width + columns.end;
        for (i, (pixel, nearest)) in (0u16..).zip(pixels[span.clone()].iter_mut().zip(&mut nearness[span])) {
            let near = first + slope as f32 * f32::from(i);
            if near > *nearest {
                (*pixel, *nearest) = (colour, near);
            }
        }
    }
}
