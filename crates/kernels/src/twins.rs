//! Each fast layer against the same layer in stock Candle operations, in f64, on every instruction set of this machine.

use candle_core::{D, DType, Device, Result, Tensor};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{Activation, Conv, ConvSpec, Engine, Extras, Isa, Norm, Window};

const EPSILON: f64 = 1e-5;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Direct,
    Winograd,
}

/// Values spread evenly over -1 to 1.
struct Random(u64);

impl Random {
    fn values(&mut self, count: usize) -> Vec<f32> {
        let mut next = || {
            self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (self.0 >> 40) as f32 / (1 << 23) as f32 - 1.0
        };
        (0..count).map(|_| next()).collect()
    }

    fn tensor(&mut self, shape: &[usize]) -> Result<Tensor> {
        Tensor::from_vec(self.values(shape.iter().product()), shape, &Device::Cpu)
    }
}

fn wide(values: &[f32]) -> Result<Tensor> {
    Tensor::new(values, &Device::Cpu)?.to_dtype(DType::F64)
}

fn channels_first(maps: &Tensor) -> Result<Tensor> {
    maps.to_dtype(DType::F64)?.permute((0, 3, 1, 2))?.contiguous()
}

fn channels_last(maps: &Tensor) -> Result<Tensor> {
    maps.permute((0, 2, 3, 1))?.contiguous()
}

/// The result must be near the twin's, and the same to the bit on one thread and on three.
fn compare(twin: &Tensor, tolerance: f64, fast: impl Fn(&Engine) -> Result<Tensor>) -> Result<()> {
    let largest = |tensor: Tensor| tensor.abs()?.max_all()?.to_scalar::<f64>();
    for isa in Isa::available() {
        let (alone, shared) = (fast(&Engine::new(isa, 1)?)?, fast(&Engine::new(isa, 3)?)?);
        assert_eq!(alone.dims(), twin.dims());
        assert_eq!(alone.flatten_all()?.to_vec1::<f32>()?, shared.flatten_all()?.to_vec1::<f32>()?);
        let error = largest((alone.to_dtype(DType::F64)? - twin)?)? / largest(twin.clone())?.max(1.0);
        assert!(error < tolerance, "{}: off by {error:e}", isa.name());
    }
    Ok(())
}

#[derive(Clone, Debug)]
struct Case {
    input: [usize; 4],
    outputs: usize,
    window: Window,
    bias: bool,
    /// None, batch or group.
    norm: usize,
    activation: Activation,
    /// Values a channel.
    film: usize,
    residual: bool,
    seed: u64,
}

fn cases(layer: impl Strategy<Value = ([usize; 4], Window)>) -> impl Strategy<Value = Case> {
    let activation = prop::sample::select(&[Activation::None, Activation::Mish, Activation::Relu][..]);
    let film = prop::sample::select(&[0, 0, 1, 2][..]);
    (layer, 1..70_usize, any::<[bool; 2]>(), 0..3_usize, activation, film, any::<u64>())
        .prop_map(|((input, window), outputs, [bias, residual], norm, activation, film, seed)| Case {
            input,
            outputs,
            window,
            bias,
            norm,
            activation,
            film,
            residual,
            seed,
        })
        .prop_filter("the window must fit", |case| {
            !case.window.output_size([case.input[1], case.input[2]]).contains(&0)
        })
}

fn plain_conv(x: &Tensor, weight: &Tensor, outputs: usize, window: Window) -> Result<Tensor> {
    let (x, inputs) = (channels_first(x)?, x.dim(3)?);
    let Window { kernel, stride: [_, stride], padding: [_, padding], transposed } = window;
    let y = if transposed {
        // Without padding, since Candle's own size formula underflows on short inputs; padding only trims the ends.
        let whole = x.squeeze(2)?.conv_transpose1d(&weight.reshape((inputs, outputs, ()))?, 0, 0, stride, 1, 1)?;
        whole.narrow(2, padding, whole.dim(2)? - 2 * padding)?.unsqueeze(2)?
    } else if window == Window::line(kernel[1], stride, padding) && x.dim(2)? == 1 {
        x.squeeze(2)?.conv1d(&weight.reshape((outputs, inputs, ()))?, padding, stride, 1, 1)?.unsqueeze(2)?
    } else {
        x.conv2d(&weight.reshape((outputs, inputs, kernel[0], kernel[1]))?, padding, stride, 1, 1)?
    };
    channels_last(&y)
}

