//! Every way in which touch joins vision. docs/fusion.md defines them.

use candle_core::Tensor;
use rgbs_kernels::{Activation, Conv, Engine, Extras, Window};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::attention::Attention;
use crate::backbone::{Backbone, map_shape};
use crate::config::{Config, HeadSettings};
use crate::encoder::Keypoints;
use crate::layers::{Builder, Layer, row};

pub const ATTENTION_HEADS: usize = 4;
/// Of the saliency network's first layer. Each later one has twice as many.
const SALIENCY_CHANNELS: usize = 16;
const SALIENCY_WINDOW: Window = Window::square(3, 2, 1);
const LATE_LAYERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fusion {
    Rgbs,
    VisionOnly,
    Concat,
    Film,
    Clip,
    CrossAttention,
    Overlay,
    Binary,
    Late,
    Intermediate,
    NoZeroInit,
}

impl std::fmt::Display for Fusion {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Fusion {
    /// Whether it takes each node's reading.
    pub fn reads_touch(self) -> bool {
        matches!(self, Self::Concat | Self::Film | Self::Clip | Self::CrossAttention)
    }

    pub fn reads_saliency(self) -> bool {
        !self.reads_touch() && self != Self::VisionOnly
    }

    pub(crate) fn stem_channels(self) -> usize {
        3 + usize::from(matches!(self, Self::Rgbs | Self::NoZeroInit | Self::Binary))
    }

    /// How many vectors of `touch_dim` values it gives the head beside the visual features.
    pub(crate) fn extra_vectors(self, cameras: usize) -> usize {
        match self {
            Self::Concat | Self::Clip => 1,
            Self::CrossAttention => 1 + cameras,
            Self::Late => cameras,
            _ => 0,
        }
    }
}

/// The layers that a fusion adds, shared by all cameras.
pub enum Fuser<L> {
    /// Any touch is in the images already.
    Images,
    Concat(Touch<L>),
    Film(Touch<L>, L),
    CrossAttention(Touch<L>, Box<Cross<L>>),
    Late {
        saliency: Vec<L>,
        keypoints: Keypoints<L>,
        out: L,
    },
    Intermediate {
        saliency: Vec<L>,
        join: L,
    },
}

pub struct Touch<L> {
    scale: Vec<f32>,
    layers: [L; 2],
}

pub struct Cross<L> {
    node_gain: Vec<f32>,
    node_embedding: Vec<f32>,
    grid: Vec<f32>,
    to_nodes: Attention<L>,
    to_cells: Attention<L>,
}

/// What one backbone saw, with its cameras as the batch.
pub struct View<'a> {
    pub images: &'a Tensor,
    pub maps: Tensor,
}

impl<L> Fuser<L> {
    pub fn build(builder: &mut impl Builder<Layer = L>, config: &Config) -> Result<Self> {
        let prefix = if let HeadSettings::Diffusion(..) = config.head { "diffusion.fusion" } else { "model.fusion" };
        let (name, dim) = (|part: &str| format!("{prefix}.{part}"), config.touch_dim);
        Ok(match config.shape.fusion {
            Fusion::Rgbs | Fusion::NoZeroInit | Fusion::Binary | Fusion::Overlay | Fusion::VisionOnly => Self::Images,
            Fusion::Concat => Self::Concat(Touch::build(builder, config, prefix)?),
            Fusion::Clip => {
                builder.for_training(&name("align_"));
                Self::Concat(Touch::build(builder, config, prefix)?)
            }
            Fusion::Film => {
                let film = Layer::linear(name("film"), dim, 2 * config.feature_width());
                Self::Film(Touch::build(builder, config, prefix)?, builder.layer(film)?)
            }
            Fusion::CrossAttention => {
                let touch = Touch::build(builder, config, prefix)?;
                Self::CrossAttention(touch, Box::new(Cross::build(builder, config, prefix)?))
            }
            Fusion::Late => {
                let (saliency, channels, input) = saliency_network(builder, config, prefix, LATE_LAYERS)?;
                let keypoints = Keypoints::build(builder, prefix, channels, dim / 2, input)?;
                let out = builder.layer(Layer::linear(name("out"), dim + channels, dim).then(Activation::Relu))?;
                Self::Late { saliency, keypoints, out }
            }
            Fusion::Intermediate => {
                let middle = config.stages.len() / 2;
                let (saliency, channels, input) = saliency_network(builder, config, prefix, 1 + middle.max(1))?;
                let (outputs, _) = map_shape(config.cropped, middle);
                let join = builder.layer(Layer::conv2d(name("join"), channels, outputs, Window::POINT, input))?;
                Self::Intermediate { saliency, join }
            }
        })
    }
}

