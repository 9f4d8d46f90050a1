//! Memory for weights, on huge pages that neighbouring layers share.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, PoisonError};

use memmap2::{MmapMut, MmapRaw};

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// Pages that no layer gets are never touched, and so take no memory.
const CHUNK_BYTES: usize = 32 * HUGE_PAGE_BYTES;
const ALIGNMENT_BYTES: usize = 128;

/// The newest chunk, and the offset of its first free byte.
#[derive(Default)]
pub struct Arena(Mutex<Option<(Arc<MmapRaw>, usize)>>);

/// A part of a chunk. The chunk is unmapped with its last part.
pub struct Words {
    chunk: Arc<MmapRaw>,
    offset: usize,
    length: usize,
}

impl Arena {
    pub fn zeroed(&self, length: usize) -> std::io::Result<Words> {
        let bytes = (length * size_of::<f32>()).next_multiple_of(ALIGNMENT_BYTES);
        let mut newest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (chunk, offset) = match newest.take() {
            Some((chunk, offset)) if offset + bytes <= chunk.len() => (chunk, offset),
            _ => {
                let chunk = MmapMut::map_anon(bytes.next_multiple_of(CHUNK_BYTES) + HUGE_PAGE_BYTES)?;
                // Only advice: a kernel without huge pages refuses it, and the layers are then a little slower.
                #[cfg(target_os = "linux")]
                let _ = chunk.advise(memmap2::Advice::HugePage);
                let offset = chunk.as_ptr().align_offset(HUGE_PAGE_BYTES);
                (Arc::new(chunk.into()), offset)
            }
        };
        *newest = Some((chunk.clone(), offset + bytes));
        Ok(Words { chunk, offset, length })
    }
}

impl Deref for Words {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        // SAFETY: the part is aligned, lies inside a mapping that `self` keeps alive, and was handed out once.
        unsafe { std::slice::from_raw_parts(self.chunk.as_ptr().add(self.offset).cast(), self.length) }
    }
}

impl DerefMut for Words {
    fn deref_mut(&mut self) -> &mut [f32] {
        // SAFETY: as for `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.chunk.as_mut_ptr().add(self.offset).cast(), self.length) }
    }
}