fn plain_norm(y: Tensor, norm: &Norm) -> Result<Tensor> {
    let (normed, scale, shift) = match norm {
        Norm::None => return Ok(y),
        Norm::Batch { scale, shift, mean, variance } => {
            (y.broadcast_sub(&wide(mean)?)?.broadcast_div(&(wide(variance)? + EPSILON)?.sqrt()?)?, scale, shift)
        }
        Norm::Group { groups, scale, shift } => {
            let first = channels_first(&y)?;
            let grouped = first.reshape((y.dim(0)?, *groups, ()))?;
            let centred = grouped.broadcast_sub(&grouped.mean_keepdim(2)?)?;
            let normed = centred.broadcast_div(&(centred.sqr()?.mean_keepdim(2)? + EPSILON)?.sqrt()?)?;
            (channels_last(&normed.reshape(first.shape())?)?, scale, shift)
        }
    };
    normed.broadcast_mul(&wide(scale)?)?.broadcast_add(&wide(shift)?)
}

fn check_conv(case: &Case, method: Method) -> Result<()> {
    let Case { input, outputs, window, activation, .. } = *case;
    let (inputs, mut random) = (input[3], Random(case.seed));
    let x = random.tensor(&input)?;
    let gain = (3.0 / (inputs * window.taps()) as f32).sqrt();
    let weight: Vec<_> = random.values(inputs * outputs * window.taps()).iter().map(|w| w * gain).collect();
    let [bias, scale, shift, mean, variance] = [(); 5].map(|()| random.values(outputs));
    let bias = case.bias.then_some(bias);
    // Groups of a few values are ill-conditioned, whoever normalises them.
    let groups = (1..=8).rfind(|groups| outputs % groups == 0 && outputs / groups >= 4);
    let norm = match (case.norm, groups) {
        (1, _) => Norm::Batch { scale, shift, mean, variance: variance.iter().map(|v| v + 1.2).collect() },
        (2, Some(groups)) => Norm::Group { groups, scale, shift },
        _ => Norm::None,
    };

    // One at a time: Candle's transposed convolution gives other results for a batch than for its items.
    let items = (0..input[0]).map(|item| plain_conv(&x.narrow(0, item, 1)?, &wide(&weight)?, outputs, window));
    let mut y = Tensor::cat(&items.collect::<Result<Vec<_>>>()?, 0)?;
    let film = (case.film > 0).then(|| random.tensor(&[case.film, outputs])).transpose()?;
    let residual = case.residual.then(|| random.tensor(y.dims())).transpose()?;
    if let Some(bias) = &bias {
        y = y.broadcast_add(&wide(bias)?)?;
    }
    y = plain_norm(y, &norm)?;
    if activation == Activation::Mish {
        y = (&y * (y.exp()? + 1.0)?.log()?.tanh()?)?;
    }
    if let Some(film) = &film {
        let film = film.to_dtype(DType::F64)?;
        if case.film == 2 {
            y = y.broadcast_mul(&film.get(0)?)?;
        }
        y = y.broadcast_add(&film.get(case.film - 1)?)?;
    }
    if let Some(residual) = &residual {
        y = (y + residual.to_dtype(DType::F64)?)?;
    }
    if activation == Activation::Relu {
        y = y.relu()?;
    }

    let usual_input = if method == Method::Winograd { [1, 64, 64] } else { [1; 3] };
    compare(&y, 1e-5, |engine| {
        let (bias, norm) = (bias.clone(), norm.clone());
        let conv = Conv::new(
            engine,
            ConvSpec { inputs, outputs, window, weight: &weight, bias, norm, activation, usual_input },
        )?;
        assert_eq!(conv.is_winograd(), method == Method::Winograd);
        conv.forward_with(&x, Extras { film: film.as_ref(), residual: residual.as_ref() })
    })
}

fn images(channels: impl Strategy<Value = usize>) -> impl Strategy<Value = [usize; 4]> {
    (1..4_usize, 1..24_usize, 1..24_usize, channels).prop_map(<[usize; 4]>::from)
}

