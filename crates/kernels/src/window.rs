//! Which input pixels an output pixel reads.

/// Each pair is along the height, then along the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    /// The stride spreads the input out instead of stepping over it.
    pub transposed: bool,
}

impl Window {
    /// A linear layer, applied at each position.
    pub const POINT: Self = Self::square(1, 1, 0);

    pub const fn square(kernel: usize, stride: usize, padding: usize) -> Self {
        Self { kernel: [kernel; 2], stride: [stride; 2], padding: [padding; 2], transposed: false }
    }

    /// For sequences, which lie along the width.
    pub const fn line(kernel: usize, stride: usize, padding: usize) -> Self {
        Self { kernel: [1, kernel], stride: [1, stride], padding: [0, padding], transposed: false }
    }

    pub const fn transposed(self) -> Self {
        Self { transposed: true, ..self }
    }

    pub fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }

    /// Height and width. A side is zero if the window does not fit.
    pub fn output_size(&self, input: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| {
            let (kernel, stride, padding) = (self.kernel[axis], self.stride[axis], self.padding[axis]);
            if self.transposed {
                (input[axis] * stride + kernel).saturating_sub(stride + 2 * padding)
            } else {
                (input[axis] + 2 * padding + stride).saturating_sub(kernel) / stride
            }
        })
    }

    /// How many times a tap falls on the input and not on padding.
    pub(crate) fn uses(&self, input: [usize; 2]) -> usize {
        let output = self.output_size(input);
        let along = |axis: usize| {
            let taps = |at| (0..self.kernel[axis]).filter_map(move |tap| self.source(axis, at, tap, input[axis]));
            (0..output[axis]).flat_map(taps).count()
        };
        along(0) * along(1)
    }

    /// How far apart the outputs that a tap reaches are, and their inputs.
    pub(crate) fn steps(&self, axis: usize) -> [usize; 2] {
        if self.transposed { [self.stride[axis], 1] } else { [1, self.stride[axis]] }
    }

    /// The input position under a tap, unless that is padding.
    #[inline]
    pub(crate) fn source(&self, axis: usize, output: usize, tap: usize, size: usize) -> Option<usize> {
        let (stride, padding) = (self.stride[axis], self.padding[axis]);
        let input = if self.transposed {
            (output + padding).checked_sub(tap).filter(|spread| spread % stride == 0)? / stride
        } else {
            (output * stride + tap).checked_sub(padding)?
        };
        (input < size).then_some(input)
    }
}
