//! The ResNet that every head sees through.

use candle_core::Tensor;
use rgbs_kernels::{Activation, Conv, Engine, Extras, Window};

use crate::Result;
use crate::config::{Config, HeadSettings};
use crate::layers::{Builder, Layer};

const STEM_WIDTH: usize = 64;
const STEM: Window = Window::square(7, 2, 3);
const STEM_POOL: Window = Window::square(3, 2, 1);
/// Diffusion Policy numbers the ResNet's children: convolution, norm, ReLU and pool come before the stages.
const FIRST_STAGE: usize = 4;
/// Where LeRobot replaces BatchNorm.
const CHANNELS_PER_GROUP: usize = 16;

pub struct Backbone<L> {
    stem: L,
    stages: Vec<Vec<Block<L>>>,
}

struct Block<L> {
    first: L,
    second: L,
    shortcut: Option<L>,
}

/// The channels, and the height and width, of what so many stages make of an image.
pub fn map_shape(image: [usize; 2], stages: usize) -> (usize, [usize; 2]) {
    let halvings = stages.saturating_sub(1);
    let pooled = STEM_POOL.output_size(STEM.output_size(image));
    (STEM_WIDTH << halvings, pooled.map(|side| side.div_ceil(1 << halvings)))
}

impl<L> Backbone<L> {
    pub fn build(builder: &mut impl Builder<Layer = L>, config: &Config, prefix: &str) -> Result<Self> {
        let conv = |names: [String; 2], inputs, outputs, window, [height, width]: [usize; 2]| {
            let [conv, norm] = names.map(|name| format!("{prefix}.backbone.{name}"));
            let groups = config.group_norm().then_some(outputs / CHANNELS_PER_GROUP);
            let usual_input = [config.batch(), height, width];
            Layer::conv2d(conv, inputs, outputs, window, usual_input).without_bias().norm(norm, groups)
        };
        // ACT keeps torchvision's names.
        let named = matches!(config.head, HeadSettings::Act(_));
        let names = if named { ["conv1", "bn1"] } else { ["0", "1"] }.map(String::from);
        let stem = conv(names, config.shape.fusion.stem_channels(), STEM_WIDTH, STEM, config.cropped);
        let stem = builder.layer(stem.then(Activation::Relu))?;

        let mut stages = Vec::new();
        for (stage, &count) in config.stages.iter().enumerate() {
            let name = if named { format!("layer{}", stage + 1) } else { (FIRST_STAGE + stage).to_string() };
            let (width, size) = map_shape(config.cropped, stage + 1);
            let block = |block| {
                let names = |parts: [&str; 2]| parts.map(|part| format!("{name}.{block}.{part}"));
                let (inputs, before) = if block == 0 { map_shape(config.cropped, stage) } else { (width, size) };
                let stride = width / inputs;
                let first = conv(names(["conv1", "bn1"]), inputs, width, Window::square(3, stride, 1), before);
                let second = conv(names(["conv2", "bn2"]), width, width, Window::square(3, 1, 1), size);
                let halve = Window::square(1, stride, 0);
                let shortcut = conv(names(["downsample.0", "downsample.1"]), inputs, width, halve, before);
                Ok(Block {
                    first: builder.layer(first.then(Activation::Relu))?,
                    second: builder.layer(second.then(Activation::Relu))?,
                    shortcut: (stride > 1).then(|| builder.layer(shortcut)).transpose()?,
                })
            };
            stages.push((0..count).map(block).collect::<Result<_>>()?);
        }
        Ok(Self { stem, stages })
    }
}

impl Backbone<Conv> {
    /// From `[batch, height, width, colours]` to the maps. `midway` may change the input of the middle stage.
    pub fn forward(
        &self,
        engine: &Engine,
        images: &Tensor,
        midway: impl Fn(Tensor) -> candle_core::Result<Tensor>,
    ) -> candle_core::Result<Tensor> {
        let mut x = engine.max_pool(&self.stem.forward(images)?, STEM_POOL)?;
        for (stage, blocks) in self.stages.iter().enumerate() {
            if stage == self.stages.len() / 2 {
                x = midway(x)?;
            }
            for Block { first, second, shortcut } in blocks {
                let residual = shortcut.as_ref().map_or_else(|| Ok(x.clone()), |shortcut| shortcut.forward(&x))?;
                x = second.forward_with(&first.forward(&x)?, Extras { residual: Some(&residual), film: None })?;
            }
        }
        Ok(x)
    }
}
