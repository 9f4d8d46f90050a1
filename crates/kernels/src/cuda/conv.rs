//! Packs a layer's weights for conv.cuh, and runs it and norm.cuh.

use std::sync::OnceLock;

use candle_core::{Result, Tensor, bail};
use half::bf16;

use super::{Address, Gpu, Sweep};
use crate::finish::NORM_EPSILON;
use crate::{Activation, ConvSpec, Engine, Extras, Norm, Precision, Window};

/// For f32 and for bf16: the kernels whose blocks have each of `SIDES` tiles a side.
pub const KERNELS: [[&str; 3]; 2] = [["Floats1", "Floats2", "Floats4"], ["Halves1", "Halves2", "Halves4"]];
const SIDES: [usize; 3] = [1, 2, 4];
const TILE_OUTPUTS: usize = 16;
const TILE_PIXELS: usize = 8;
const STEP_INPUTS: usize = 16;
/// The channels that a lane reads at once.
const QUAD: usize = 4;

pub struct GpuConv {
    /// Words of one f32 or two bf16.
    weights: Tensor,
    halved: bool,
    steps: usize,
    window: Window,
    bias: Tensor,
    /// The groups, the scale and the shift.
    norm: Option<(usize, Tensor, Tensor)>,
    activation: Activation,
}

#[repr(C)]
struct Tail {
    scales: [Address; 2],
    shifts: [Address; 2],
    residual: Address,
    mish: u32,
    floor: f32,
}

const NO_TAIL: Tail = Tail { scales: [0; 2], shifts: [0; 2], residual: 0, mish: 0, floor: f32::NEG_INFINITY };

#[repr(C)]
struct Convolution {
    /// The weights, bias, input and output.
    addresses: [Address; 4],
    tail: Tail,
    sweep: Sweep,
    /// The pixels, quads, outputs and steps.
    sizes: [u32; 4],
}

#[repr(C)]
struct GroupNorm {
    /// The values, scale and shift.
    addresses: [Address; 3],
    tail: Tail,
    /// The pixels of an image, the channels, and those of a group.
    sizes: [u32; 3],
    epsilon: f32,
}

impl GpuConv {
    pub fn new(engine: &Engine, spec: &ConvSpec) -> Result<Self> {
        let ConvSpec { inputs, outputs, window, activation, precision, filters, .. } = *spec;
        if precision == Precision::Int8 {
            bail!("int8 runs on the `cpu` device only; choose f32 or bf16");
        }
        let (halved, taps, padded) = (precision == Precision::Bf16, window.taps(), inputs.next_multiple_of(QUAD));
        let ((gains, bias), steps) = (spec.folded(), (taps * padded).div_ceil(STEP_INPUTS));
        let (length, failure) = (steps * STEP_INPUTS, OnceLock::new());
        let tile_words = TILE_OUTPUTS * length / if halved { 2 } else { 1 };
        let mut words = vec![0.0; outputs.div_ceil(TILE_OUTPUTS) * tile_words];
        engine.pool.for_each_chunk(&mut words, tile_words, &|tile, words| {
            let first = tile * TILE_OUTPUTS;
            let mut stored = vec![0.0; TILE_OUTPUTS.min(outputs - first) * inputs * taps];
            if let Err(error) = filters(first, &mut stored) {
                failure.get_or_init(|| error);
            }
            let mut by_tap = vec![0.0; TILE_OUTPUTS * length];
            for ((to, filter), gain) in by_tap.chunks_mut(length).zip(stored.chunks(inputs * taps)).zip(&gains[first..])
            {
                for (input, weights) in filter.chunks(taps).enumerate() {
                    weights.iter().enumerate().for_each(|(tap, weight)| to[tap * padded + input] = weight * gain);
                }
            }
            deal_to_lanes(&by_tap, halved, words);
        });
        if let Some(error) = failure.into_inner() {
            return Err(error);
        }
        let vector = |values: &[f32]| Tensor::new(values, engine.device());
        let norm = match &spec.norm {
            Norm::Group { groups, scale, shift } => Some((*groups, vector(scale)?, vector(shift)?)),
            Norm::None | Norm::Batch { .. } => None,
        };
        Ok(Self { weights: vector(&words)?, halved, steps, window, bias: vector(&bias)?, norm, activation })
    }

