//! The conditional U-Net that denoises a plan. Sequences are `[1, 1, rows, channels]`.
//!
//! A block's FiLM values are a linear layer on the Mish of `[timestep, observations]`. Mish is elementwise, so that
//! is a timestep part, tabulated at load, plus an observation part, computed once a plan.

use std::ops::Range;

use candle_core::{Device, Tensor};
use rgbs_kernels::{Activation, Conv, Extras, Window, mish};
use serde::Deserialize;

use crate::Result;
use crate::config::{Config, MAX_HORIZON, MAX_WIDTH, require, within};
use crate::layers::{Builder, Layer, row};

/// LeRobot's last block has these whatever `n_groups` says.
const FINAL_GROUPS: usize = 8;
const PREFIX: &str = "diffusion.unet";
const LONGEST_PERIOD: f64 = 10_000.0;

/// Diffusion Policy's keys in `config.json`, but for its scheduler's.
#[derive(Deserialize)]
pub struct Settings {
    pub horizon: usize,
    pub use_group_norm: bool,
    pub spatial_softmax_num_keypoints: usize,
    pub use_separate_rgb_encoder_per_camera: bool,
    down_dims: Vec<usize>,
    kernel_size: usize,
    n_groups: usize,
    diffusion_step_embed_dim: usize,
    use_film_scale_modulation: bool,
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        let Self { horizon, down_dims, kernel_size, n_groups, diffusion_step_embed_dim: embedding, .. } = self;
        within("horizon", *horizon, MAX_HORIZON)?;
        within("spatial_softmax_num_keypoints", self.spatial_softmax_num_keypoints, MAX_WIDTH)?;
        within("kernel_size", *kernel_size, MAX_HORIZON)?;
        within("n_groups", *n_groups, MAX_WIDTH)?;
        within("diffusion_step_embed_dim", *embedding, MAX_WIDTH)?;
        require(kernel_size % 2 == 1, "kernel_size", kernel_size, "an odd number")?;
        require(*embedding >= 4 && embedding % 2 == 0, "diffusion_step_embed_dim", embedding, "an even number from 4")?;
        let levels = down_dims.len();
        require(levels > 0, "down_dims", down_dims, "at least one width")?;
        let halves = horizon.trailing_zeros() as usize >= levels;
        require(halves, "horizon", horizon, format!("a multiple of 2^{levels}, as `down_dims` has {levels} levels"))?;
        for &width in down_dims {
            within("down_dims", width, MAX_WIDTH)?;
            require(width % n_groups == 0, "down_dims", down_dims, format!("multiples of `n_groups`, {n_groups}"))?;
        }
        require(down_dims[0] % FINAL_GROUPS == 0, "down_dims", down_dims, format!("a multiple of {FINAL_GROUPS} first"))
    }
}

pub struct Unet<L> {
    embedding_width: usize,
    embedding: [L; 2],
    stages: Vec<Stage<L>>,
    /// The stages that the outermost skip connection passes over. They hold most of the weights.
    deep: Range<usize>,
}

enum Stage<L> {
    Block(Block<L>),
    Layer(L),
    /// Keeps the sequence for the way up.
    Skip,
    /// Appends the channels that were kept last.
    Join,
}

struct Block<L> {
    first: L,
    second: L,
    shortcut: Option<L>,
    timestep_film: L,
    observation_film: L,
}

/// One of the two parts of FiLM, for each block in turn.
pub struct Film(Vec<Tensor>);

