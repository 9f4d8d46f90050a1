//! BC-MLP: a perceptron from the history's vectors to all rows of a plan.

use candle_core::Tensor;
use rgbs_kernels::{Activation, Conv};
use serde::Deserialize;

use crate::Result;
use crate::config::{Config, MAX_HORIZON, MAX_WIDTH, within};
use crate::layers::{Builder, Layer, row};

/// Its keys in `config.json`.
#[derive(Deserialize)]
pub struct Settings {
    pub chunk_size: usize,
    pub spatial_softmax_num_keypoints: usize,
    hidden_dims: Vec<usize>,
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        within("chunk_size", self.chunk_size, MAX_HORIZON)?;
        within("spatial_softmax_num_keypoints", self.spatial_softmax_num_keypoints, MAX_WIDTH)?;
        self.hidden_dims.iter().try_for_each(|&width| within("hidden_dims", width, MAX_WIDTH).map(drop))
    }
}

pub struct Mlp<L>(Vec<L>);

impl<L> Mlp<L> {
    pub fn build(builder: &mut impl Builder<Layer = L>, config: &Config, settings: &Settings) -> Result<Self> {
        let (mut layers, mut width) = (Vec::new(), config.shape.history * config.observation_width());
        for (index, &outputs) in settings.hidden_dims.iter().enumerate() {
            let layer = Layer::linear(format!("model.hidden.{index}"), width, outputs);
            layers.push(builder.layer(layer.then(Activation::Relu))?);
            width = outputs;
        }
        let actions = settings.chunk_size * config.shape.action_dim;
        layers.push(builder.layer(Layer::linear("model.action_head".into(), width, actions))?);
        Ok(Self(layers))
    }
}

impl Mlp<Conv> {
    /// `history` is oldest first.
    pub fn forward(&self, history: &[f32]) -> candle_core::Result<Tensor> {
        self.0.iter().try_fold(row(history.iter().copied(), self.0[0].device())?, |x, layer| layer.forward(&x))
    }
}
