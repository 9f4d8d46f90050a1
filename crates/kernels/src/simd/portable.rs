//! Vectors in plain arithmetic. The compiler maps four lanes to SSE or NEON.

use super::Vector;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Portable<const N: usize, const VNNI: bool = false, const PAIRS: bool = false>([f32; N]);

impl<const N: usize, const VNNI: bool, const PAIRS: bool> Portable<N, VNNI, PAIRS> {
    #[inline(always)]
    fn lanes(lane: impl Fn(usize) -> f32) -> Self {
        Self(std::array::from_fn(lane))
    }
}

impl<const N: usize, const VNNI: bool, const PAIRS: bool> Vector for Portable<N, VNNI, PAIRS> {
    const LANES: usize = N;
    const VNNI: bool = VNNI;
    const PAIRS: bool = PAIRS;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self([value; N])
    }
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self::lanes(|i| self.0[i] + other.0[i])
    }
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self::lanes(|i| self.0[i] - other.0[i])
    }
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self::lanes(|i| self.0[i] * other.0[i])
    }
    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // Where the baseline has no fused instruction, `f32::mul_add` is a library call.
        if cfg!(target_arch = "aarch64") {
            Self::lanes(|i| self.0[i].mul_add(factor.0[i], addend.0[i]))
        } else {
            Self::lanes(|i| self.0[i] * factor.0[i] + addend.0[i])
        }
    }
    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        Self::lanes(|i| if floor.0[i] > self.0[i] { floor.0[i] } else { self.0[i] })
    }
    #[inline(always)]
    fn across(self, distance: usize) -> Self {
        Self::lanes(|i| self.0[i ^ distance])
    }
    #[inline(always)]
    fn low_bytes(parts: [Self; 4]) -> Self {
        Self::lanes(|i| f32::from_le_bytes(parts.map(|part| part.0[i].to_le_bytes()[0])))
    }
    #[inline(always)]
    fn halves(self) -> [Self; 2] {
        let low = Self::lanes(|i| f32::from_bits(self.0[i].to_bits() << 16));
        [low, Self::lanes(|i| f32::from_bits(self.0[i].to_bits() & 0xffff_0000))]
    }
    /// As `vdpbf16ps`: the high halves first. Each product is exact in f32, and subnormal numbers count as zero.
    fn dot_pairs(self, a: Self, b: Self) -> Self {
        let flush = |value: f32| if value.abs() < f32::MIN_POSITIVE { 0.0 } else { value };
        let (a, b) = (a.halves(), b.halves());
        let add = |sum, half: usize, i: usize| flush(flush(sum) + flush(a[half].0[i]) * flush(b[half].0[i]));
        Self::lanes(|i| add(add(self.0[i], 1, i), 0, i))
    }
    /// As `vpdpbusd`, or as `vpmaddubsw` and then `vpaddw`.
    fn dot_bytes(self, unsigned: Self, signed: Self) -> Self {
        Self::lanes(|i| {
            let (sum, unsigned, signed) = (self.0[i].to_bits(), unsigned.0[i].to_le_bytes(), signed.0[i].to_le_bytes());
            let product = |byte: usize| i32::from(unsigned[byte]) * i32::from(signed[byte] as i8);
            let (low, high) = (product(0) + product(1), product(2) + product(3));
            if VNNI {
                return f32::from_bits(sum.wrapping_add_signed(low + high));
            }
            let half = |sum: u32, pair: i32| sum.wrapping_add_signed(pair.clamp(-0x8000, 0x7fff)) & 0xffff;
            f32::from_bits(half(sum, low) | half(sum >> 16, high) << 16)
        })
    }
    #[inline(always)]
    fn byte_totals(self) -> Self {
        Self::lanes(|i| {
            let sum = self.0[i].to_bits() as i32;
            (if VNNI { sum } else { i32::from(sum as i16) + (sum >> 16) }) as f32
        })
    }
}