/// Also gives its output's channels, and batch, height and width.
fn saliency_network<L>(
    builder: &mut impl Builder<Layer = L>,
    config: &Config,
    prefix: &str,
    depth: usize,
) -> Result<(Vec<L>, usize, [usize; 3])> {
    let (mut layers, mut channels, mut size) = (Vec::new(), 1, config.cropped);
    let batched = |[height, width]: [usize; 2]| [config.batch(), height, width];
    for level in 0..depth {
        let (name, outputs) = (format!("{prefix}.saliency.{}", 2 * level), SALIENCY_CHANNELS << level);
        let layer = Layer::conv2d(name, channels, outputs, SALIENCY_WINDOW, batched(size));
        layers.push(builder.layer(layer.then(Activation::Relu))?);
        (channels, size) = (outputs, SALIENCY_WINDOW.output_size(size));
    }
    Ok((layers, channels, batched(size)))
}

impl<L> Touch<L> {
    fn build(builder: &mut impl Builder<Layer = L>, config: &Config, prefix: &str) -> Result<Self> {
        let (nodes, dim) = (config.shape.touch_nodes, config.touch_dim);
        let first = Layer::linear(format!("{prefix}.touch.0"), nodes, 2 * dim).then(Activation::Relu);
        Ok(Self {
            scale: builder.buffer(&format!("{prefix}.touch_scale"), &[nodes])?,
            layers: [builder.layer(first)?, builder.layer(Layer::linear(format!("{prefix}.touch.2"), 2 * dim, dim))?],
        })
    }
}

impl<L> Cross<L> {
    fn build(builder: &mut impl Builder<Layer = L>, config: &Config, prefix: &str) -> Result<Self> {
        let (nodes, dim, width) = (config.shape.touch_nodes, config.touch_dim, config.feature_width());
        let (channels, [rows, columns]) = map_shape(config.cropped, config.stages.len());
        let mut attention = |name: &str, [count, width]: [usize; 2], [items, item_width]: [usize; 2]| {
            let linear = |part, inputs, outputs| Layer::linear(format!("{prefix}.{name}.{part}"), inputs, outputs);
            let layers = [
                linear("query", width, dim).rows(count),
                linear("key", item_width, dim).rows(items),
                linear("value", item_width, dim).rows(items),
                linear("out", dim, width).rows(count),
            ];
            Attention::build(builder, layers, ATTENTION_HEADS)
        };
        Ok(Self {
            to_nodes: attention("to_nodes", [config.feature_vectors(), width], [nodes, dim])?,
            to_cells: attention("to_cells", [1, dim], [rows * columns, channels + 2])?,
            node_gain: builder.buffer(&format!("{prefix}.node_gain"), &[nodes, dim])?,
            node_embedding: builder.buffer(&format!("{prefix}.node_embedding"), &[nodes, dim])?,
            grid: builder.buffer(&format!("{prefix}.pos_grid"), &[rows * columns, 2])?,
        })
    }
}

