//! Weights in the order in which a kernel reads them.

use std::sync::Mutex;

use memmap2::MmapMut;

use crate::Engine;

/// Rows are dealt out in turn to this many distant regions. A core's prefetchers follow each one, and so draw
/// half as much again from memory as they do from a single region.
pub const STREAMS: usize = 4;
const PAGE_VALUES: usize = 4096 / size_of::<f32>();
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// A smaller layer would waste most of a huge page.
const HUGE_FROM_BYTES: usize = HUGE_PAGE_BYTES / 8;

/// `[stream][panel][piece][row][column]`. A panel holds a few output channels, one to a column, and is zero past
/// the last. A piece is the rows that meet one run of inputs, such as a tap's.
pub struct Packed {
    memory: MmapMut,
    start: usize,
    /// Columns in a panel.
    pub width: usize,
    pub panels: usize,
    pieces: usize,
    /// Values that a piece has in each stream.
    piece_values: usize,
    stream_values: usize,
}

/// The weights from some piece on. Row `r` starts at `r % STREAMS * stream + r / STREAMS * width`.
#[derive(Clone, Copy)]
pub struct Weights<'a> {
    pub values: &'a [f32],
    pub stream: usize,
}

impl Packed {
    /// `fill(output, column)` writes one output channel's weights: `pieces` runs of `rows`.
    pub fn new(
        engine: &Engine,
        outputs: usize,
        [pieces, rows]: [usize; 2],
        fill: &(dyn Fn(usize, &mut [f32]) + Sync),
    ) -> std::io::Result<Self> {
        let width = engine.isa.panel();
        let (panels, piece_values) = (outputs.div_ceil(width), rows.div_ceil(STREAMS) * width);
        // The extra part of a page keeps the streams in different cache sets.
        let stream_values = (panels * pieces * piece_values).next_multiple_of(PAGE_VALUES) + PAGE_VALUES / STREAMS;
        let (mut memory, start) = allocate(STREAMS * stream_values * size_of::<f32>())?;

        let mut shares: Vec<_> = (0..panels).map(|_| Mutex::new(Vec::new())).collect();
        for stream in bytemuck::cast_slice_mut::<_, f32>(&mut memory[start..]).chunks_mut(stream_values).take(STREAMS) {
            for (share, values) in shares.iter_mut().zip(stream.chunks_mut(pieces * piece_values)) {
                share.get_mut().expect("not yet shared").push(values);
            }
        }
        engine.pool.run(panels, &|tasks| {
            let mut columns = vec![0.0; pieces * rows * width];
            for panel in tasks {
                let used = width.min(outputs - panel * width);
                for (index, column) in columns.chunks_mut(pieces * rows).take(used).enumerate() {
                    fill(panel * width + index, column);
                }
                let mut streams = shares[panel].lock().expect("one task has each panel");
                for (piece, row) in (0..pieces).flat_map(|piece| (0..rows).map(move |row| (piece, row))) {
                    let values = &mut streams[row % STREAMS][piece * piece_values + row / STREAMS * width..][..used];
                    for (column, value) in values.iter_mut().enumerate() {
                        // Trained networks hold some subnormal weights, which many processors multiply very slowly.
                        let weight = columns[(column * pieces + piece) * rows + row];
                        *value = if weight.abs() < f32::MIN_POSITIVE { 0.0 } else { weight };
                    }
                }
            }
        });
        drop(shares);
        Ok(Self { memory, start, width, panels, pieces, piece_values, stream_values })
    }

    pub fn at(&self, panel: usize, piece: usize) -> Weights<'_> {
        let values: &[f32] = bytemuck::cast_slice(&self.memory[self.start..]);
        Weights { values: &values[(panel * self.pieces + piece) * self.piece_values..], stream: self.stream_values }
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