impl<L> Unet<L> {
    pub fn build(builder: &mut impl Builder<Layer = L>, config: &Config, settings: &Settings) -> Result<Self> {
        let (actions, observations) = (config.shape.action_dim, config.shape.history * config.observation_width());
        let (widths, embedding_width) = (&settings.down_dims, settings.diffusion_step_embed_dim);
        let mut embed = |index, inputs, outputs| {
            let name = format!("{PREFIX}.diffusion_step_encoder.{index}");
            builder.layer(Layer::linear(name, inputs, outputs).then(Activation::Mish))
        };
        // The second Mish is the one that every block's FiLM starts with.
        let embedding =
            [embed(1, embedding_width, 4 * embedding_width)?, embed(3, 4 * embedding_width, embedding_width)?];

        let mut stages = Vec::new();
        let (mut width, mut rows) = (actions, config.shape.horizon);
        for (level, &wider) in widths.iter().enumerate() {
            let name = format!("{PREFIX}.down_modules.{level}");
            stages.extend(Block::pair(builder, settings, observations, &name, [width, wider], rows)?);
            width = wider;
            stages.push(Stage::Skip);
            if level + 1 < widths.len() {
                let halve = Layer::conv1d(format!("{name}.2"), width, width, Window::line(3, 2, 1));
                stages.push(Stage::Layer(builder.layer(halve.rows(rows))?));
                rows /= 2;
            }
        }
        stages.extend(Block::pair(
            builder,
            settings,
            observations,
            &format!("{PREFIX}.mid_modules"),
            [width, width],
            rows,
        )?);
        for (level, &narrower) in widths.iter().rev().skip(1).enumerate() {
            let name = format!("{PREFIX}.up_modules.{level}");
            stages.push(Stage::Join);
            stages.extend(Block::pair(builder, settings, observations, &name, [2 * width, narrower], rows)?);
            width = narrower;
            let double = Layer::conv1d(format!("{name}.2"), width, width, Window::line(4, 2, 1).transposed());
            stages.push(Stage::Layer(builder.layer(double.rows(rows))?));
            rows *= 2;
        }
        let last = normed(settings, &format!("{PREFIX}.final_conv.0"), width, width, FINAL_GROUPS);
        let head = Layer::conv1d(format!("{PREFIX}.final_conv.1"), width, actions, Window::POINT);
        stages.extend([Stage::Layer(builder.layer(last.rows(rows))?), Stage::Layer(builder.layer(head.rows(rows))?)]);
        // The first level's skip is never joined.
        let skip = (0..stages.len()).filter(|&at| matches!(stages[at], Stage::Skip)).nth(1);
        let join = stages.iter().rposition(|stage| matches!(stage, Stage::Join));
        let deep = skip.zip(join).map_or(0..0, |(skip, join)| skip + 1..join);
        Ok(Self { embedding_width, embedding, stages, deep })
    }
}

/// Convolution, GroupNorm, Mish.
fn normed(settings: &Settings, name: &str, inputs: usize, outputs: usize, groups: usize) -> Layer {
    let kernel = settings.kernel_size;
    Layer::conv1d(format!("{name}.block.0"), inputs, outputs, Window::line(kernel, 1, kernel / 2))
        .norm(format!("{name}.block.1"), Some(groups))
        .then(Activation::Mish)
}

impl<L> Block<L> {
    /// Every level has two. `observations` is the length of the history's vectors together.
    fn pair(
        builder: &mut impl Builder<Layer = L>,
        settings: &Settings,
        observations: usize,
        level: &str,
        [inputs, outputs]: [usize; 2],
        rows: usize,
    ) -> Result<[Stage<L>; 2]> {
        let timestep = settings.diffusion_step_embed_dim;
        let condition = timestep + observations;
        let modulations = if settings.use_film_scale_modulation { 2 * outputs } else { outputs };
        let mut block = |index, inputs| -> Result<_> {
            let name = format!("{level}.{index}");
            let film = || Layer::linear(format!("{name}.cond_encoder.1"), condition, modulations);
            let shortcut = Layer::conv1d(format!("{name}.residual_conv"), inputs, outputs, Window::POINT);
            let conv = |part, inputs| normed(settings, &format!("{name}.{part}"), inputs, outputs, settings.n_groups);
            Ok(Stage::Block(Self {
                first: builder.layer(conv("conv1", inputs).rows(rows))?,
                second: builder.layer(conv("conv2", outputs).rows(rows))?,
                shortcut: (inputs != outputs).then(|| builder.layer(shortcut.rows(rows))).transpose()?,
                timestep_film: builder.layer(film().columns(0..timestep))?,
                observation_film: builder.layer(film().columns(timestep..condition).without_bias())?,
            }))
        };
        Ok([block(0, inputs)?, block(1, outputs)?])
    }
}

