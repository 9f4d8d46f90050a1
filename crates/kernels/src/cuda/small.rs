//! Runs the layers of small.cuh. Their callers have checked the shapes.

use candle_core::{DType, Result, Tensor};

use super::{Address, Gpu, Sweep};
use crate::{Blend, Window};

const LANES: usize = 32;

/// The form of each of their structs.
#[repr(C)]
struct Arguments<const ADDRESSES: usize, T, const SIZES: usize>([Address; ADDRESSES], T, [u32; SIZES]);

impl Gpu {
    /// # Safety
    /// As for `launch`. The kernel gets at least so many threads.
    unsafe fn run<const ADDRESSES: usize, T, const SIZES: usize>(
        &self,
        kernel: &str,
        threads: usize,
        tensors: [Option<&Tensor>; ADDRESSES],
        settings: T,
        sizes: [usize; SIZES],
    ) -> Result<()> {
        let mut addresses = [0; ADDRESSES];
        for (address, tensor) in addresses.iter_mut().zip(tensors) {
            *address = tensor.map_or(Ok(0), |tensor| self.address(tensor))?;
        }
        let blocks = threads.div_ceil(self.kernels[kernel].1 as usize);
        // SAFETY: the caller's promise.
        unsafe { self.launch(kernel, [blocks, 1], Arguments(addresses, settings, sizes.map(|size| size as u32))) }
    }

    /// Without `right`, zeros fill the `channels`.
    pub fn join(&self, left: &Tensor, right: Option<&Tensor>, channels: usize) -> Result<Tensor> {
        let (batch, height, width, first) = left.dims4()?;
        let output = self.output(&[batch, height, width, channels])?;
        let (tensors, count) = ([Some(left), right, Some(&output)], output.elem_count());
        // SAFETY: these are `Join`'s fields, and `right` has the same pixels and the other channels.
        unsafe { self.run("join", count, tensors, (), [first, channels - first, count])? };
        Ok(output)
    }

    pub fn max_pool(&self, input: &Tensor, window: Window) -> Result<Tensor> {
        let (batch, height, width, channels) = input.dims4()?;
        let ([rows, columns], sweep) = (window.output_size([height, width]), Sweep::new(window, [height, width]));
        let output = self.output(&[batch, rows, columns, channels])?;
        let (input, count) = (input.contiguous()?, output.elem_count());
        // SAFETY: these are `MaxPool`'s fields, from the tensors' own sizes.
        unsafe { self.run("max_pool", count, [&input, &output].map(Some), sweep, [channels, count])? };
        Ok(output)
    }

    pub fn spatial_softmax(&self, input: &Tensor, grid: &Tensor) -> Result<Tensor> {
        let (batch, height, width, channels) = input.dims4()?;
        let (input, output, maps) = (input.contiguous()?, self.output(&[batch, 1, 1, 2 * channels])?, batch * channels);
        let (tensors, sizes) = ([&input, grid, &output].map(Some), [height * width, channels, maps]);
        // SAFETY: these are `SpatialSoftmax`'s fields, and the grid has two values for each pixel.
        unsafe { self.run("spatial_softmax", maps * LANES, tensors, (), sizes)? };
        Ok(output)
    }

    pub fn blend(&self, blend: Blend, [plan, estimate, output, noise]: [&Tensor; 4]) -> Result<[Tensor; 2]> {
        let (next, count) = ([self.output(plan.dims())?, self.output(plan.dims())?], plan.elem_count());
        // SAFETY: these are `Blending`'s fields, and all six tensors have one shape.
        unsafe {
            self.run("blend", count, [plan, estimate, output, noise, &next[0], &next[1]].map(Some), blend, [count])?
        };
        Ok(next)
    }

    /// Gives a pass that copies half of `bytes` to the other half.
    pub fn copier(&self, bytes: usize) -> Result<impl Fn() -> Result<()>> {
        let half = || Tensor::ones(bytes / 2, DType::U8, &self.device);
        let (from, to) = (half()?, half()?);
        Ok(move || to.slice_set(&from, 0, 0).and_then(|()| to.device().synchronize()))
    }
}
