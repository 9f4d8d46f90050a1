//! ACT's transformer, from one observation's vector to all rows of a plan. Sequences are `[1, 1, rows, channels]`.

use std::f32::consts::TAU;

use candle_core::Tensor;
use rgbs_kernels::{Activation, Conv, Engine, Extras, Window};
use serde::Deserialize;

use crate::Result;
use crate::attention::Attention;
use crate::config::{Config, MAX_HORIZON, MAX_WIDTH, require, within};
use crate::layers::{Builder, Layer, row};

/// Attention takes time as their square. Four cameras at 1920x1080 give half as many.
const MAX_TOKENS: usize = 16_384;
/// With a larger exponent LeRobot's weights overflow.
const MAX_ENSEMBLE_EXPONENT: f64 = 80.0;
/// Both are LeRobot's, for the positions of image tokens.
const POSITION_TEMPERATURE: f32 = 10_000.0;
const POSITION_EPSILON: f32 = 1e-6;

/// Its keys in `config.json`.
#[derive(Deserialize)]
pub struct Settings {
    pub chunk_size: usize,
    pub dim_model: usize,
    pub temporal_ensemble_coeff: Option<f64>,
    /// Only the plugin has it.
    patch_size: Option<usize>,
    replace_final_stride_with_dilation: bool,
    pre_norm: bool,
    n_heads: usize,
    dim_feedforward: usize,
    feedforward_activation: String,
    n_encoder_layers: usize,
    n_decoder_layers: usize,
    latent_dim: usize,
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        let Self { dim_model, n_heads, feedforward_activation: activation, .. } = self;
        within("chunk_size", self.chunk_size, MAX_HORIZON)?;
        for (key, size) in [
            ("dim_model", *dim_model),
            ("n_heads", *n_heads),
            ("dim_feedforward", self.dim_feedforward),
            ("n_encoder_layers", self.n_encoder_layers),
            ("n_decoder_layers", self.n_decoder_layers),
            ("latent_dim", self.latent_dim),
            ("patch_size", self.patch().kernel[0]),
        ] {
            within(key, size, MAX_WIDTH)?;
        }
        require(dim_model % n_heads == 0, "dim_model", dim_model, format!("a multiple of `n_heads`, {n_heads}"))?;
        let known = ["relu", "gelu"].contains(&activation.as_str());
        require(known, "feedforward_activation", activation, "\"relu\" or \"gelu\"")?;
        require(!self.replace_final_stride_with_dilation, "replace_final_stride_with_dilation", true, false)?;
        let coefficient = self.temporal_ensemble_coeff.unwrap_or(0.0);
        let least = -MAX_ENSEMBLE_EXPONENT / self.chunk_size as f64;
        require(coefficient >= least, "temporal_ensemble_coeff", coefficient, format!("null, or at least {least}"))
    }

    /// Those of its settings that must suit the rest of the file.
    pub fn check_with(&self, config: &Config) -> Result<()> {
        let (shape, tokens) = (&config.shape, config.feature_vectors());
        require(shape.history == 1, "n_obs_steps", shape.history, "1 for ACT")?;
        let stepwise = !shape.ensembles || shape.action_steps == 1;
        require(stepwise, "n_action_steps", shape.action_steps, "1 with `temporal_ensemble_coeff`")?;
        if shape.cameras.is_empty() {
            return Ok(());
        }
        require(self.dim_model.is_multiple_of(4), "dim_model", self.dim_model, "a multiple of 4")?;
        let expected = format!("1 to {MAX_TOKENS}, by the images' size, `backbone_stages` and `patch_size`");
        require((1..=MAX_TOKENS).contains(&tokens), "input_features", format_args!("{tokens} image tokens"), expected)
    }

    /// What one image token covers of the map.
    pub fn patch(&self) -> Window {
        let side = self.patch_size.unwrap_or(1);
        Window::square(side, side, 0)
    }
}

pub struct Act<L> {
    width: usize,
    pre_norm: bool,
    /// The latent's width, and its layer.
    latent: (usize, L),
    /// Each part of an observation's vector in turn: its length, and the layer that makes a token of it.
    state: (usize, L),
    features: usize,
    extra: Option<(usize, L)>,
    environment: Option<(usize, L)>,
    /// The rows and columns of a camera's tokens.
    grid: [usize; 2],
    vector_positions: Vec<f32>,
    row_positions: Vec<f32>,
    encoder: Vec<Block<L>>,
    encoder_norm: Option<Norm>,
    decoder: Vec<Block<L>>,
    decoder_norm: Norm,
    head: L,
}

/// A residual step, with a norm before or after it.
struct Block<L> {
    step: Step<L>,
    norm: Norm,
}

