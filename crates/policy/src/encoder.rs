//! The image encoder: a ResNet, a spatial softmax and a linear layer.

use candle_core::Tensor;
use rgbs_kernels::{Activation, Conv, Engine, Extras, Window};

use crate::Result;
use crate::config::Config;
use crate::layers::{Builder, Layer};

const STEM_WIDTH: usize = 64;
const STEM: Window = Window::square(7, 2, 3);
const STEM_POOL: Window = Window::square(3, 2, 1);
/// LeRobot numbers the ResNet's children: convolution, norm, ReLU and pool come before the stages.
const FIRST_STAGE: usize = 4;
/// Where LeRobot replaces BatchNorm.
const CHANNELS_PER_GROUP: usize = 16;

pub struct Encoder<L> {
    stem: L,
    blocks: Vec<Block<L>>,
    keypoints: L,
    grid: Vec<f32>,
    out: L,
}

struct Block<L> {
    first: L,
    second: L,
    shortcut: Option<L>,
}

impl<L> Encoder<L> {
    /// One for all cameras, or one each.
    pub fn build_all(builder: &mut impl Builder<Layer = L>, config: &Config) -> Result<Vec<Self>> {
        let cameras = config.shape.cameras.len();
        if cameras > 0 && !config.settings.use_separate_rgb_encoder_per_camera {
            return Ok(vec![Self::build(builder, config, "diffusion.rgb_encoder", cameras)?]);
        }
        (0..cameras).map(|camera| Self::build(builder, config, &format!("diffusion.rgb_encoder.{camera}"), 1)).collect()
    }

    fn build(builder: &mut impl Builder<Layer = L>, config: &Config, prefix: &str, batch: usize) -> Result<Self> {
        let conv = |names: [String; 2], inputs, outputs, window, [height, width]: [usize; 2]| {
            let [conv, norm] = names.map(|name| format!("{prefix}.backbone.{name}"));
            let groups = config.settings.use_group_norm.then_some(outputs / CHANNELS_PER_GROUP);
            Layer::conv2d(conv, inputs, outputs, window, [batch, height, width]).without_bias().norm(norm, groups)
        };
        let colours = 3 + usize::from(config.shape.saliency);
        let stem = conv(["0".into(), "1".into()], colours, STEM_WIDTH, STEM, config.cropped);
        let stem = builder.layer(stem.then(Activation::Relu))?;

        let (mut width, mut size) = (STEM_WIDTH, STEM_POOL.output_size(STEM.output_size(config.cropped)));
        let mut blocks = Vec::new();
        for (stage, &count) in config.stages.iter().enumerate() {
            for block in 0..count {
                let names = |parts: [&str; 2]| parts.map(|part| format!("{}.{block}.{part}", FIRST_STAGE + stage));
                let (inputs, before) = (width, size);
                width = STEM_WIDTH << stage;
                let stride = width / inputs;
                let window = Window::square(3, stride, 1);
                size = window.output_size(before);
                let first = conv(names(["conv1", "bn1"]), inputs, width, window, before);
                let second = conv(names(["conv2", "bn2"]), width, width, Window::square(3, 1, 1), size);
                let halve = Window::square(1, stride, 0);
                let shortcut = conv(names(["downsample.0", "downsample.1"]), inputs, width, halve, before);
                blocks.push(Block {
                    first: builder.layer(first.then(Activation::Relu))?,
                    second: builder.layer(second.then(Activation::Relu))?,
                    shortcut: (stride > 1).then(|| builder.layer(shortcut)).transpose()?,
                });
            }
        }

        let points = config.settings.spatial_softmax_num_keypoints;
        let usual_input = [batch, size[0], size[1]];
        let keypoints = Layer::conv2d(format!("{prefix}.pool.nets"), width, points, Window::POINT, usual_input);
        Ok(Self {
            stem,
            blocks,
            keypoints: builder.layer(keypoints)?,
            grid: builder.buffer(&format!("{prefix}.pool.pos_grid"), &[size[0] * size[1], 2])?,
            out: builder
                .layer(Layer::linear(format!("{prefix}.out"), 2 * points, 2 * points).then(Activation::Relu))?,
        })
    }
}

impl Encoder<Conv> {
    /// From `[batch, height, width, colours]` to `[batch, 1, 1, features]`.
    pub fn forward(&self, engine: &Engine, images: &Tensor) -> candle_core::Result<Tensor> {
        let mut x = engine.max_pool(&self.stem.forward(images)?, STEM_POOL)?;
        for Block { first, second, shortcut } in &self.blocks {
            let residual = shortcut.as_ref().map_or_else(|| Ok(x.clone()), |shortcut| shortcut.forward(&x))?;
            x = second.forward_with(&first.forward(&x)?, Extras { residual: Some(&residual), film: None })?;
        }
        self.out.forward(&engine.spatial_softmax(&self.keypoints.forward(&x)?, &self.grid)?)
    }
}
