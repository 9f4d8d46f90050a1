//! The layers on an NVIDIA GPU, as kernels of our own over Candle's tensors. This file launches them.
#![allow(unsafe_code)]

mod conv;
mod graph;
mod small;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::sys::{self, CUdevice_attribute, CUlaunchAttributeID};
use candle_core::cuda::cudarc::driver::{CudaFunction, CudaStream, DevicePtr};
use candle_core::cuda::cudarc::nvrtc::Ptx;
use candle_core::{Context, Device, Result, Storage, Tensor, bail};
pub use conv::GpuConv;
pub use graph::Graph;

use crate::Window;

const KERNELS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernels.fatbin"));
const OTHER_KERNELS: [&str; 5] = ["group_norm", "join", "max_pool", "spatial_softmax", "blend"];
/// Compute capabilities: the first whose tensor cores take bf16 and f32, and the first on which kernels overlap.
const AMPERE: i32 = 8;
const HOPPER: i32 = 9;
/// Kernels count in 32 bits, and this leaves them room to step past the end.
const MAX_VALUES: usize = 1 << 30;

/// An address in the GPU's memory. Zero is an operand that is absent.
type Address = u64;

pub struct Gpu {
    pub device: Device,
    /// Its number of multiprocessors, which decides how finely a layer is divided.
    pub processors: usize,
    stream: Arc<CudaStream>,
    /// By name, each with the threads in one of its blocks.
    kernels: HashMap<&'static str, (CudaFunction, u32)>,
    overlaps: bool,
    outputs: Mutex<graph::Outputs>,
}

impl Gpu {
    pub fn open() -> Result<Self> {
        // The default stream is each thread's own, and a policy is loaded on one thread and run on another.
        let device =
            Device::new_cuda_with_stream(0).context("cannot open a GPU; check `nvidia-smi`, or choose `cpu`")?;
        let stream = device.as_cuda_device()?.cuda_stream();
        let context = stream.context();
        // SAFETY: all of this device's tensors are made, used and freed on that one stream.
        unsafe { context.disable_event_tracking() };
        let (major, minor) = context.compute_capability().w()?;
        if major < AMPERE {
            bail!("the GPU has compute capability {major}.{minor}, expected at least {AMPERE}.0; choose `cpu`");
        }
        let image = std::env::var("RGBS_DEV_KERNELS").map_or(Ok(KERNELS.to_vec()), std::fs::read)?; // DEV
        let module = context.load_module(Ptx::from_binary(image)).w()?;
        let load = |name| {
            let kernel = module.load_function(name).w()?;
            let threads = kernel.max_threads_per_block().w()? as u32;
            Ok((name, (kernel, threads)))
        };
        let kernels = conv::KERNELS.into_iter().flatten().chain(OTHER_KERNELS).map(load).collect::<Result<_>>()?;
        let processors = context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).w()? as usize;
        let processors = std::env::var("RGBS_DEV_PROCESSORS").map_or(processors, |n| n.parse().unwrap()); // DEV
        let major = std::env::var("RGBS_DEV_MAJOR").map_or(major, |n| n.parse().unwrap()); // DEV
        Ok(Self { device, processors, stream, kernels, overlaps: major >= HOPPER, outputs: Mutex::default() })
    }

    /// Of a contiguous f32 tensor's first value. It holds while the tensor lives, and for the launches until then.
    fn address(&self, tensor: &Tensor) -> Result<Address> {
        let (storage, layout) = tensor.storage_and_layout();
        let fits = layout.is_contiguous() && (1..=MAX_VALUES).contains(&tensor.elem_count());
        let (Storage::Cuda(storage), true) = (&*storage, fits && tensor.device().same_device(&self.device)) else {
            bail!("{tensor:?} is not a contiguous tensor of 1 to {MAX_VALUES} values on this GPU");
        };
        Ok(storage.as_cuda_slice::<f32>()?.slice(layout.start_offset()..).device_ptr(&self.stream).0)
    }

    /// # Safety
    /// `arguments` must mirror the kernel's struct, with addresses of as many values as its sizes say.
    unsafe fn launch<T>(&self, kernel: &str, blocks: [usize; 2], mut arguments: T) -> Result<()> {
        let (kernel, threads) = &self.kernels[kernel];
        let mut overlap = sys::CUlaunchAttribute {
            id: CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
        };
        let config = sys::CUlaunchConfig {
            gridDimX: blocks[0] as u32,
            gridDimY: blocks[1] as u32,
            gridDimZ: 1,
            blockDimX: *threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: self.stream.cu_stream(),
            attrs: &raw mut overlap,
            numAttrs: self.overlaps.into(),
        };
        self.stream.context().bind_to_thread().w()?;
        let mut arguments = (&raw mut arguments).cast();
        // SAFETY: the caller vouches for the arguments, which the driver copies before it returns.
        unsafe { sys::cuLaunchKernelEx(&config, kernel.cu_function(), &mut arguments, std::ptr::null_mut()) }
            .result()
            .w()
    }
}

#[repr(C)]
struct Sweep {
    /// The kernel, stride and padding, then the input's size and the output's.
    pairs: [[u32; 2]; 5],
    transposed: u32,
}

impl Sweep {
    fn new(window: Window, from: [usize; 2]) -> Self {
        let pairs = [window.kernel, window.stride, window.padding, from, window.output_size(from)];
        Self { pairs: pairs.map(|pair| pair.map(|size| size as u32)), transposed: window.transposed.into() }
    }
}
