//! The vector types, and the choice between them at run time.
//!
//! The types are private, and generic code meets one only through [`Isa::run`]. An `Isa` exists only for an
//! instruction set that the processor has, which is what makes the methods of [`Vector`] safe.
#![allow(unsafe_code)]

/// The widest vector's lanes.
pub const MAX_LANES: usize = 16;
/// A panel of packed weights is this many vectors wide.
pub const PANEL_VECTORS: usize = 2;

pub trait Vector: Copy {
    const LANES: usize;

    fn splat(value: f32) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    /// `self * factor + addend`.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// Keeps a NaN in `self`.
    fn at_least(self, floor: Self) -> Self;

    /// # Safety
    /// `LANES` values must be readable at `from`.
    #[inline(always)]
    unsafe fn read(from: *const f32) -> Self {
        // SAFETY: every vector type is `LANES` plain floats, and the caller vouches for the address.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    /// # Safety
    /// `LANES` values must be writable at `to`.
    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: as for `read`.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    #[inline(always)]
    fn load(from: &[f32], at: usize) -> Self {
        // SAFETY: the slice has just been checked to hold a vector.
        unsafe { Self::read(from[at..at + Self::LANES].as_ptr()) }
    }

    #[inline(always)]
    fn store(self, to: &mut [f32], at: usize) {
        // SAFETY: the slice has just been checked to hold a vector.
        unsafe { self.write(to[at..at + Self::LANES].as_mut_ptr()) }
    }
}

/// Code written once for every vector type. `run` and all that it calls must be `#[inline(always)]`,
/// or they are compiled without the instruction set.
pub trait Kernel {
    fn run<V: Vector>(self);
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    /// AVX-512's lane count without its instructions, so that any machine tests the code at that width.
    #[cfg(test)]
    Wide,
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Isa {
    /// Slowest first.
    pub fn available() -> Vec<Self> {
        let levels = [
            #[cfg(test)]
            (Level::Wide, true),
            (Level::Portable, true),
            #[cfg(target_arch = "x86_64")]
            (Level::Avx2, is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")),
            #[cfg(target_arch = "x86_64")]
            (Level::Avx512, is_x86_feature_detected!("avx512f")),
        ];
        levels.into_iter().filter(|(_, present)| *present).map(|(level, _)| Self(level)).collect()
    }

    pub fn best() -> Self {
        *Self::available().last().expect("the portable path is always there")
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(test)]
            Level::Wide => "wide",
            Level::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => "avx512",
        }
    }

    /// Output channels in a panel of packed weights.
    pub(crate) fn panel(self) -> usize {
        struct Lanes<'a>(&'a mut usize);
        impl Kernel for Lanes<'_> {
            fn run<V: Vector>(self) {
                *self.0 = V::LANES;
            }
        }
        let mut lanes = 0;
        self.run(Lanes(&mut lanes));
        lanes * PANEL_VECTORS
    }

    pub(crate) fn run(self, kernel: impl Kernel) {
        match self.0 {
            #[cfg(test)]
            Level::Wide => kernel.run::<Portable<MAX_LANES>>(),
            Level::Portable => kernel.run::<Portable<4>>(),
            // SAFETY: `available` found the instruction set.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { x86::run_avx2(kernel) },
            // SAFETY: likewise.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { x86::run_avx512(kernel) },
        }
    }

    /// Lets the compiler vectorise plain loops for this instruction set. Mark the closure `#[inline(always)]`.
    pub(crate) fn vectorise(self, loops: impl FnOnce()) {
        struct Loops<F>(F);
        impl<F: FnOnce()> Kernel for Loops<F> {
            #[inline(always)]
            fn run<V: Vector>(self) {
                self.0()
            }
        }
        self.run(Loops(loops));
    }
}

/// Asks for a cache line. Any address will do, mapped or not.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast())
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// The compiler maps four lanes to SSE or NEON.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Portable<const N: usize>([f32; N]);

impl<const N: usize> Portable<N> {
    #[inline(always)]
    fn lanes(lane: impl Fn(usize) -> f32) -> Self {
        Self(std::array::from_fn(lane))
    }
}

impl<const N: usize> Vector for Portable<N> {
    const LANES: usize = N;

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
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Kernel, Vector};

    macro_rules! vector {
        ($name:ident($register:ty; $lanes:literal), $run:ident, $features:literal,
         $splat:ident, $add:ident, $sub:ident, $mul_add:ident, $max:ident) => {
            #[derive(Clone, Copy)]
            #[repr(transparent)]
            struct $name($register);

            #[target_feature(enable = $features)]
            pub fn $run(kernel: impl Kernel) {
                kernel.run::<$name>()
            }

            impl Vector for $name {
                const LANES: usize = $lanes;

                #[inline(always)]
                fn splat(value: f32) -> Self {
                    // SAFETY: this type is used only inside the function above, which has the instruction set.
                    Self(unsafe { $splat(value) })
                }
                #[inline(always)]
                fn add(self, other: Self) -> Self {
                    // SAFETY: as for `splat`.
                    Self(unsafe { $add(self.0, other.0) })
                }
                #[inline(always)]
                fn sub(self, other: Self) -> Self {
                    // SAFETY: as for `splat`.
                    Self(unsafe { $sub(self.0, other.0) })
                }
                #[inline(always)]
                fn mul_add(self, factor: Self, addend: Self) -> Self {
                    // SAFETY: as for `splat`.
                    Self(unsafe { $mul_add(self.0, factor.0, addend.0) })
                }
                #[inline(always)]
                fn at_least(self, floor: Self) -> Self {
                    // SAFETY: as for `splat`.
                    Self(unsafe { $max(floor.0, self.0) })
                }
            }
        };
    }

    vector!(Avx2(__m256; 8), run_avx2, "avx2,fma",
        _mm256_set1_ps, _mm256_add_ps, _mm256_sub_ps, _mm256_fmadd_ps, _mm256_max_ps);
    vector!(Avx512(__m512; 16), run_avx512, "avx512f",
        _mm512_set1_ps, _mm512_add_ps, _mm512_sub_ps, _mm512_fmadd_ps, _mm512_max_ps);
}