impl Fuser<Conv> {
    /// Runs the backbone on the channels that it takes.
    pub fn maps(&self, engine: &Engine, backbone: &Backbone<Conv>, images: &Tensor) -> candle_core::Result<Tensor> {
        match self {
            Self::Late { .. } => backbone.forward(engine, &images.narrow(3, 0, 3)?, Ok),
            Self::Intermediate { saliency, join } => backbone.forward(engine, &images.narrow(3, 0, 3)?, |x| {
                join.forward_with(&saliency_maps(saliency, images)?, Extras { residual: Some(&x), film: None })
            }),
            _ => backbone.forward(engine, images, Ok),
        }
    }

    /// `features` are `[1, 1, vectors, width]`. Gives them as they are fused, then each part of the extra vector.
    pub fn fuse(
        &self,
        engine: &Engine,
        features: Tensor,
        views: &[View],
        readings: &[f32],
    ) -> candle_core::Result<Vec<Tensor>> {
        Ok(match self {
            Self::Images | Self::Intermediate { .. } => vec![features],
            Self::Concat(touch) => vec![features, touch.forward(readings)?],
            Self::Film(touch, film) => {
                let film = film.forward(&touch.forward(readings)?)?.chunk(2, 3)?;
                vec![features.broadcast_mul(&(&film[0] + 1.0)?)?.broadcast_add(&film[1])?]
            }
            Self::CrossAttention(touch, cross) => cross.forward(engine, touch, &features, views, readings)?,
            Self::Late { saliency, keypoints, out } => {
                let mut parts = vec![features];
                for view in views {
                    let maps = saliency_maps(saliency, view.images)?;
                    let whole = Window { kernel: [maps.dim(1)?, maps.dim(2)?], ..Window::POINT };
                    let pooled = [keypoints.forward(engine, &maps)?, engine.max_pool(&maps, whole)?];
                    parts.push(out.forward(&Tensor::cat(&pooled, 3)?)?);
                }
                parts
            }
        })
    }
}

fn saliency_maps(layers: &[Conv], images: &Tensor) -> candle_core::Result<Tensor> {
    layers.iter().try_fold(images.narrow(3, 3, 1)?, |x, layer| layer.forward(&x))
}

impl Touch<Conv> {
    fn scaled<'a>(&'a self, readings: &'a [f32]) -> impl Iterator<Item = f32> + 'a {
        readings.iter().zip(&self.scale).map(|(reading, scale)| (reading.max(0.0) / scale).asinh())
    }

    fn forward(&self, readings: &[f32]) -> candle_core::Result<Tensor> {
        let [first, second] = &self.layers;
        second.forward(&first.forward(&row(self.scaled(readings), first.device())?)?)
    }
}

impl Cross<Conv> {
    fn forward(
        &self,
        engine: &Engine,
        touch: &Touch<Conv>,
        features: &Tensor,
        views: &[View],
        readings: &[f32],
    ) -> candle_core::Result<Vec<Tensor>> {
        let table = |values: &[f32], rows: usize| Tensor::from_slice(values, (1, 1, rows, ()), engine.device());
        let (scaled, nodes) = (touch.scaled(readings).collect::<Vec<_>>(), readings.len());
        let tokens = table(&self.node_gain, nodes)?.broadcast_mul(&table(&scaled, nodes)?)?;
        let tokens = (tokens + table(&self.node_embedding, nodes)?)?;
        let (felt, places) = (touch.forward(readings)?, self.grid.len() / 2);
        let mut parts = vec![self.to_nodes.forward(engine, features, &tokens, &tokens, Some(features))?, felt.clone()];
        for View { maps, .. } in views {
            for camera in 0..maps.dim(0)? {
                let cells = [maps.get(camera)?.reshape((1, 1, places, ()))?, table(&self.grid, places)?];
                let cells = Tensor::cat(&cells, 3)?;
                parts.push(self.to_cells.forward(engine, &felt, &cells, &cells, None)?);
            }
        }
        Ok(parts)
    }
}
