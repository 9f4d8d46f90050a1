//! A safetensors file, read a part at a time, so that loading needs little more memory than the packed weights.

use std::collections::BTreeMap;
use std::io::SeekFrom;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use candle_core::{DType, Device, Tensor};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::error::first_non_finite;
use crate::folder::{Folder, MAX_TEXT_BYTES, Source};
use crate::{PolicyError, Result};

pub struct TensorFile {
    pub file: String,
    path: PathBuf,
    source: Mutex<Box<dyn Source>>,
    data_start: u64,
    tensors: BTreeMap<String, TensorInfo>,
}

impl TensorFile {
    /// Reads only the header.
    pub fn open(folder: &Folder, file: &str, fix: &'static str) -> Result<Self> {
        let (mut source, path) = (folder.open(file, fix)?, folder.path(file));
        let unreadable = |cause| PolicyError::Read { path: path.clone(), cause };
        let damaged = |cause: String| PolicyError::malformed(file, format!("{cause}; copy or download it again"));
        let length = source.seek(SeekFrom::End(0)).map_err(unreadable)?;
        source.rewind().map_err(unreadable)?;
        let mut prefix = [0xff; 8];
        if length >= 8 {
            source.read_exact(&mut prefix).map_err(unreadable)?;
        }
        let header_length = u64::from_le_bytes(prefix);
        if header_length > length.saturating_sub(8) {
            return Err(damaged(format!("its {length} bytes do not start with a whole safetensors header")));
        }
        if header_length > MAX_TEXT_BYTES {
            let cause = format!("its header has {header_length} bytes, expected at most {MAX_TEXT_BYTES}");
            return Err(PolicyError::malformed(file, cause));
        }
        let mut header = vec![0; header_length as usize];
        source.read_exact(&mut header).map_err(unreadable)?;
        let header: Metadata = serde_json::from_slice(&header).map_err(|cause| damaged(cause.to_string()))?;
        let data_start = 8 + header_length;
        if header.data_len() as u64 != length - data_start {
            let (found, expected) = (length - data_start, header.data_len());
            return Err(damaged(format!("it has {found} bytes of tensors, and its header lists {expected}")));
        }
        let mut tensors = BTreeMap::new();
        for (name, info) in header.tensors() {
            // `torch.compile` wraps the U-Net, which adds this to its names.
            if tensors.insert(name.replace("._orig_mod.", "."), info.clone()).is_some() {
                return Err(damaged(format!("it holds `{name}` both compiled and not")));
            }
        }
        Ok(Self { file: file.into(), path, source: Mutex::new(source), data_start, tensors })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.tensors.get(name)?.shape)
    }

    /// Requires floating-point numbers in this shape, without reading them.
    pub fn check(&self, name: &str, shape: &[usize]) -> Result<&TensorInfo> {
        let (file, name) = (self.file.clone(), name.to_owned());
        let Some(info) = self.tensors.get(&name) else { return Err(PolicyError::MissingTensor { file, name }) };
        if info.shape != shape {
            return Err(PolicyError::TensorShape { file, name, found: info.shape.clone(), expected: shape.to_vec() });
        }
        if ![Dtype::F32, Dtype::BF16, Dtype::F16, Dtype::F64].contains(&info.dtype) {
            return Err(PolicyError::setting(&file, &name, info.dtype, "F32, BF16, F16 or F64"));
        }
        Ok(info)
    }

    /// The values as f32, all finite.
    pub fn read(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        self.check(name, shape)?;
        let mut values = vec![0.0; shape.iter().product()];
        self.read_part(name, 0, &mut values)?;
        Ok(values)
    }

    /// As [`read`](Self::read), from value `first` of a tensor that has been checked.
    pub fn read_part(&self, name: &str, first: usize, values: &mut [f32]) -> Result<()> {
        let TensorInfo { dtype, data_offsets: (start, _), .. } = self.tensors[name];
        let size = dtype.bitsize() / 8;
        let fill = |bytes: &mut [u8]| {
            let mut source = self.source.lock().unwrap_or_else(PoisonError::into_inner);
            let at = SeekFrom::Start(self.data_start + (start + first * size) as u64);
            let read = source.seek(at).and_then(|_| source.read_exact(bytes));
            read.map_err(|cause| PolicyError::Read { path: self.path.clone(), cause })
        };
        if dtype == Dtype::F32 {
            fill(bytemuck::cast_slice_mut(values))?;
        } else {
            let mut bytes = vec![0; values.len() * size];
            fill(&mut bytes)?;
            let tensor = Tensor::from_raw_buffer(&bytes, dtype.try_into()?, &[values.len()], &Device::Cpu)?;
            values.copy_from_slice(&tensor.to_dtype(DType::F32)?.to_vec1()?);
        }
        match first_non_finite(values) {
            Some(at) => Err(self.bad_value(name, values[at], first + at, "finite numbers")),
            None => Ok(()),
        }
    }

    pub fn bad_value(&self, name: &str, value: f32, at: usize, expected: &'static str) -> PolicyError {
        let found = format!("{value} at index {at}");
        PolicyError::TensorValue { file: self.file.clone(), name: name.into(), found, expected }
    }
}