impl Unet<Conv> {
    pub fn timestep_film(&self, timestep: usize) -> candle_core::Result<Film> {
        let half = self.embedding_width / 2;
        let decay = (-LONGEST_PERIOD.ln() / (half - 1) as f64) as f32;
        let angles = (0..half).map(|k| timestep as f32 * (k as f32 * decay).exp());
        let waves = row(angles.clone().map(f32::sin).chain(angles.map(f32::cos)), self.device())?;
        let embedded = self.embedding[1].forward(&self.embedding[0].forward(&waves)?)?;
        self.film(|block| block.timestep_film.forward(&embedded))
    }

    /// `condition` is the whole history, oldest first.
    pub fn observation_film(&self, condition: impl Iterator<Item = f32>) -> candle_core::Result<Film> {
        let condition = row(condition.map(mish), self.device())?;
        self.film(|block| block.observation_film.forward(&condition))
    }

    fn film(&self, part: impl Fn(&Block<Conv>) -> candle_core::Result<Tensor>) -> candle_core::Result<Film> {
        let parts = self
            .stages
            .iter()
            .filter_map(|stage| if let Stage::Block(block) = stage { Some(part(block)) } else { None });
        parts.collect::<Result<_, _>>().map(Film)
    }

    /// `deep` is the output of the deep stages. If the caller leaves an earlier step's there, they are not run.
    pub fn forward(
        &self,
        plan: Tensor,
        timestep: &Film,
        observations: &Film,
        deep: &mut Option<Tensor>,
    ) -> candle_core::Result<Tensor> {
        let mut films = timestep.0.iter().zip(&observations.0);
        let (mut x, mut skips) = (plan, Vec::new());
        for (index, stage) in self.stages.iter().enumerate() {
            let film = if let Stage::Block(_) = stage { films.next() } else { None };
            if index == self.deep.end && !self.deep.is_empty() {
                x = deep.get_or_insert(x).clone();
            }
            match stage {
                _ if deep.is_some() && self.deep.contains(&index) => {}
                Stage::Block(Block { first, second, shortcut, .. }) => {
                    let (timestep, observations) = film.expect("`film` gives a part for each block");
                    let film = (timestep + observations)?;
                    let residual = shortcut.as_ref().map_or_else(|| Ok(x.clone()), |shortcut| shortcut.forward(&x))?;
                    x = first.forward_with(&x, Extras { film: Some(&film), residual: None })?;
                    x = second.forward_with(&x, Extras { film: None, residual: Some(&residual) })?;
                }
                Stage::Layer(layer) => x = layer.forward(&x)?,
                Stage::Skip => skips.push(x.clone()),
                Stage::Join => x = Tensor::cat(&[x, skips.pop().expect("the way down has more levels")], 3)?,
            }
        }
        Ok(x)
    }

    /// The size of the weights that are read for a plan of `steps`, of which `deep_steps` run the deep stages.
    pub fn plan_bytes(&self, steps: usize, deep_steps: usize) -> usize {
        let bytes = |(index, stage): (usize, &Stage<Conv>)| {
            let steps = if self.deep.contains(&index) { deep_steps } else { steps };
            match stage {
                Stage::Block(Block { first, second, shortcut, observation_film, .. }) => {
                    let step: usize = [first, second].into_iter().chain(shortcut).map(Conv::packed_bytes).sum();
                    steps * step + observation_film.packed_bytes()
                }
                Stage::Layer(layer) => steps * layer.packed_bytes(),
                Stage::Skip | Stage::Join => 0,
            }
        };
        self.stages.iter().enumerate().map(bytes).sum()
    }

    pub fn device(&self) -> &Device {
        self.embedding[0].device()
    }
}