fn squares() -> impl Strategy<Value = Window> {
    (1..8_usize, 1..4_usize, 0..4_usize).prop_map(|(kernel, stride, padding)| Window::square(kernel, stride, padding))
}

fn sequences() -> impl Strategy<Value = ([usize; 4], Window)> {
    (1..3_usize, 1..30_usize, 1..300_usize, 1..8_usize, 1..4_usize, 0..4_usize, any::<bool>()).prop_map(
        |(batch, rows, channels, kernel, stride, padding, transposed)| {
            ([batch, 1, rows, channels], Window { transposed, ..Window::line(kernel, stride, padding) })
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn sequence_convolutions_match(case in cases(sequences())) {
        check_conv(&case, Method::Direct)?;
    }

    #[test]
    fn image_convolutions_match(case in cases((images(9..20_usize), squares()))) {
        check_conv(&case, Method::Direct)?;
    }

    #[test]
    fn thin_convolutions_match(case in cases((images(1..9_usize), squares()))) {
        check_conv(&case, Method::Direct)?;
    }

    #[test]
    fn winograd_convolutions_match(
        case in cases((images(prop::sample::select(&[16, 48, 144][..])), Just(Window::square(3, 1, 1))))
    ) {
        check_conv(&case, Method::Winograd)?;
    }

    #[test]
    fn max_pool_matches(shape in images(1..140_usize), kernel in 1..4_usize, stride in 1..4_usize, seed: u64) {
        let (x, padding) = (Random(seed).tensor(&shape)?, (kernel - 1) / 2);
        prop_assume!(shape[1].min(shape[2]) + 2 * padding >= kernel);
        // Repeating the edge adds no new maximum.
        let padded = channels_first(&x)?.pad_with_same(2, padding, padding)?.pad_with_same(3, padding, padding)?;
        let twin = channels_last(&padded.max_pool2d_with_stride(kernel, stride)?)?;
        compare(&twin, f64::MIN_POSITIVE, |engine| engine.max_pool(&x, Window::square(kernel, stride, padding)))?;
    }

    #[test]
    fn spatial_softmax_matches(shape in images(1..40_usize), sharpness in 0.1..200.0, seed: u64) {
        let ([batch, height, width, channels], mut random) = (shape, Random(seed));
        let (x, grid) = ((random.tensor(&shape)? * sharpness)?, random.values(2 * height * width));
        let weights = channels_first(&x)?.reshape((batch * channels, ()))?.exp()?;
        let points = weights.broadcast_div(&weights.sum_keepdim(D::Minus1)?)?.matmul(&wide(&grid)?.reshape(((), 2))?)?;
        compare(&points.reshape((batch, 1, 1, ()))?, 1e-5, |engine| engine.spatial_softmax(&x, &grid))?;
    }
}

#[test]
fn operands_of_the_wrong_shape_are_errors() -> Result<()> {
    let (engine, mut random) = (Engine::new(Isa::best(), 1)?, Random(0));
    let weight = random.values(4 * 2 * 3);
    let spec = |inputs| ConvSpec {
        inputs,
        outputs: 4,
        window: Window::line(3, 1, 0),
        weight: &weight,
        bias: None,
        norm: Norm::None,
        activation: Activation::None,
        usual_input: [1; 3],
    };
    assert!(Conv::new(&engine, spec(3)).is_err());
    let (conv, x, odd) = (Conv::new(&engine, spec(2))?, random.tensor(&[1, 1, 5, 2])?, random.tensor(&[3])?);
    assert_eq!(conv.forward(&x)?.dims(), [1, 1, 3, 4]);
    assert!(conv.forward(&random.tensor(&[1, 1, 5, 3])?).is_err());
    assert!(conv.forward(&random.tensor(&[1, 1, 2, 2])?).is_err());
    assert!(conv.forward(&x.to_dtype(DType::F64)?).is_err());
    assert!(conv.forward_with(&x, Extras { film: Some(&odd), residual: None }).is_err());
    assert!(conv.forward_with(&x, Extras { film: None, residual: Some(&x) }).is_err());
    Ok(())
}
