//! From one observation's images and touch to its features, for every head and fusion.

use candle_core::Tensor;
use rgbs_kernels::{Activation, Conv, Engine, Window};

use crate::Result;
use crate::backbone::{Backbone, map_shape};
use crate::config::{Config, HeadSettings};
use crate::fusion::{Fuser, View};
use crate::layers::{Builder, Layer};

pub struct Encoder<L> {
    /// One for all cameras, or one each.
    towers: Vec<Tower<L>>,
    fuser: Fuser<L>,
}

struct Tower<L> {
    backbone: Backbone<L>,
    /// ACT has none: it keeps a vector for each patch of the map.
    keypoints: Option<Keypoints<L>>,
    out: L,
}

/// LeRobot's spatial softmax.
pub struct Keypoints<L> {
    maps: L,
    grid: Vec<f32>,
}

impl<L> Encoder<L> {
    pub fn build(builder: &mut impl Builder<Layer = L>, config: &Config) -> Result<Self> {
        let cameras = config.shape.cameras.len();
        let prefixes = match &config.head {
            _ if cameras == 0 => Vec::new(),
            HeadSettings::Diffusion(unet, _) if unet.use_separate_rgb_encoder_per_camera => {
                (0..cameras).map(|camera| format!("diffusion.rgb_encoder.{camera}")).collect()
            }
            HeadSettings::Diffusion(..) => vec!["diffusion.rgb_encoder".into()],
            HeadSettings::Mlp(_) => vec!["model.rgb_encoder".into()],
            HeadSettings::Act(_) => vec!["model".into()],
        };
        let towers = prefixes.iter().map(|prefix| Tower::build(builder, config, prefix)).collect::<Result<_>>()?;
        Ok(Self { towers, fuser: Fuser::build(builder, config)? })
    }
}

impl<L> Tower<L> {
    fn build(builder: &mut impl Builder<Layer = L>, config: &Config, prefix: &str) -> Result<Self> {
        let backbone = Backbone::build(builder, config, prefix)?;
        let (channels, [rows, columns]) = map_shape(config.cropped, config.stages.len());
        let (input, width) = ([config.batch(), rows, columns], config.feature_width());
        let (keypoints, out) = if let HeadSettings::Act(act) = &config.head {
            let name = format!("{prefix}.encoder_img_feat_input_proj");
            (None, Layer::conv2d(name, channels, width, act.patch(), input))
        } else {
            let keypoints = Keypoints::build(builder, prefix, channels, width / 2, input)?;
            (Some(keypoints), Layer::linear(format!("{prefix}.out"), width, width).then(Activation::Relu))
        };
        Ok(Self { backbone, keypoints, out: builder.layer(out)? })
    }
}

impl<L> Keypoints<L> {
    /// `input` is the maps' batch, height and width.
    pub fn build(
        builder: &mut impl Builder<Layer = L>,
        prefix: &str,
        channels: usize,
        points: usize,
        input: [usize; 3],
    ) -> Result<Self> {
        let maps = Layer::conv2d(format!("{prefix}.pool.nets"), channels, points, Window::POINT, input);
        Ok(Self {
            maps: builder.layer(maps)?,
            grid: builder.buffer(&format!("{prefix}.pool.pos_grid"), &[input[1] * input[2], 2])?,
        })
    }
}

impl Keypoints<Conv> {
    /// `[batch, 1, 1, 2 * points]`.
    pub fn forward(&self, engine: &Engine, maps: &Tensor) -> candle_core::Result<Tensor> {
        engine.spatial_softmax(&self.maps.forward(maps)?, &self.grid)
    }
}

impl Encoder<Conv> {
    /// `images` has a batch for each backbone. Gives each camera's features, and then the fusion's extra vector.
    pub fn forward(&self, engine: &Engine, images: &[Tensor], touch: &[f32]) -> candle_core::Result<Vec<f32>> {
        let (mut views, mut features, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (Tower { backbone, keypoints, out }, images) in self.towers.iter().zip(images) {
            let maps = self.fuser.maps(engine, backbone, images)?;
            let pooled = keypoints.as_ref().map_or_else(|| Ok(maps.clone()), |points| points.forward(engine, &maps))?;
            let vectors = out.forward(&pooled)?;
            features.push(vectors.reshape((1, 1, (), vectors.dim(3)?))?);
            views.push(View { images, maps });
        }
        if !features.is_empty() {
            for part in self.fuser.fuse(engine, Tensor::cat(&features, 2)?, &views, touch)? {
                values.extend(part.flatten_all()?.to_vec1::<f32>()?);
            }
        }
        Ok(values)
    }
}
