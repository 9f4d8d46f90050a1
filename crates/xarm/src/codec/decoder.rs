//! Cuts a stream into frames that begin with their length.

use std::marker::PhantomData;

pub trait Frame: Sized {
    /// The bytes that [`Frame::length`] needs.
    const HEAD: usize;
    /// Whether every frame of one connection is as long as the first.
    const SAME_LENGTH: bool;

    /// The whole frame's length, at least [`Frame::HEAD`], or `None` if no frame starts like this.
    fn length(head: &[u8]) -> Option<usize>;

    fn parse(frame: &[u8]) -> Option<Self>;
}

/// Skips whatever is not a frame, a byte at a time. Once drained it holds less than one frame.
pub struct Decoder<F> {
    buffer: Vec<u8>,
    start: usize,
    length: Option<usize>,
    is_lost: bool,
    malformed: u64,
    frame: PhantomData<F>,
}

impl<F> Default for Decoder<F> {
    fn default() -> Self {
        Self { buffer: Vec::new(), start: 0, length: None, is_lost: false, malformed: 0, frame: PhantomData }
    }
}

impl<F: Frame> Decoder<F> {
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.start));
        self.buffer.extend_from_slice(bytes);
    }

    pub fn pop(&mut self) -> Option<F> {
        self.pop_expected(|_| true)
    }

    /// Also skips a frame whose head is not one that the caller expects.
    pub fn pop_expected(&mut self, expected: impl Fn(&[u8]) -> bool) -> Option<F> {
        loop {
            let rest = &self.buffer[self.start..];
            let head = rest.get(..F::HEAD)?;
            if let Some(length) =
                F::length(head).filter(|&n| self.length.is_none_or(|same| n == same) && expected(head))
                && let Some(frame) = F::parse(rest.get(..length)?)
            {
                self.start += length;
                self.length = F::SAME_LENGTH.then_some(length);
                self.is_lost = false;
                return Some(frame);
            }
            self.malformed += u64::from(!self.is_lost);
            self.is_lost = true;
            self.start += 1;
        }
    }

    /// How many stretches of bytes have been skipped.
    pub fn malformed(&self) -> u64 {
        self.malformed
    }

    pub fn buffered(&self) -> usize {
        self.buffer.len() - self.start
    }
}
