//! Each fast layer against the same layer in stock Candle operations, in f64, on every instruction set of this machine.

use candle_core::{DType, Device, Result, Tensor};
use half::bf16;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::finish::NORM_EPSILON;
use crate::method::{Format, Method};
use crate::plain::{self, Plain};
use crate::quantise::{self, BLOCK_CHANNELS};
use crate::{Activation, Backend, Conv, ConvSpec, Engine, Extras, Isa, Norm, Precision, Window};

const FORMATS: [Format; 4] = [Format::Floats, Format::Halves, Format::Pairs, Format::Bytes];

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

fn wide(tensor: &Tensor) -> Result<Tensor> {
    tensor.to_dtype(DType::F64)
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    tensor.flatten_all()?.to_vec1()
}

/// The largest difference, beside the twin's largest value.
fn error(result: &Tensor, twin: &Tensor) -> Result<f64> {
    assert_eq!(result.dims(), twin.dims());
    assert!(values(result)?.iter().all(|value| value.is_finite()));
    let largest = |tensor: Tensor| tensor.abs()?.max_all()?.to_scalar::<f64>();
    Ok(largest((wide(result)? - twin)?)? / largest(twin.clone())?.max(1.0))
}

/// The result must be near the twin's, and the same to the bit on one thread and on three.
fn compare(isas: Vec<Isa>, twin: &Tensor, tolerance: f64, fast: impl Fn(&Engine) -> Result<Tensor>) -> Result<()> {
    assert!(!isas.is_empty());
    for isa in isas {
        let (alone, shared) = (fast(&Engine::new(isa, 1)?)?, fast(&Engine::new(isa, 3)?)?);
        assert_eq!(values(&alone)?, values(&shared)?);
        let error = error(&alone, twin)?;
        assert!(error < tolerance, "{}: off by {error:e}", isa.name());
    }
    Ok(())
}

fn isas_for(format: Format) -> Vec<Isa> {
    Isa::available().into_iter().filter(|isa| format != Format::Pairs || isa.traits().pairs).collect()
}

fn reader(weights: &[f32], outputs: usize) -> impl Fn(usize, &mut [f32]) -> Result<()> {
    move |first, filters| {
        filters.copy_from_slice(&weights[first * (weights.len() / outputs)..][..filters.len()]);
        Ok(())
    }
}

fn bare(inputs: usize, outputs: usize, window: Window, filters: crate::Filters) -> ConvSpec {
    let (precision, norm, activation) = (Precision::F32, Norm::None, Activation::None);
    ConvSpec { inputs, outputs, window, filters, precision, bias: None, norm, activation, usual_input: [1; 3] }
}