enum Step<L> {
    SelfAttention(Attention<L>),
    CrossAttention(Attention<L>),
    /// ReLU is part of the first layer, and GELU is not.
    FeedForward {
        layers: [L; 2],
        gelu: bool,
    },
}

struct Norm {
    scale: Vec<f32>,
    shift: Vec<f32>,
}

/// What no observation changes.
pub struct Constants {
    latent: Tensor,
    token_positions: Tensor,
    row_positions: Tensor,
    /// What the decoder's first block makes of its zeros.
    opening: Tensor,
}

impl<L> Act<L> {
    pub fn build(builder: &mut impl Builder<Layer = L>, config: &Config, settings: &Settings) -> Result<Self> {
        builder.for_training("model.vae_encoder");
        let (shape, width, rows) = (&config.shape, settings.dim_model, settings.chunk_size);
        let mut token = |name: &str, length| -> Result<_> {
            Ok((length, builder.layer(Layer::linear(format!("model.encoder_{name}_input_proj"), length, width))?))
        };
        let (latent, state) = (token("latent", settings.latent_dim)?, token("robot_state", shape.state_dim)?);
        let mut optional = |name, length: usize| (length > 0).then(|| token(name, length)).transpose();
        let extra = optional("extra", config.extra_width())?;
        let environment = optional("env_state", shape.environment_dim)?;
        let vectors = 2 + usize::from(environment.is_some());
        let tokens = vectors + config.feature_vectors() + usize::from(extra.is_some());
        let head = Layer::linear("model.action_head".into(), width, shape.action_dim).rows(rows);
        Ok(Self {
            width,
            pre_norm: settings.pre_norm,
            latent,
            state,
            features: config.feature_vectors() * width,
            extra,
            environment,
            grid: config.feature_grid(),
            vector_positions: builder.buffer("model.encoder_1d_feature_pos_embed.weight", &[vectors, width])?,
            row_positions: builder.buffer("model.decoder_pos_embed.weight", &[rows, width])?,
            encoder: Block::stack(builder, settings, "encoder", settings.n_encoder_layers, tokens, None)?,
            encoder_norm: settings.pre_norm.then(|| Norm::build(builder, "model.encoder.norm", width)).transpose()?,
            decoder: Block::stack(builder, settings, "decoder", settings.n_decoder_layers, rows, Some(tokens))?,
            decoder_norm: Norm::build(builder, "model.decoder.norm", width)?,
            head: builder.layer(head)?,
        })
    }
}

impl<L> Block<L> {
    /// The blocks of so many layers over `rows`. A decoder's also attend to a `memory` of so many tokens.
    fn stack(
        builder: &mut impl Builder<Layer = L>,
        settings: &Settings,
        stack: &str,
        layers: usize,
        rows: usize,
        memory: Option<usize>,
    ) -> Result<Vec<Self>> {
        let (width, hidden, mut blocks) = (settings.dim_model, settings.dim_feedforward, Vec::new());
        for layer in 0..layers {
            let name = format!("model.{stack}.layers.{layer}");
            let linear = |part: &str, inputs, outputs| Layer::linear(format!("{name}.{part}"), inputs, outputs);
            let mut attention = |part: &str, items| {
                let third = |index| Layer::attention_input(&format!("{name}.{part}"), width, index);
                let out = linear(&format!("{part}.out_proj"), width, width).rows(rows);
                let layers = [third(0).rows(rows), third(1).rows(items), third(2).rows(items), out];
                Attention::build(builder, layers, settings.n_heads)
            };
            let mut steps = vec![Step::SelfAttention(attention("self_attn", rows)?)];
            steps.extend(memory.map(|items| attention("multihead_attn", items)).transpose()?.map(Step::CrossAttention));
            let gelu = settings.feedforward_activation == "gelu";
            let first = linear("linear1", width, hidden).then(if gelu { Activation::None } else { Activation::Relu });
            let [first, second] = [first, linear("linear2", hidden, width)].map(|part| builder.layer(part.rows(rows)));
            steps.push(Step::FeedForward { layers: [first?, second?], gelu });
            for (index, step) in (1..).zip(steps) {
                blocks.push(Self { step, norm: Norm::build(builder, &format!("{name}.norm{index}"), width)? });
            }
        }
        Ok(blocks)
    }
}

impl Norm {
    fn build(builder: &mut impl Builder, name: &str, width: usize) -> Result<Self> {
        let [scale, shift] = ["weight", "bias"].map(|part| builder.buffer(&format!("{name}.{part}"), &[width]));
        Ok(Self { scale: scale?, shift: shift? })
    }

