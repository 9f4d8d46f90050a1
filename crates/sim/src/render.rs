//! The cameras: a z-buffer rasteriser with flat shading.

use nalgebra::{Point3, Vector3};
use rgbs_camera::{Calibration, Intrinsics};
use rgbs_core::Image;
use rgbs_kinematics::{BASE, FLANGE, Model, Pose, Shape};

use crate::intruder::FOREARM;
use crate::mesh::{self, Triangle};
use crate::props::{self, Block, Colour, GREEN, TARGET_RADIUS};
use crate::{Snapshot, TARGET, TaskKind};

const WALL: Colour = [58, 66, 80];
const TABLE: Colour = [196, 176, 146];
const SKIN: Colour = [205, 150, 120];
const ARM: Colour = [236, 238, 240];
const HAND: Colour = [62, 62, 68];
const FINGERTIP: Colour = [90, 160, 235];
/// Towards the light, in the base's frame.
const LIGHT: Vector3<f64> = Vector3::new(0.48, -0.36, 0.8);
/// Triangles that come nearer than this are left out, which is why the table is made of tiles.
const NEAR_M: f64 = 0.01;
const TILE_M: f64 = 0.2;
/// One for each camera that shares a renderer.
const BACKDROPS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Anchor {
    Body(usize),
    Object,
    /// At the object, without turning with it.
    Axle,
}

struct Part {
    anchor: Anchor,
    colour: Colour,
    triangles: Vec<Triangle>,
}

struct Layer {
    pixels: Vec<Colour>,
    /// One over depth, which is linear across a triangle's pixels.
    nearness: Vec<f32>,
}

/// What never moves, as one camera last saw it.
struct Backdrop {
    view: (TaskKind, Intrinsics, Pose),
    layer: Layer,
}

pub struct Renderer {
    table: Part,
    /// By task.
    props: [Vec<Part>; TaskKind::ALL.len()],
    robot: Vec<Part>,
    forearm: Part,
    backdrops: Vec<Backdrop>,
    nearness: Vec<f32>,
}

impl Part {
    fn new(anchor: Anchor, colour: Colour, shape: &Shape, pose: &Pose) -> Self {
        let placed = |triangle: Triangle| triangle.map(|point| pose * point);
        Self { anchor, colour, triangles: mesh::of(shape).into_iter().map(placed).collect() }
    }

    fn of(anchor: Anchor, Block { pose, half, colour }: Block) -> Self {
        Self::new(anchor, colour, &Shape::Box { half }, &pose)
    }
}

fn props_of(task: TaskKind) -> Vec<Part> {
    let fixed = Anchor::Body(BASE);
    let goal = match task {
        TaskKind::PickAndPlace => {
            Part { anchor: fixed, colour: GREEN, triangles: mesh::disc(&TARGET, TARGET_RADIUS * 1.5, 0.0002) }
        }
        TaskKind::CubePush => Part::of(fixed, props::slot_floor()),
        TaskKind::RotateCross => Part::of(Anchor::Axle, props::stop_line()),
    };
    let walls = task.walls().into_iter().map(|wall| Part::of(fixed, wall));
    let object = task.object().into_iter().map(|block| Part::of(Anchor::Object, block));
    [goal].into_iter().chain(walls).chain(object).collect()
}

impl Renderer {
    pub fn new(model: &Model) -> Self {
        let tile = |x: i32, y: i32| {
            let centre = Point3::new(f64::from(x), f64::from(y), 0.0) * TILE_M;
            mesh::rectangle(centre, Vector3::x() * TILE_M / 2.0, Vector3::y() * TILE_M / 2.0)
        };
        let table = (-1..=4).flat_map(|x| (-3..=3).flat_map(move |y| tile(x, y))).collect();
        let robot = model.solids.iter().map(|solid| {
            let colour = match solid.shape {
                Shape::Capsule { .. } => FINGERTIP,
                Shape::Box { .. } if solid.frame.body >= FLANGE => HAND,
                Shape::Box { .. } => ARM,
            };
            Part::new(Anchor::Body(solid.frame.body), colour, &solid.shape, &solid.frame.body_from_frame)
        });
        Self {
            table: Part { anchor: Anchor::Body(BASE), colour: TABLE, triangles: table },
            props: TaskKind::ALL.map(props_of),
            robot: robot.collect(),
            forearm: Part::new(Anchor::Object, SKIN, &FOREARM, &Pose::identity()),
            backdrops: Vec::new(),
            nearness: Vec::new(),
        }
    }

    /// Draws what `camera` sees into `image`, at the size of the camera's intrinsics.
    pub fn draw(&mut self, snapshot: &Snapshot, camera: &Calibration, image: &mut Image) {
        let Snapshot { task, poses, cube, intruders } = snapshot;
        let lens = Lens { intrinsics: camera.intrinsics, camera_from_base: camera.camera_from_base(&poses.0[FLANGE]) };
        let Intrinsics { width, height, .. } = lens.intrinsics;
        let (view, props) = ((*task, lens.intrinsics, lens.camera_from_base), &self.props[*task as usize]);
        let (fixed, moving) = props.split_at(props.iter().take_while(|part| part.anchor == Anchor::Body(BASE)).count());

        let known = self.backdrops.iter().position(|backdrop| backdrop.view == view).unwrap_or_else(|| {
            let mut layer = Layer { pixels: vec![WALL; width * height], nearness: vec![0.0; width * height] };
            for part in [&self.table].into_iter().chain(fixed) {
                lens.draw(part, &poses.0[BASE], &mut layer.pixels, &mut layer.nearness);
            }
            self.backdrops.truncate(BACKDROPS - 1);
            self.backdrops.insert(0, Backdrop { view, layer });
            0
        });
        let backdrop = &self.backdrops[known].layer;
        (image.width, image.height) = (width, height);
        backdrop.pixels.as_flattened().clone_into(&mut image.rgb);
        self.nearness.clone_from(&backdrop.nearness);

        let placed = moving.iter().chain(&self.robot).map(|part| match part.anchor {
            Anchor::Body(body) => (part, poses.0[body]),
            Anchor::Object => (part, *cube),
            Anchor::Axle => (part, cube.translation.into()),
        });
        for (part, pose) in placed.chain(intruders.iter().map(|pose| (&self.forearm, *pose))) {
            lens.draw(part, &pose, image.rgb.as_chunks_mut().0, &mut self.nearness);
        }
    }
}

struct Lens {
    intrinsics: Intrinsics,
    camera_from_base: Pose,
}

impl Lens {
    fn draw(&self, part: &Part, base_from_part: &Pose, pixels: &mut [Colour], nearness: &mut [f32]) {
        let (camera_from_part, light) = (self.camera_from_base * base_from_part, self.camera_from_base * LIGHT);
        for triangle in &part.triangles {
            let [a, b, c] = triangle.map(|point| camera_from_part * point);
            let normal = (b - a).cross(&(c - a));
            if normal.dot(&a.coords) >= 0.0 || a.z.min(b.z).min(c.z) < NEAR_M {
                continue;
            }
            let shade = 0.65 + 0.35 * normal.normalize().dot(&light);
            let colour = part.colour.map(|channel| (f64::from(channel) * shade) as u8);
            let corners = [a, b, c].map(|point| {
                let [u, v] = self.intrinsics.project(&point).expect("it is in front of the camera");
                Vector3::new(u, v, 1.0 / point.z)
            });
            fill(corners, colour, self.intrinsics.width, pixels, nearness);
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
