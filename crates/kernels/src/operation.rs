//! The bridge between Candle's tensors and the kernels' slices.

use candle_core::{CpuStorage, CustomOp1, Layout, Result, Shape, Storage, Tensor, bail};

/// An activation, as the kernels see it.
#[derive(Clone, Copy)]
pub struct Maps<'a> {
    pub values: &'a [f32],
    pub batch: usize,
    pub size: [usize; 2],
    pub channels: usize,
}

/// Gives the output's values and shape.
type Body<'a> = &'a dyn Fn(Maps) -> Result<(Vec<f32>, Shape)>;

/// Runs `kernel` on `input` as a Candle custom operation.
pub fn apply(name: &'static str, input: &Tensor, kernel: Body) -> Result<Tensor> {
    struct Operation<'a>(&'static str, Body<'a>);

    impl CustomOp1 for Operation<'_> {
        fn name(&self) -> &'static str {
            self.0
        }

        fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
            let (batch, height, width, channels) = layout.shape().dims4()?;
            let values = contiguous(storage, layout)?;
            if values.is_empty() {
                bail!("{} got the empty shape {:?}", self.0, layout.shape());
            }
            let (values, shape) = self.1(Maps { values, batch, size: [height, width], channels })?;
            Ok((CpuStorage::F32(values), shape))
        }
    }

    input.contiguous()?.apply_op1_no_bwd(&Operation(name, kernel))
}

/// Lends `read` the values of a further operand, if there is one.
pub fn with_values<T>(tensor: Option<&Tensor>, read: impl FnOnce(Option<&[f32]>) -> Result<T>) -> Result<T> {
    let Some(tensor) = tensor else { return read(None) };
    let tensor = tensor.contiguous()?;
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else { bail!("the packed layers run on the CPU only") };
    read(Some(contiguous(storage, layout)?))
}

fn contiguous<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [f32]> {
    Ok(&storage.as_slice()?[layout.start_offset()..][..layout.shape().elem_count()])
}