/// The inputs and the weights that a kernel really multiplies.
fn rounded(format: Format, x: &Tensor, weights: &[f32], taps: usize) -> Result<(Tensor, Vec<f32>)> {
    let (mut pixels, mut weights, inputs) = (values(x)?, weights.to_vec(), x.dim(3)?);
    let halve = |values: &mut [f32]| values.iter_mut().for_each(|value| *value = bf16::from_f32(*value).to_f32());
    match format {
        Format::Floats => {}
        Format::Halves => halve(&mut weights),
        Format::Pairs => [&mut pixels[..], &mut weights[..]].into_iter().for_each(halve),
        Format::Bytes => {
            pixels = pixels.chunks(inputs).flat_map(|pixel| quantise::rounded(pixel, false)).collect();
            for filter in weights.chunks_mut(inputs * taps) {
                for tap in 0..taps {
                    let run: Vec<_> = filter[tap..].iter().step_by(taps).copied().collect();
                    let run = quantise::rounded(&run, true);
                    filter[tap..].iter_mut().step_by(taps).zip(run).for_each(|(to, from)| *to = from);
                }
            }
        }
    }
    Ok((Tensor::from_vec(pixels, x.shape(), x.device())?, weights))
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

/// The twin gets the operands as the kernel rounds them, so that every format is held to f32's tolerance.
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
    let format = if let Method::Direct(format) = method { format } else { Format::Floats };
    let norm = match (case.norm, groups) {
        (1, _) if format == Format::Floats => {
            Norm::Batch { scale, shift, mean, variance: variance.iter().map(|v| v + 1.2).collect() }
        }
        // BatchNorm is folded in before rounding, which only a gain that is a power of two leaves as it was.
        (1, _) => {
            let scale = scale.iter().map(|scale| (2.0 * scale).round().exp2()).collect();
            Norm::Batch { scale, shift, mean, variance: vec![1.0 - NORM_EPSILON as f32; outputs] }
        }
        (2, Some(groups)) => Norm::Group { groups, scale, shift },
        _ => Norm::None,
    };

    let [height, width] = window.output_size([input[1], input[2]]);
    let film = (case.film > 0).then(|| random.tensor(&[case.film, outputs])).transpose()?;
    let residual = case.residual.then(|| random.tensor(&[input[0], height, width, outputs])).transpose()?;
    let (extras, filters) = (Extras { film: film.as_ref(), residual: residual.as_ref() }, reader(&weight, outputs));
    let spec = ConvSpec { bias, norm, activation, ..bare(inputs, outputs, window, &filters) };

    let (rounded_x, rounded_weight) = rounded(format, &x, &weight, window.taps())?;
    let rounded_filters = reader(&rounded_weight, outputs);
    let twin = Plain::new(&ConvSpec { filters: &rounded_filters, ..spec.clone() }, &Device::Cpu, DType::F64)?;
    let (film, residual) = (extras.film.map(wide).transpose()?, extras.residual.map(wide).transpose()?);
    let twin = twin.forward(&wide(&rounded_x)?, Extras { film: film.as_ref(), residual: residual.as_ref() })?;
    compare(isas_for(format), &twin, 2e-5, |engine| {
        Conv::with_method(engine, method, spec.clone())?.forward_with(&x, extras)
    })?;
    if format == Format::Floats {
        let plain = Conv::new(&Engine::open(Backend::Plain, 1)?, spec)?.forward_with(&x, extras)?;
        assert!(error(&plain, &twin)? < 1e-4);
    }
    Ok(())
}

fn formats() -> impl Strategy<Value = Method> {
    prop::sample::select(&FORMATS[..]).prop_map(Method::Direct)
}

fn images(channels: impl Strategy<Value = usize>) -> impl Strategy<Value = [usize; 4]> {
    (1..4_usize, 1..24_usize, 1..24_usize, channels).prop_map(<[usize; 4]>::from)
}

fn squares() -> impl Strategy<Value = Window> {
    (1..8_usize, 1..4_usize, 0..4_usize).prop_map(|(kernel, stride, padding)| Window::square(kernel, stride, padding))
}