    fn forward(&self, engine: &Engine, x: &Tensor) -> candle_core::Result<Tensor> {
        engine.layer_norm(x, &self.scale, &self.shift)
    }
}

impl Act<Conv> {
    pub fn constants(&self, engine: &Engine) -> candle_core::Result<Constants> {
        let cameras = image_positions(self.grid, self.width).into_iter().cycle().take(self.features);
        let extra = self.extra.iter().flat_map(|_| vec![0.0; self.width]);
        let positions: Vec<_> = self.vector_positions.iter().copied().chain(cameras).chain(extra).collect();
        let (rows, (length, latent)) = (self.sequence(&self.row_positions)?, &self.latent);
        Ok(Constants {
            latent: latent.forward(&row(vec![0.0; *length], engine.device())?)?,
            token_positions: self.sequence(&positions)?,
            opening: self.run(engine, &self.decoder[..1], rows.zeros_like()?, &rows, None)?,
            row_positions: rows,
        })
    }

    pub fn forward(&self, engine: &Engine, constants: &Constants, observation: &[f32]) -> candle_core::Result<Tensor> {
        let Constants { latent, token_positions, row_positions, opening } = constants;
        let (state, rest) = observation.split_at(self.state.0);
        let (features, rest) = rest.split_at(self.features);
        let (extra, environment) = rest.split_at(self.extra.as_ref().map_or(0, |(length, _)| *length));
        let token = |(_, layer): &(usize, Conv), values: &[f32]| layer.forward(&row(values.to_vec(), engine.device())?);
        let tokens = [
            Some(Ok(latent.clone())),
            Some(token(&self.state, state)),
            self.environment.as_ref().map(|layer| token(layer, environment)),
            (!features.is_empty()).then(|| self.sequence(features)),
            self.extra.as_ref().map(|layer| token(layer, extra)),
        ];
        let tokens = Tensor::cat(&tokens.into_iter().flatten().collect::<Result<Vec<_>, _>>()?, 2)?;
        let mut memory = self.run(engine, &self.encoder, tokens, token_positions, None)?;
        if let Some(norm) = &self.encoder_norm {
            memory = norm.forward(engine, &memory)?;
        }
        let keys = (&memory + token_positions)?;
        let rows = self.run(engine, &self.decoder[1..], opening.clone(), row_positions, Some([&keys, &memory]))?;
        self.head.forward(&self.decoder_norm.forward(engine, &rows)?)
    }

    /// `memory` is the keys and the values for cross-attention. Positions go into queries and keys, never values.
    fn run(
        &self,
        engine: &Engine,
        blocks: &[Block<Conv>],
        mut x: Tensor,
        positions: &Tensor,
        memory: Option<[&Tensor; 2]>,
    ) -> candle_core::Result<Tensor> {
        for Block { step, norm } in blocks {
            let (input, residual) = (if self.pre_norm { norm.forward(engine, &x)? } else { x.clone() }, Some(&x));
            let sum = match step {
                Step::SelfAttention(attention) => {
                    let placed = (&input + positions)?;
                    attention.forward(engine, &placed, &placed, &input, residual)?
                }
                Step::CrossAttention(attention) => {
                    let [keys, values] = memory.expect("a decoder's layer starts with self-attention");
                    attention.forward(engine, &(&input + positions)?, keys, values, residual)?
                }
                Step::FeedForward { layers: [first, second], gelu } => {
                    let hidden = first.forward(&input)?;
                    let hidden = if *gelu { hidden.gelu_erf()? } else { hidden };
                    second.forward_with(&hidden, Extras { residual, film: None })?
                }
            };
            x = if self.pre_norm { sum } else { norm.forward(engine, &sum)? };
        }
        Ok(x)
    }

    fn sequence(&self, values: &[f32]) -> candle_core::Result<Tensor> {
        Tensor::from_slice(values, (1, 1, values.len() / self.width, self.width), self.head.device())
    }
}

/// One camera's tokens, row by row. Half of each token's values are waves of its row, and half of its column.
fn image_positions([rows, columns]: [usize; 2], width: usize) -> Vec<f32> {
    let half = width / 2;
    let waves = move |at: usize, count: usize| {
        let turn = (at + 1) as f32 / (count as f32 + POSITION_EPSILON) * TAU;
        (0..half).map(move |channel| {
            let angle = turn / POSITION_TEMPERATURE.powf((channel / 2 * 2) as f32 / half as f32);
            if channel % 2 == 0 { angle.sin() } else { angle.cos() }
        })
    };
    (0..rows * columns).flat_map(|at| waves(at / columns, rows).chain(waves(at % columns, columns))).collect()
}
