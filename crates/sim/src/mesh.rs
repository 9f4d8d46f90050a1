//! Shapes as triangles, wound anticlockwise seen from outside.

use std::f64::consts::{FRAC_PI_2, TAU};

use nalgebra::{Point3, Vector2, Vector3};
use rgbs_kinematics::Shape;

pub type Triangle = [Point3<f64>; 3];

const AROUND: usize = 12;
const UP_A_CAP: usize = 3;

pub fn of(shape: &Shape) -> Vec<Triangle> {
    match *shape {
        Shape::Box { half } => cuboid(&half),
        Shape::Capsule { radius, half_length } => capsule(radius, half_length),
    }
}

fn quad([a, b, c, d]: [Point3<f64>; 4]) -> [Triangle; 2] {
    [[a, b, c], [a, c, d]]
}

/// The rectangle that reaches `u` and `v` either side of `centre`, facing along `u` cross `v`.
pub fn rectangle(centre: Point3<f64>, u: Vector3<f64>, v: Vector3<f64>) -> [Triangle; 2] {
    quad([centre - u - v, centre + u - v, centre + u + v, centre - u + v])
}

fn cuboid(half: &Vector3<f64>) -> Vec<Triangle> {
    let edge = |axis: usize| Vector3::ith(axis % 3, half[axis % 3]);
    let face = |axis: usize, sign: f64| rectangle((edge(axis) * sign).into(), edge(axis + 1) * sign, edge(axis + 2));
    (0..3).flat_map(|axis| [face(axis, 1.0), face(axis, -1.0)]).flatten().collect()
}

fn capsule(radius: f64, half_length: f64) -> Vec<Triangle> {
    let cap = |ring: usize| (ring as f64 * FRAC_PI_2 / UP_A_CAP as f64).sin_cos();
    let upper = (0..=UP_A_CAP).map(cap).map(|(sin, cos)| (radius * cos, half_length + radius * sin));
    let outline: Vec<_> = upper.clone().rev().map(|(r, z)| (r, -z)).chain(upper).collect();
    let band = |rings: &[(f64, f64)], i: usize| {
        quad(
            [(0, i), (0, i + 1), (1, i + 1), (1, i)]
                .map(|(ring, i)| on_circle(rings[ring].0, i, AROUND, rings[ring].1)),
        )
    };
    outline.windows(2).flat_map(|rings| (0..AROUND).flat_map(move |i| band(rings, i))).collect()
}

/// Level, facing up.
pub fn disc(centre: &Vector2<f64>, radius: f64, height: f64) -> Vec<Triangle> {
    let (sides, shift) = (2 * AROUND, centre.push(0.0));
    let slice = |i| [(0.0, i), (radius, i), (radius, i + 1)].map(|(r, i)| on_circle(r, i, sides, height) + shift);
    (0..sides).map(slice).collect()
}

fn on_circle(radius: f64, step: usize, steps: usize, z: f64) -> Point3<f64> {
    let (sin, cos) = (TAU * step as f64 / steps as f64).sin_cos();
    Point3::new(radius * cos, radius * sin, z)
}