fn sequences() -> impl Strategy<Value = ([usize; 4], Window)> {
    let channels = prop_oneof![3 => 1..200_usize, 1 => 500..700_usize];
    (1..3_usize, 1..30_usize, channels, 1..8_usize, 1..4_usize, 0..4_usize, any::<bool>()).prop_map(
        |(batch, rows, channels, kernel, stride, padding, transposed)| {
            ([batch, 1, rows, channels], Window { transposed, ..Window::line(kernel, stride, padding) })
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn sequence_convolutions_match(case in cases(sequences()), method in formats()) {
        check_conv(&case, method)?;
    }

    #[test]
    fn image_convolutions_match(case in cases((images(9..80_usize), squares())), method in formats()) {
        check_conv(&case, method)?;
    }

    #[test]
    fn thin_convolutions_match(case in cases((images(1..9_usize), squares())), method in formats()) {
        check_conv(&case, method)?;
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
        let window = Window::square(kernel, stride, padding);
        let twin = plain::max_pool(&wide(&x)?, window)?;
        compare(Isa::available(), &twin, f64::MIN_POSITIVE, |engine| engine.max_pool(&x, window))?;
    }

    #[test]
    fn spatial_softmax_matches(shape in images(1..40_usize), sharpness in 0.1..200.0, seed: u64) {
        let ([_, height, width, _], mut random) = (shape, Random(seed));
        let (x, grid) = ((random.tensor(&shape)? * sharpness)?, random.values(2 * height * width));
        let twin = plain::spatial_softmax(&wide(&x)?, &grid)?;
        compare(Isa::available(), &twin, 1e-5, |engine| engine.spatial_softmax(&x, &grid))?;
    }

    #[test]
    fn layer_norm_matches(shape in images(1..140_usize), offset in -3.0..3.0, seed: u64) {
        let mut random = Random(seed);
        let (x, scale, shift) = ((random.tensor(&shape)? + offset)?, random.values(shape[3]), random.values(shape[3]));
        let twin = plain::layer_norm(&wide(&x)?, &scale, &shift)?;
        compare(Isa::available(), &twin, 1e-4, |engine| engine.layer_norm(&x, &scale, &shift))?;
    }

    #[test]
    fn attention_matches(
        (count, items, heads, depth) in (1..80_usize, 1..150_usize, 1..4_usize, prop_oneof![1..40_usize, Just(131)]),
        sharpness in 0.1..100.0,
        seed: u64,
    ) {
        let mut random = Random(seed);
        let mut sequence = |rows| random.tensor(&[1, 1, rows, heads * depth]);
        let (queries, keys, values) = ((sequence(count)? * sharpness)?, sequence(items)?, sequence(items)?);
        let twin = plain::attention(&wide(&queries)?, &wide(&keys)?, &wide(&values)?, heads)?;
        compare(Isa::available(), &twin, 5e-5, |engine| engine.attention(&queries, &keys, &values, heads))?;
    }
}

/// A dot product is largest when its operands are parallel, and a pair's sum when they are also sparse.
#[test]
fn bytes_do_not_overflow_on_parallel_operands() -> Result<()> {
    let (mut random, mut vectors) = (Random(0), Vec::new());
    for (count, by_word) in (1..=BLOCK_CHANNELS).flat_map(|count| [(count, false), (count, true)]) {
        for (sign, noise) in [(1.0, 0.0), (-1.0, 0.05)] {
            let mut vector = [0.0; BLOCK_CHANNELS];
            for (index, value) in random.values(count).iter().enumerate() {
                let at = if by_word { index % 4 * 16 + index / 4 } else { index };
                vector[at] = sign + noise * value;
            }
            vectors.extend(vector);
        }
    }
    let count = vectors.len() / BLOCK_CHANNELS;
    let x = Tensor::from_slice(&vectors, (1, 1, count, BLOCK_CHANNELS), &Device::Cpu)?;
    let (rounded_x, weights) = rounded(Format::Bytes, &x, &vectors, 1)?;
    let weights = Tensor::from_vec(weights, (count, BLOCK_CHANNELS), &Device::Cpu)?;
    let twin = wide(&rounded_x)?.broadcast_matmul(&wide(&weights)?.t()?)?;
    let filters = reader(&vectors, count);
    let spec = bare(BLOCK_CHANNELS, count, Window::POINT, &filters);
    compare(Isa::available(), &twin, 1e-6, |engine| {
        Conv::with_method(engine, Method::Direct(Format::Bytes), spec.clone())?.forward(&x)
    })
}

#[test]
fn each_precision_keeps_its_error_and_its_size_whatever_the_scale() -> Result<()> {
    let (inputs, outputs, window, mut random) = (256, 64, Window::line(5, 1, 2), Random(0));
    // Cubes have heavy tails, and every run of channels gets another magnitude.
    let mut uneven = |count: usize, run: usize| -> Vec<f32> {
        let values = random.values(count).into_iter().enumerate();
        values.map(|(index, value)| value.powi(3) * 10_f32.powi((index / run % 7) as i32 - 3)).collect()
    };
    let (x, weights) = (uneven(6 * inputs, inputs), uneven(outputs * inputs * 5, inputs * 5));
    let (x, filters) = (Tensor::from_vec(x, (1, 1, 6, inputs), &Device::Cpu)?, reader(&weights, outputs));
    let spec = ConvSpec { usual_input: [1, 1, 6], ..bare(inputs, outputs, window, &filters) };
    let twin = Plain::new(&spec, &Device::Cpu, DType::F64)?.forward(&wide(&x)?, Extras::default())?;
    let length = |tensor: &Tensor| tensor.sqr()?.sum_all()?.sqrt()?.to_scalar::<f64>();
    let limits = [(Precision::F32, 1e-6, 4.0), (Precision::Bf16, 5e-3, 2.0), (Precision::Int8, 2.5e-2, 1.04)];
    for (precision, tolerance, bytes) in limits {
        let isas = Isa::available().into_iter().filter(|isa| precision != Precision::Int8 || isa.multiplies_bytes());
        let engines = isas.map(|isa| Engine::new(isa, 1));
        for engine in engines.chain((precision != Precision::Int8).then(|| Engine::open(Backend::Plain, 1))) {
            let engine = engine?;
            let conv = Conv::new(&engine, ConvSpec { precision, ..spec.clone() })?;
            let error = length(&(wide(&conv.forward(&x)?)? - &twin)?)? / length(&twin)?;
            assert!(error < tolerance, "{}, {precision}: off by {error:e}", engine.name());
            assert!(conv.packed_bytes() as f64 <= bytes * weights.len() as f64, "{}, {precision}", engine.name());
        }
    }
    Ok(())
}

#[test]
fn a_value_that_is_not_finite_reaches_the_output() -> Result<()> {
    let weights = Random(0).values(16 * 70);
    let filters = reader(&weights, 16);
    let spec = ConvSpec { activation: Activation::Relu, ..bare(70, 16, Window::POINT, &filters) };
    let plain = Conv::new(&Engine::open(Backend::Plain, 1)?, spec.clone())?;
    for (bad, at) in [(f32::NAN, 3), (f32::INFINITY, 69), (f32::NEG_INFINITY, 40)] {
        let mut x = vec![1.0; 70];
        x[at] = bad;
        let x = Tensor::from_vec(x, (1, 1, 1, 70), &Device::Cpu)?;
        let shows =
            |conv: &Conv| Ok::<_, candle_core::Error>(values(&conv.forward(&x)?)?.iter().any(|y| !y.is_finite()));
        assert!(shows(&plain)?);
        for (format, isa) in FORMATS.into_iter().flat_map(|f| isas_for(f).into_iter().map(move |isa| (f, isa))) {
            let conv = Conv::with_method(&Engine::new(isa, 1)?, Method::Direct(format), spec.clone())?;
            assert!(shows(&conv)?, "{}, {format:?} hid {bad}", isa.name());
        }
    }
    Ok(())
}

#[test]
fn operands_of_the_wrong_shape_are_errors() -> Result<()> {
    let (engine, mut random) = (Engine::new(Isa::best(), 1)?, Random(0));
    let weight = random.values(4 * 2 * 3);
    let filters = reader(&weight, 4);
    let spec = |inputs| bare(inputs, 4, Window::line(3, 1, 0), &filters);
    assert!(Conv::new(&engine, spec(0)).is_err());
    assert!(Conv::new(&engine, ConvSpec { filters: &|_, _| candle_core::bail!("unreadable"), ..spec(2) }).is_err());
    assert!(Conv::new(&Engine::open(Backend::Plain, 1)?, ConvSpec { precision: Precision::Int8, ..spec(2) }).is_err());
    let (conv, x, odd) = (Conv::new(&engine, spec(2))?, random.tensor(&[1, 1, 5, 2])?, random.tensor(&[3])?);
    assert_eq!(conv.forward(&x)?.dims(), [1, 1, 3, 4]);
    assert!(conv.forward(&random.tensor(&[1, 1, 5, 3])?).is_err());
    assert!(conv.forward(&random.tensor(&[1, 1, 2, 2])?).is_err());
    assert!(conv.forward(&x.to_dtype(DType::F64)?).is_err());
    assert!(conv.forward_with(&x, Extras { film: Some(&odd), residual: None }).is_err());
    assert!(conv.forward_with(&x, Extras { film: None, residual: Some(&x) }).is_err());
    Ok(())
}

#[test]
fn attention_and_layer_norm_refuse_wrong_shapes_and_keep_a_nan() -> Result<()> {
    let (good, wider) = (Random(0).tensor(&[1, 1, 3, 4])?, Random(0).tensor(&[1, 1, 3, 6])?);
    let bad = good.slice_assign(&[0..1, 0..1, 1..2, 2..3], &Tensor::full(f32::NAN, (1, 1, 1, 1), &Device::Cpu)?)?;
    for engine in [Engine::open(Backend::Cpu, 1)?, Engine::open(Backend::Plain, 1)?] {
        assert!([0, 3].iter().all(|&heads| engine.attention(&good, &good, &good, heads).is_err()));
        assert!(engine.attention(&good, &wider, &wider, 2).is_err());
        assert!(engine.attention(&good, &good, &wider, 2).is_err());
        assert!(engine.layer_norm(&wider, &[1.0; 4], &[0.0; 4]).is_err());
        for result in [engine.attention(&good, &bad, &good, 2)?, engine.layer_norm(&bad, &[1.0; 4], &[0.0; 4])?] {
            assert!(values(&result)?.iter().any(|value| value.is_nan()), "{}", engine.name());
        }
    }
    Ok(())
}
