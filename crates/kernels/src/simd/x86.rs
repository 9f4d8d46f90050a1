//! AVX2 and AVX-512, each with and without the instructions for dot products.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Kernel, Vector};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Avx2,
    AvxVnni,
    Avx512,
    Avx512Vnni,
    Avx512Bf16,
}

impl Level {
    /// Slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let avx512 = avx2 && is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw");
        let vnni = avx512 && is_x86_feature_detected!("avx512vnni");
        let levels = [
            (Self::Avx2, avx2),
            (Self::AvxVnni, avx2 && is_x86_feature_detected!("avxvnni")),
            (Self::Avx512, avx512),
            (Self::Avx512Vnni, vnni),
            (Self::Avx512Bf16, vnni && is_x86_feature_detected!("avx512bf16")),
        ];
        levels.into_iter().filter_map(|(level, present)| present.then_some(level))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Avx2 => "avx2",
            Self::AvxVnni => "avx-vnni",
            Self::Avx512 => "avx512",
            Self::Avx512Vnni => "avx512-vnni",
            Self::Avx512Bf16 => "avx512-bf16",
        }
    }

    /// # Safety
    /// The level must be one of those available.
    pub unsafe fn run(self, kernel: impl Kernel) {
        // SAFETY: each level has the instructions of the one that it falls back on.
        unsafe {
            match self {
                Self::Avx2 | Self::AvxVnni => avx2(kernel),
                Self::Avx512 | Self::Avx512Vnni | Self::Avx512Bf16 => avx512(kernel),
            }
        }
    }

    /// # Safety
    /// The level must be one of those available.
    pub unsafe fn run_dots(self, kernel: impl Kernel) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Avx2 => avx2(kernel),
                Self::AvxVnni => avx_vnni(kernel),
                Self::Avx512 => avx512(kernel),
                Self::Avx512Vnni => avx512_vnni(kernel),
                Self::Avx512Bf16 => avx512_bf16(kernel),
            }
        }
    }
}

#[target_feature(enable = "avx2,fma")]
fn avx2(kernel: impl Kernel) {
    kernel.run::<Avx2<false>>()
}

#[target_feature(enable = "avx2,fma,avxvnni")]
fn avx_vnni(kernel: impl Kernel) {
    kernel.run::<Avx2<true>>()
}

#[target_feature(enable = "avx512f,avx512bw")]
fn avx512(kernel: impl Kernel) {
    kernel.run::<Avx512<false, false>>()
}

#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
fn avx512_vnni(kernel: impl Kernel) {
    kernel.run::<Avx512<true, false>>()
}

#[target_feature(enable = "avx512f,avx512bw,avx512vnni,avx512bf16")]
fn avx512_bf16(kernel: impl Kernel) {
    kernel.run::<Avx512<true, true>>()
}

/// Methods that are one expression each.
macro_rules! methods {
    ($(fn $name:ident($($arguments:tt)*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($arguments)*) -> $result {
            // SAFETY: a type is used only inside the one function above that has its instructions.
            unsafe { $body }
        }
    )*};
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Avx2<const VNNI: bool>(__m256);

impl<const VNNI: bool> Vector for Avx2<VNNI> {
    const LANES: usize = 8;
    const VNNI: bool = VNNI;
    const PAIRS: bool = false;

    methods! {
        fn splat(value: f32) -> Self = Self(_mm256_set1_ps(value));
        fn add(self, other: Self) -> Self = Self(_mm256_add_ps(self.0, other.0));
        fn sub(self, other: Self) -> Self = Self(_mm256_sub_ps(self.0, other.0));
        fn mul(self, other: Self) -> Self = Self(_mm256_mul_ps(self.0, other.0));
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm256_fmadd_ps(self.0, factor.0, addend.0));
        fn at_least(self, floor: Self) -> Self = Self(_mm256_max_ps(floor.0, self.0));
        fn across(self, distance: usize) -> Self = {
            let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            Self(_mm256_permutevar8x32_ps(self.0, _mm256_xor_si256(lanes, _mm256_set1_epi32(distance as i32))))
        };
        fn low_bytes(parts: [Self; 4]) -> Self = {
            let mut word = _mm256_setzero_si256();
            for part in parts.iter().rev() {
                let byte = _mm256_and_si256(cast(part.0), _mm256_set1_epi32(0xff));
                word = _mm256_or_si256(_mm256_slli_epi32::<8>(word), byte);
            }
            Self(cast(word))
        };
        fn halves(self) -> [Self; 2] = [
            Self(cast(_mm256_slli_epi32::<16>(cast(self.0)))),
            Self(cast(_mm256_and_si256(cast(self.0), _mm256_set1_epi32(-1 << 16)))),
        ];
        fn dot_bytes(self, unsigned: Self, signed: Self) -> Self = Self(if VNNI {
            cast(_mm256_dpbusd_avx_epi32(cast(self.0), cast(unsigned.0), cast(signed.0)))
        } else {
            cast(_mm256_add_epi16(cast(self.0), _mm256_maddubs_epi16(cast(unsigned.0), cast(signed.0))))
        });
        fn dot_byte_row(sums: [Self; 2], unsigned: [Self; 2], signed: Self) -> [Self; 2] = if VNNI {
            [sums[0].dot_bytes(unsigned[0], signed), sums[1].dot_bytes(unsigned[1], signed)]
        } else {
            let sums = add_byte_pairs([sums[0].0, sums[1].0], [unsigned[0].0, unsigned[1].0], signed.0);
            [Self(sums[0]), Self(sums[1])]
        };
        fn byte_totals(self) -> Self = Self(_mm256_cvtepi32_ps(if VNNI {
            cast(self.0)
        } else {
            _mm256_madd_epi16(cast(self.0), _mm256_set1_epi16(1))
        }));
    }

    fn dot_pairs(self, _: Self, _: Self) -> Self {
        unreachable!("`PAIRS` is not set")
    }
}