    pub fn bytes(&self) -> usize {
        self.weights.elem_count() * size_of::<f32>()
    }

    /// The caller has checked every operand's shape against the layer's and the output's.
    pub fn forward(&self, gpu: &Gpu, input: &Tensor, extras: Extras, shape: [usize; 4]) -> Result<Tensor> {
        let (mut input, [batch, height, width, outputs]) = (input.contiguous()?, shape);
        let channels = input.dim(3)?;
        if channels % QUAD != 0 || !gpu.address(&input)?.is_multiple_of(size_of::<[f32; QUAD]>() as u64) {
            input = gpu.join(&input, None, channels.next_multiple_of(QUAD))?;
        }
        let mut tail =
            Tail { mish: (self.activation == Activation::Mish).into(), floor: self.activation.floor(), ..NO_TAIL };
        for (index, part) in extras.film.into_iter().flatten().enumerate() {
            let (first, scales) = (gpu.address(part)?, part.elem_count() - outputs);
            tail.scales[index] = if scales > 0 { first } else { 0 };
            tail.shifts[index] = first + (scales * size_of::<f32>()) as u64;
        }
        let residual = extras.residual.map(Tensor::contiguous).transpose()?;
        tail.residual = residual.as_ref().map_or(Ok(0), |residual| gpu.address(residual))?;

        let (output, pixels) = (gpu.output(&shape)?, batch * height * width);
        let blocks =
            |size: usize| [pixels.div_ceil(SIDES[size] * TILE_PIXELS), outputs.div_ceil(SIDES[size] * TILE_OUTPUTS)];
        // Larger blocks read less, as long as there are enough of them to occupy most processors.
        let size = (1..SIDES.len()).rfind(|&size| {
            let [along, across] = blocks(size);
            pixels >= SIDES[size] * TILE_PIXELS && 3 * along * across >= 2 * gpu.processors
        });
        let (size, values) = (size.unwrap_or(0), gpu.address(&output)?);
        let (tail, after_norm) = if self.norm.is_some() { (NO_TAIL, tail) } else { (tail, NO_TAIL) };
        let convolution = Convolution {
            addresses: [gpu.address(&self.weights)?, gpu.address(&self.bias)?, gpu.address(&input)?, values],
            tail,
            sweep: Sweep::new(self.window, [input.dim(1)?, input.dim(2)?]),
            sizes: [pixels, channels.div_ceil(QUAD), outputs, self.steps].map(|size| size as u32),
        };
        // SAFETY: the struct mirrors conv.cuh's, the weights were packed for these sizes, and the caller checked the rest.
        unsafe { gpu.launch(KERNELS[usize::from(self.halved)][size], blocks(size), convolution)? };
        if let Some((groups, scale, shift)) = &self.norm {
            let norm = GroupNorm {
                addresses: [values, gpu.address(scale)?, gpu.address(shift)?],
                tail: after_norm,
                sizes: [height * width, outputs, outputs / groups].map(|size| size as u32),
                epsilon: NORM_EPSILON as f32,
            };
            // SAFETY: likewise for norm.cuh's, and the layer's spec was checked to have whole groups.
            unsafe { gpu.launch("group_norm", [batch, *groups], norm)? };
        }
        Ok(output)
    }
}

/// From a tile's filters to the four words that each lane hands the tensor cores: for an output and the eighth after
/// it, two neighbouring weights or pairs of them. An f32 step is two such parts.
fn deal_to_lanes(filters: &[f32], halved: bool, words: &mut [f32]) {
    let (length, parts) = (filters.len() / TILE_OUTPUTS, if halved { 1 } else { 2 });
    let half = |weight: f32| u32::from(bf16::from_f32(weight).to_bits());
    for (index, lanes) in words.chunks_mut(32 * 4).enumerate() {
        for (lane, words) in lanes.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let first = lane / 4 * length + index / parts * STEP_INPUTS + lane % 4 * QUAD + index % parts * 2;
            *words = std::array::from_fn(|word| {
                let (run, second) = (&filters[first + word % 2 * 8 * length..], word / 2);
                if halved {
                    f32::from_bits(half(run[2 * second]) | half(run[2 * second + 1]) << 16)
                } else {
                    run[second]
                }
            });
        }
    }
}
