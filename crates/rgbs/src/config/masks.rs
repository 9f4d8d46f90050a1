//! A task file's `[masks]`: where its trials black the images out.

use miette::{Result, miette};
use rgbs_pipeline::Occlusion;
use rgbs_safety::Workspace;
use rgbs_study::{Condition, mask_route, offset_vector};
use serde::Deserialize;

use super::Task;

/// The arm and hand together reach about a metre, so a larger figure is in another unit.
const MAX_M: f64 = 5.0;
const MAX_POINTS: usize = 64;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Masks {
    fixed: Option<Fixed>,
    moving: Option<Vec<[f64; 3]>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fixed {
    trigger: Workspace,
    cover: Vec<[f64; 3]>,
}

impl Masks {
    pub(super) fn check(&self) -> Result<(), String> {
        let fixed = self
            .fixed
            .iter()
            .flat_map(|Fixed { trigger, cover }| [&trigger.min, &trigger.max].into_iter().chain(cover));
        let mut points = fixed.chain(self.moving.iter().flatten());
        if let Some(point) = points.find(|point| !point.iter().all(|length| length.abs() <= MAX_M)) {
            return Err(format!("`masks` holds {point:?}, expected metres, {MAX_M} at most"));
        }
        if let Some(Fixed { trigger: Workspace { min, max }, .. }) = &self.fixed
            && (0..3).any(|axis| min[axis] >= max[axis])
        {
            return Err(format!(
                "`masks.fixed.trigger` is {min:?} to {max:?}, expected `min` below `max` on each axis"
            ));
        }
        let lists =
            [("fixed.cover", self.fixed.as_ref().map(|fixed| &fixed.cover), 1), ("moving", self.moving.as_ref(), 2)];
        lists.into_iter().try_for_each(|(key, points, least)| match points.map(Vec::len) {
            Some(count) if !(least..=MAX_POINTS).contains(&count) => {
                Err(format!("`masks.{key}` has {count} points, expected {least} to {MAX_POINTS}"))
            }
            _ => Ok(()),
        })
    }
}

impl Task {
    /// What `condition` does to the observations of the start with this seed. Some conditions leave them alone.
    pub fn occlusions(&self, condition: Condition, seed: u64) -> Result<Vec<Occlusion>> {
        let missing = |key| {
            let path = self.file.path.display();
            miette!("{path} has no `masks.{key}`, which `{condition}` needs; docs/evaluation.md shows how to add it")
        };
        let fixed = || {
            let fixed = self.masks.fixed.clone().ok_or_else(|| missing("fixed"));
            fixed.map(|Fixed { trigger, cover }| Occlusion::Fixed { trigger, cover })
        };
        let offset = |pixels| Occlusion::Offset(offset_vector(pixels, seed));
        Ok(match condition {
            Condition::Clear | Condition::Physical => Vec::new(),
            Condition::FixedMask => vec![fixed()?],
            Condition::MovingMask => {
                vec![Occlusion::Moving(mask_route(self.masks.moving.as_ref().ok_or_else(|| missing("moving"))?, seed))]
            }
            Condition::Offset(pixels) => vec![offset(pixels)],
            Condition::MaskedOffset(pixels) => vec![fixed()?, offset(pixels)],
        })
    }
}
