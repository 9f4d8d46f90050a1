//! The layer that networks are written in: a convolution with everything that follows it.

use candle_core::{DType, Device, Result, Tensor, bail};

use crate::direct::Direct;
use crate::finish::{Finish, NORM_EPSILON};
use crate::method::Method;
use crate::operation::{Maps, apply, with_values};
use crate::plain::Plain;
use crate::sink::Epilogue;
use crate::winograd::Winograd;
use crate::{Activation, Backend, Engine, Norm, Precision, Window};

/// `filters(first, weights)` fills in whole output channels from `first` on, as `[output][input][tap]`. Threads
/// call it for a few channels at a time, so a layer's weights are never all in memory before they are packed.
pub type Filters<'a> = &'a (dyn Fn(usize, &mut [f32]) -> Result<()> + Sync);

#[derive(Clone)]
pub struct ConvSpec<'a> {
    pub inputs: usize,
    pub outputs: usize,
    pub window: Window,
    pub filters: Filters<'a>,
    pub precision: Precision,
    pub bias: Option<Vec<f32>>,
    pub norm: Norm,
    pub activation: Activation,
    /// The batch, height and width of the usual input. It picks the kernel; any other size works too.
    pub usual_input: [usize; 3],
}

/// The operands that change from call to call.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    /// A shift per channel, or a scale per channel followed by a shift.
    pub film: Option<&'a Tensor>,
    /// Of the output's shape.
    pub residual: Option<&'a Tensor>,
}

/// Convolution, bias, norm, Mish, FiLM, residual, ReLU: in that order, and each but the first optional.
pub struct Conv {
    engine: Engine,
    inputs: usize,
    outputs: usize,
    window: Window,
    layer: Layer,
}

enum Layer {
    Fused(Fused),
    Plain(Plain),
}

struct Fused {
    kernel: Kernel,
    bias: Vec<f32>,
    norm: Norm,
    activation: Activation,
}

enum Kernel {
    Direct(Direct),
    Winograd(Winograd),
}

impl ConvSpec<'_> {
    fn check(&self) -> Result<()> {
        let Self { inputs, outputs, window, .. } = *self;
        if inputs * outputs * window.taps() == 0 || window.stride.contains(&0) {
            bail!("a layer cannot have {inputs} inputs, {outputs} outputs and {window:?}");
        }
        let (groups, vectors) = match &self.norm {
            Norm::None => (1, vec![]),
            Norm::Batch { scale, shift, mean, variance } => (1, vec![scale, shift, mean, variance]),
            Norm::Group { groups, scale, shift } => (*groups, vec![scale, shift]),
        };
        if !outputs.is_multiple_of(groups) || vectors.into_iter().chain(&self.bias).any(|v| v.len() != outputs) {
            bail!("the bias or the norm does not fit {outputs} outputs");
        }
        Ok(())
    }
}

impl Conv {
    /// Packs the weights for the fastest kernel, or copies them to the engine's device.
    pub fn new(engine: &Engine, spec: ConvSpec) -> Result<Self> {
        spec.check()?;
        Self::with_method(engine, Method::fastest(engine.isa, &spec), spec)
    }

    pub(crate) fn with_method(engine: &Engine, method: Method, spec: ConvSpec) -> Result<Self> {
        let ConvSpec { inputs, outputs, window, .. } = spec;
        let layer = match engine.backend {
            Backend::Cpu => Layer::Fused(Fused::new(engine, method, spec)?),
            Backend::Plain | Backend::Cuda => Layer::Plain(Plain::new(&spec, &engine.device, DType::F32)?),
        };
        Ok(Self { engine: engine.clone(), inputs, outputs, window, layer })
    }

    /// Where its operands must be.
    pub fn device(&self) -> &Device {
        &self.engine.device
    }

    /// The size of the weights that a call reads.
    pub fn packed_bytes(&self) -> usize {
        match &self.layer {
            Layer::Fused(Fused { kernel: Kernel::Direct(kernel), .. }) => kernel.weights.bytes(),
            Layer::Fused(Fused { kernel: Kernel::Winograd(kernel), .. }) => kernel.weights.bytes(),
            Layer::Plain(layer) => layer.bytes(),
        }
    }

    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        self.forward_with(input, Extras::default())
    }

    pub fn forward_with(&self, input: &Tensor, extras: Extras) -> Result<Tensor> {
        let (batch, height, width, channels) = input.dims4()?;
        let ([height, width], outputs) = (self.window.output_size([height, width]), self.outputs);
        let shape = [batch, height, width, outputs];
        if channels != self.inputs || height * width == 0 {
            bail!("an input of {:?} does not fit {} channels and {:?}", input.dims(), self.inputs, self.window);
        }
        if let Some(residual) = extras.residual.filter(|residual| residual.dims() != shape) {
            bail!("a residual of {:?} does not fit an output of {shape:?}", residual.dims());
        }
        if let Some(film) = extras.film.filter(|film| ![outputs, 2 * outputs].contains(&film.elem_count())) {
            bail!("FiLM values of {:?} do not fit {outputs} channels", film.dims());
        }
        let layer = match &self.layer {
            Layer::Fused(layer) => layer,
            Layer::Plain(layer) => return layer.forward(input, extras),
        };
        with_values(extras.film, |film| {
            with_values(extras.residual, |residual| {
                apply("packed-conv", input, &|input| {
                    Ok((layer.run(&self.engine, input, film, residual), shape.as_slice().into()))
                })
            })
        })
    }
}

impl Fused {
    fn new(engine: &Engine, method: Method, spec: ConvSpec) -> Result<Self> {
        let outputs = spec.outputs;
        let (mut gains, mut bias) = (vec![1.0; outputs], spec.bias.clone().unwrap_or_else(|| vec![0.0; outputs]));
        if let Norm::Batch { scale, shift, mean, variance } = &spec.norm {
            for c in 0..outputs {
                gains[c] = (f64::from(scale[c]) / (f64::from(variance[c]) + NORM_EPSILON).sqrt()) as f32;
                bias[c] = (bias[c] - mean[c]).mul_add(gains[c], shift[c]);
            }
        }
        let kernel = match method {
            Method::Direct(format) => Kernel::Direct(Direct::new(engine, &spec, &gains, format)?),
            Method::Winograd => Kernel::Winograd(Winograd::new(engine, &spec, &gains)?),
        };
        Ok(Self { kernel, bias, norm: spec.norm, activation: spec.activation })
    }

    fn run(&self, engine: &Engine, input: Maps, film: Option<&[f32]>, residual: Option<&[f32]>) -> Vec<f32> {
        let Self { kernel, bias, norm, activation } = self;
        let convolve = |residual, floor| match kernel {
            Kernel::Direct(kernel) => kernel.run(engine, input, Epilogue { bias, residual, floor }),
            Kernel::Winograd(kernel) => kernel.run(engine, input, Epilogue { bias, residual, floor }),
        };
        if !matches!(norm, Norm::Group { .. }) && *activation != Activation::Mish && film.is_none() {
            return convolve(residual, activation.floor());
        }
        let mut values = convolve(None, Activation::None.floor());
        let finish = Finish { norm, activation: *activation, film, residual, channels: bias.len() };
        finish.run(engine, &mut values, input.batch);
        values
    }
}
