//! Where a convolution's sums go: bias, residual and ReLU on the way into an output that threads share.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::simd::{MAX_LANES, Vector};

#[derive(Clone, Copy)]
pub struct Epilogue<'a> {
    /// One per output channel.
    pub bias: &'a [f32],
    pub residual: Option<&'a [f32]>,
    /// Zero for a ReLU, otherwise minus infinity.
    pub floor: f32,
}

/// An output that is not cleared first: for the early layers that would cost a tenth of their time.
pub struct Sink<'a> {
    epilogue: Epilogue<'a>,
    values: Vec<f32>,
    start: AtomicPtr<f32>,
    length: usize,
}

impl<'a> Sink<'a> {
    pub fn new(pixels: usize, epilogue: Epilogue<'a>) -> Self {
        let length = pixels * epilogue.bias.len();
        let mut values = Vec::with_capacity(length);
        Self { epilogue, start: AtomicPtr::new(values.as_mut_ptr()), values, length }
    }

    #[inline(always)]
    pub fn writer(&self) -> Writer<'_> {
        Writer { epilogue: self.epilogue, start: self.start.load(Relaxed), length: self.length }
    }

    /// # Safety
    /// Every channel of every pixel must have been stored.
    pub unsafe fn into_values(mut self) -> Vec<f32> {
        // SAFETY: the caller's promise.
        unsafe { self.values.set_len(self.length) };
        self.values
    }
}

/// One thread's copy, which stays in registers.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    epilogue: Epilogue<'a>,
    start: *mut f32,
    length: usize,
}

impl Writer<'_> {
    /// Lanes past the last channel are dropped.
    ///
    /// # Safety
    /// No other thread may store the same channels of this pixel.
    #[inline(always)]
    pub unsafe fn store<V: Vector>(self, pixel: usize, channel: usize, sums: V) {
        let Epilogue { bias, residual, floor } = self.epilogue;
        let at = pixel * bias.len() + channel;
        if channel + V::LANES > bias.len() {
            let mut lanes = [0.0; MAX_LANES];
            sums.store(&mut lanes, 0);
            // SAFETY: the caller's promise.
            return unsafe { self.store_last(at, channel, &lanes) };
        }
        let mut value = sums.add(V::load(bias, channel));
        if let Some(residual) = residual {
            value = value.add(V::load(residual, at));
        }
        assert!(at + V::LANES <= self.length);
        // SAFETY: inside the allocation, and this thread's alone.
        unsafe { value.at_least(V::splat(floor)).write(self.start.add(at)) }
    }

    #[cold]
    #[inline(never)]
    unsafe fn store_last(self, at: usize, channel: usize, sums: &[f32]) {
        let Epilogue { bias, residual, floor } = self.epilogue;
        for (at, (bias, sum)) in (at..self.length).zip(bias.iter().skip(channel).zip(sums)) {
            let value = sum + bias + residual.map_or(0.0, |residual| residual[at]);
            // SAFETY: inside the allocation, and this thread's alone.
            unsafe { self.start.add(at).write(if value < floor { floor } else { value }) }
        }
    }
}
