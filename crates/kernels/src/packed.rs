//! Weights in the order in which a kernel reads them.

use memmap2::MmapMut;

use crate::Engine;

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// A smaller layer would waste most of a huge page.
const HUGE_FROM_BYTES: usize = HUGE_PAGE_BYTES / 8;

/// `[panel][row][column]`: a panel holds a few output channels' weights, and is zero past the last channel.
pub struct Packed {
    memory: MmapMut,
    start: usize,
    /// Output channels in a panel.
    pub width: usize,
    pub panels: usize,
    rows: usize,
}

impl Packed {
    /// `fill(output, column)` writes the `rows` weights of one output channel.
    pub fn new(
        engine: &Engine,
        outputs: usize,
        rows: usize,
        fill: &(dyn Fn(usize, &mut [f32]) + Sync),
    ) -> std::io::Result<Self> {
        let width = engine.isa.panel();
        let panels = outputs.div_ceil(width);
        let bytes = panels * rows * width * size_of::<f32>();
        let (mut memory, start) = allocate(bytes)?;
        let values = bytemuck::cast_slice_mut(&mut memory[start..start + bytes]);
        engine.pool.for_each_chunk(values, rows * width, &|panel, values| {
            let mut columns = vec![0.0; rows * width];
            for (output, column) in (panel * width..outputs).zip(columns.chunks_mut(rows)) {
                fill(output, column);
            }
            for (index, row) in values.chunks_mut(width).enumerate() {
                for (column, value) in row.iter_mut().enumerate() {
                    // Trained networks hold some subnormal weights, which many processors multiply very slowly.
                    let weight = columns[column * rows + index];
                    *value = if weight.abs() < f32::MIN_POSITIVE { 0.0 } else { weight };
                }
            }
        });
        Ok(Self { memory, start, width, panels, rows })
    }

    pub fn panel(&self, index: usize) -> &[f32] {
        let bytes = self.rows * self.width * size_of::<f32>();
        bytemuck::cast_slice(&self.memory[self.start + index * bytes..][..bytes])
    }
}

/// Zeroed memory, and the offset at which to use it.
fn allocate(bytes: usize) -> std::io::Result<(MmapMut, usize)> {
    if bytes < HUGE_FROM_BYTES {
        return Ok((MmapMut::map_anon(bytes)?, 0));
    }
    let memory = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE_BYTES) + HUGE_PAGE_BYTES)?;
    // Only advice: a kernel without huge pages refuses it, and the layer is then a little slower.
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    let start = memory.as_ptr().align_offset(HUGE_PAGE_BYTES);
    Ok((memory, start))
}
