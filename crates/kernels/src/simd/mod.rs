//! The vector types, and the choice between them at run time.
//!
//! The types are private, and generic code meets one only through [`Isa::run`] or [`Isa::run_dots`]. An `Isa` exists
//! only for an instruction set that the processor has, which is what makes the methods of [`Vector`] safe.
#![allow(unsafe_code)]

mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use portable::Portable;

/// The widest vector's lanes.
pub const MAX_LANES: usize = 16;
/// A panel of packed weights is this many vectors wide.
pub const PANEL_VECTORS: usize = 2;

/// Lanes of 32 bits. They hold an f32 unless a method says otherwise.
pub trait Vector: Copy {
    const LANES: usize;
    /// Whether `dot_bytes` keeps one i32 sum in a lane, as VNNI does, or two i16 sums.
    const VNNI: bool;
    /// Whether there is an instruction for `dot_pairs`.
    const PAIRS: bool;

    fn splat(value: f32) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// `self * factor + addend`.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// Keeps a NaN in `self`.
    fn at_least(self, floor: Self) -> Self;
    /// Lane `i` takes the value of lane `i ^ distance`, which must exist.
    fn across(self, distance: usize) -> Self;
    /// The lowest byte of each of four lanes, the first lowest.
    fn low_bytes(parts: [Self; 4]) -> Self;
    /// The bf16 in each lane's low half, and the one in its high half.
    fn halves(self) -> [Self; 2];
    /// Adds the products of each lane's two bf16 values. Only where `PAIRS` is set.
    fn dot_pairs(self, a: Self, b: Self) -> Self;
    /// Adds the products of each lane's four bytes, wrapping. Without `VNNI`, bytes 0 and 1 go to the lane's low
    /// half and the others to its high half, and the sum of such two products saturates.
    fn dot_bytes(self, unsigned: Self, signed: Self) -> Self;
    /// Each lane's whole sum from `dot_bytes`, as f32.
    fn byte_totals(self) -> Self;

    /// `dot_bytes` for both vectors of a panel.
    #[inline(always)]
    fn dot_byte_row(
        sums: [Self; PANEL_VECTORS],
        unsigned: [Self; PANEL_VECTORS],
        signed: Self,
    ) -> [Self; PANEL_VECTORS] {
        [sums[0].dot_bytes(unsigned[0], signed), sums[1].dot_bytes(unsigned[1], signed)]
    }

    #[inline(always)]
    fn first(self) -> f32 {
        // SAFETY: every vector type is `LANES` plain floats.
        unsafe { (&raw const self).cast::<f32>().read() }
    }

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
    /// These three are AVX-512, AVX-VNNI and AVX-512 with VNNI and BF16 in plain arithmetic, so that any machine
    /// tests the kernels with those widths and instructions.
    #[cfg(test)]
    LikeAvx512,
    #[cfg(test)]
    LikeAvxVnni,
    #[cfg(test)]
    LikeAvx512Bf16,
    Portable,
    #[cfg(target_arch = "x86_64")]
    X86(x86::Level),
}

/// What decides how a layer is packed.
#[derive(Clone, Copy, Default)]
pub struct Traits {
    pub lanes: usize,
    pub pairs: bool,
}

impl Kernel for &mut Traits {
    fn run<V: Vector>(self) {
        *self = Traits { lanes: V::LANES, pairs: V::PAIRS };
    }
}

impl Isa {
    /// Slowest first.
    pub fn available() -> Vec<Self> {
        let levels = [
            #[cfg(test)]
            Level::LikeAvx512,
            #[cfg(test)]
            Level::LikeAvxVnni,
            #[cfg(test)]
            Level::LikeAvx512Bf16,
            Level::Portable,
        ];
        let levels = levels.into_iter();
        #[cfg(target_arch = "x86_64")]
        let levels = levels.chain(x86::Level::available().map(Level::X86));
        levels.map(Self).collect()
    }

    pub fn best() -> Self {
        *Self::available().last().expect("the portable path is always there")
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(test)]
            Level::LikeAvx512 => "like avx512",
            #[cfg(test)]
            Level::LikeAvxVnni => "like avx-vnni",
            #[cfg(test)]
            Level::LikeAvx512Bf16 => "like avx512-bf16",
            Level::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Level::X86(level) => level.name(),
        }
    }

    /// Whether instructions multiply bytes. Plain arithmetic does that more slowly than it multiplies floats.
    pub(crate) fn multiplies_bytes(self) -> bool {
        self.0 != Level::Portable
    }

    pub(crate) fn traits(self) -> Traits {
        let mut traits = Traits::default();
        self.run_dots(&mut traits);
        traits
    }

    /// For kernels without `dot_pairs` and `dot_bytes`, which are compiled only once for each width.
    pub(crate) fn run(self, kernel: impl Kernel) {
        match self.0 {
            #[cfg(test)]
            Level::LikeAvx512 | Level::LikeAvx512Bf16 => kernel.run::<Portable<16>>(),
            #[cfg(test)]
            Level::LikeAvxVnni => kernel.run::<Portable<8>>(),
            Level::Portable => kernel.run::<Portable<4>>(),
            // SAFETY: `available` found the instruction set.
            #[cfg(target_arch = "x86_64")]
            Level::X86(level) => unsafe { level.run(kernel) },
        }
    }

    pub(crate) fn run_dots(self, kernel: impl Kernel) {
        match self.0 {
            #[cfg(test)]
            Level::LikeAvx512 => kernel.run::<Portable<16>>(),
            #[cfg(test)]
            Level::LikeAvxVnni => kernel.run::<Portable<8, true>>(),
            #[cfg(test)]
            Level::LikeAvx512Bf16 => kernel.run::<Portable<16, true, true>>(),
            Level::Portable => kernel.run::<Portable<4>>(),
            // SAFETY: `available` found the instruction set.
            #[cfg(target_arch = "x86_64")]
            Level::X86(level) => unsafe { level.run_dots(kernel) },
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

/// One instruction, which `f32::max` is not.
#[inline(always)]
pub fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Words, and the bits of what the first lanes of some instructions make of them, after whether that is VNNI.
    struct Dots<'a>(&'a [[f32; MAX_LANES]; 3], &'a mut Vec<u32>);

    impl Kernel for Dots<'_> {
        #[inline(always)]
        fn run<V: Vector>(self) {
            let (sums, a, b) = (V::load(&self.0[0], 0), V::load(&self.0[1], 0), V::load(&self.0[2], 0));
            let (bytes, [low, high]) = (sums.dot_bytes(a, b), a.halves());
            self.1.push(V::VNNI.into());
            for result in [bytes, bytes.byte_totals(), low, high, a.across(1), V::low_bytes([a, b, sums, a])] {
                let mut lanes = [0.0; MAX_LANES];
                result.store(&mut lanes, 0);
                self.1.extend(lanes[..4].iter().map(|lane| lane.to_bits()));
            }
        }
    }

    #[test]
    fn plain_arithmetic_wraps_and_saturates_as_the_instructions_do() {
        for seed in 0..1000_u32 {
            let word = |index: usize| (seed * 48 + index as u32).wrapping_pow(3).wrapping_mul(2_654_435_761);
            let words = [0, 1, 2].map(|at| std::array::from_fn(|lane| f32::from_bits(word(at * MAX_LANES + lane))));
            let mut expected = [None, None];
            for isa in Isa::available() {
                let mut results = Vec::new();
                isa.run_dots(Dots(&words, &mut results));
                let expected = expected[results[0] as usize].get_or_insert_with(|| results.clone());
                assert_eq!(&results, expected, "{}", isa.name());
            }
        }
    }
}