/// A tile needs all sixteen registers. Given intrinsics, the compiler regroups the additions and runs out of them.
#[inline]
#[target_feature(enable = "avx2")]
fn add_byte_pairs(mut sums: [__m256; 2], unsigned: [__m256; 2], signed: __m256) -> [__m256; 2] {
    // SAFETY: AVX2 instructions that touch only the registers named.
    unsafe {
        std::arch::asm!(
            "vpmaddubsw {pairs}, {left}, {signed}",
            "vpmaddubsw {signed}, {right}, {signed}",
            "vpaddw {left_sums}, {left_sums}, {pairs}",
            "vpaddw {right_sums}, {right_sums}, {signed}",
            left_sums = inout(ymm_reg) sums[0],
            right_sums = inout(ymm_reg) sums[1],
            left = in(ymm_reg) unsigned[0],
            right = in(ymm_reg) unsigned[1],
            signed = inout(ymm_reg) signed => _,
            pairs = out(ymm_reg) _,
            options(nomem, nostack, preserves_flags),
        );
    }
    sums
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Avx512<const VNNI: bool, const PAIRS: bool>(__m512);

impl<const VNNI: bool, const PAIRS: bool> Vector for Avx512<VNNI, PAIRS> {
    const LANES: usize = 16;
    const VNNI: bool = VNNI;
    const PAIRS: bool = PAIRS;

    methods! {
        fn splat(value: f32) -> Self = Self(_mm512_set1_ps(value));
        fn add(self, other: Self) -> Self = Self(_mm512_add_ps(self.0, other.0));
        fn sub(self, other: Self) -> Self = Self(_mm512_sub_ps(self.0, other.0));
        fn mul(self, other: Self) -> Self = Self(_mm512_mul_ps(self.0, other.0));
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm512_fmadd_ps(self.0, factor.0, addend.0));
        fn at_least(self, floor: Self) -> Self = Self(_mm512_max_ps(floor.0, self.0));
        fn across(self, distance: usize) -> Self = {
            let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            Self(_mm512_permutexvar_ps(_mm512_xor_si512(lanes, _mm512_set1_epi32(distance as i32)), self.0))
        };
        fn low_bytes(parts: [Self; 4]) -> Self = {
            let mut word = _mm512_setzero_si512();
            for part in parts.iter().rev() {
                let byte = _mm512_and_si512(part.bits(), _mm512_set1_epi32(0xff));
                word = _mm512_or_si512(_mm512_slli_epi32::<8>(word), byte);
            }
            Self(_mm512_castsi512_ps(word))
        };
        fn halves(self) -> [Self; 2] = [
            Self(_mm512_castsi512_ps(_mm512_slli_epi32::<16>(self.bits()))),
            Self(_mm512_castsi512_ps(_mm512_and_si512(self.bits(), _mm512_set1_epi32(-1 << 16)))),
        ];
        fn dot_pairs(self, a: Self, b: Self) -> Self = {
            assert!(PAIRS);
            Self(_mm512_dpbf16_ps(self.0, a.pairs(), b.pairs()))
        };
        fn dot_bytes(self, unsigned: Self, signed: Self) -> Self = Self(_mm512_castsi512_ps(if VNNI {
            _mm512_dpbusd_epi32(self.bits(), unsigned.bits(), signed.bits())
        } else {
            _mm512_add_epi16(self.bits(), _mm512_maddubs_epi16(unsigned.bits(), signed.bits()))
        }));
        fn byte_totals(self) -> Self = Self(_mm512_cvtepi32_ps(if VNNI {
            self.bits()
        } else {
            _mm512_madd_epi16(self.bits(), _mm512_set1_epi16(1))
        }));
    }
}

impl<const VNNI: bool, const PAIRS: bool> Avx512<VNNI, PAIRS> {
    methods! {
        fn bits(self) -> __m512i = _mm512_castps_si512(self.0);
        fn pairs(self) -> __m512bh = std::mem::transmute::<__m512, __m512bh>(self.0);
    }
}
