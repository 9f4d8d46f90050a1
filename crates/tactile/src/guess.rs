//! Proposes the framing of an unknown board from a second or so of what it sends.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use rgbs_core::Stamped;

use crate::text::DELIMITERS;
use crate::{Binary, Framing, Number, Text};

const FEWEST_FRAMES: usize = 5;
const LONGEST_FRAME_BYTES: usize = 4200;
/// Widest and unsigned first, as a tie goes to the earlier.
const NUMBERS: [Number; 5] = [Number::U32, Number::I32, Number::U16, Number::I16, Number::U8];

/// What each read returned, and when.
type Heard = [Stamped<Vec<u8>>];

/// A framing by which the driver's own decoder reads nine frames in ten.
pub fn guess(heard: &Heard) -> Option<Framing> {
    let bytes: Vec<u8> = heard.iter().flat_map(|read| read.value.clone()).collect();
    let fits = |framing: &Framing| {
        let decoded = decode(framing, heard);
        decoded.is_some_and(|(frames, bad)| frames.len() >= FEWEST_FRAMES.max(9 * bad.saturating_sub(2)))
    };
    let letters = String::from_utf8_lossy(&bytes);
    // A banner that repeats would pass for binary frames.
    let is_odd =
        |letter: char| letter == char::REPLACEMENT_CHARACTER || (letter.is_control() && !letter.is_whitespace());
    let may_be_binary = letters.matches(is_odd).count() >= FEWEST_FRAMES;
    text(heard, &letters)
        .filter(fits)
        .or_else(|| binary(heard, &bytes).filter(|framing| may_be_binary && fits(framing)))
}

/// The good frames, and the number of bad ones.
fn decode(framing: &Framing, heard: &Heard) -> Option<(Vec<Vec<f64>>, usize)> {
    let (mut decoder, mut frames, mut bad) = (framing.decoder().ok()?, Vec::new(), 0);
    for read in heard {
        for bytes in [&[][..], &read.value] {
            decoder.push(read.time, bytes, |frame| match frame {
                Some(frame) => frames.push(frame.value.to_vec()),
                None => bad += 1,
            });
        }
    }
    Some((frames, bad))
}

fn commonest<T: Hash + Ord>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut counts = HashMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_insert(0) += 1);
    counts.into_iter().max_by(|a, b| (a.1, &b.0).cmp(&(b.1, &a.0))).map(|(item, _)| item)
}

/// What came between two pauses.
fn bursts(heard: &Heard) -> impl Iterator<Item = Vec<u8>> {
    let pause = Duration::from_secs_f64(Text::new(1, 1).pause);
    let bursts = heard.chunk_by(move |a, b| b.time - a.time < pause);
    bursts.map(|reads| reads.iter().flat_map(|read| read.value.clone()).collect())
}

fn text(heard: &Heard, all: &str) -> Option<Framing> {
    // The first and last lines may be cut.
    let lines: Vec<&str> = all.split_once('\n')?.1.rsplit_once('\n')?.0.split('\n').map(str::trim).collect();
    let row = |line: &str| {
        let start = line.find(|letter: char| letter.is_ascii_digit())?;
        let prefix = line[..start].trim_end_matches('-');
        let columns = line[prefix.len()..].split(DELIMITERS).filter(|column| !column.is_empty());
        Some((prefix.to_owned(), columns.map(|column| column.parse().ok()).collect::<Option<Vec<f64>>>()?))
    };
    let rows: Vec<_> = lines.iter().filter_map(|line| row(line)).collect();
    let (prefix, columns) = commonest(rows.iter().map(|(prefix, row)| (prefix.clone(), row.len())))?;
    let skip = usize::from(columns > 1 && rows.windows(2).all(|pair| pair[0].1[0] < pair[1].1[0]));

    let other = commonest(lines.iter().copied().filter(|line| row(line).is_none()));
    let separator = other.filter(|other| lines.iter().filter(|line| *line == other).count() >= FEWEST_FRAMES);
    let per_frame = match separator {
        Some(separator) => commonest(lines.split(|line| *line == separator).map(<[_]>::len))?,
        None => lines_between_pauses(heard),
    };
    let separator = separator.filter(|separator| !separator.is_empty()).map(str::to_owned);
    let integers = lines.iter().all(|line| line.strip_prefix(&prefix).is_none_or(|rest| !rest.contains('.')));
    Some(Framing::Text(Text { separator, prefix, skip, integers, ..Text::new(per_frame, columns - skip) }))
}

/// An adapter that gathers bytes also makes bursts, but of varying length. A late host joins frames.
fn lines_between_pauses(heard: &Heard) -> usize {
    let counts: Vec<_> = bursts(heard).map(|burst| burst.iter().filter(|byte| **byte == b'\n').count()).collect();
    let usual = commonest(counts.iter().copied()).unwrap_or(1).max(1);
    let whole = counts.iter().filter(|count| count.is_multiple_of(usual)).count();
    if counts.len() >= FEWEST_FRAMES && whole * 10 >= counts.len() * 8 { usual } else { 1 }
}

fn binary(heard: &Heard, bytes: &[u8]) -> Option<Framing> {
    let size = frame_size(bytes)?;
    let column = |at: usize| bytes[at..].iter().step_by(size);
    let is_constant: Vec<bool> = (0..=size).map(|at| column(at).all(|byte| *byte == bytes[at])).collect();
    let constant = |at: usize| is_constant[at].then_some(bytes[at]);
    // A resting channel's high byte is constant too, but a header's bytes are rare elsewhere in the frame.
    let rarity = |at: usize| (0..size).filter(|&other| bytes[other] == bytes[at] && constant(other).is_some()).count();
    let after_pause = commonest(bursts(heard).filter_map(|burst| burst.first().copied()));
    let is_pair = |at: usize| constant(at + 1).is_some() && rarity(at + 1) <= 2;
    let starts = (0..size).filter(|&at| constant(at).is_some());
    let start = starts.min_by_key(|&at| (constant(at) != after_pause, !is_pair(at), rarity(at)))?;
    let header = bytes[start..][..1 + usize::from(is_pair(start))].to_vec();

    let first: Vec<u8> = column(start + header.len()).copied().collect();
    let skip = usize::from(first.windows(2).all(|pair| pair[1] == pair[0].wrapping_add(1)));
    let payload = size.checked_sub(header.len() + skip)?;
    let read_as = |number: Number, big_endian: bool| {
        let (header, values) = (header.clone(), payload / number.size());
        let framing = Framing::Binary(Binary { header, skip, values, number, big_endian, trailer: Vec::new() });
        let (frames, bad) = decode(&framing, heard)?;
        (payload.is_multiple_of(number.size()) && bad == 0).then_some((framing, frames))
    };
    let both_orders = |number| [false, true].into_iter().filter_map(move |big_endian| read_as(number, big_endian));
    let is_ordinary = |value: &f64| *value == 0.0 || (1e-6..1e7).contains(&value.abs());
    if let Some((framing, _)) = both_orders(Number::F32).find(|(_, frames)| frames.iter().flatten().all(is_ordinary)) {
        return Some(framing);
    }
    let costs: Vec<_> =
        NUMBERS.into_iter().flat_map(both_orders).map(|(framing, frames)| (framing, unrest(&frames))).collect();
    let least = costs.iter().map(|(_, cost)| *cost).fold(f64::INFINITY, f64::min);
    costs.into_iter().find(|(_, cost)| *cost <= least * 1.1).map(|(framing, _)| framing)
}

/// The shortest distance at which a byte other than zero always comes again, and no shorter one fits as well.
fn frame_size(bytes: &[u8]) -> Option<usize> {
    let constant_share = |size: usize| {
        let repeats = |at: &usize| bytes[*at] != 0 && bytes[*at..].iter().step_by(size).all(|byte| *byte == bytes[*at]);
        (0..size).filter(repeats).count() as f64 / size as f64
    };
    let shares: Vec<_> =
        (2..=LONGEST_FRAME_BYTES.min(bytes.len() / 8)).map(|size| (size, constant_share(size))).collect();
    // A multiple of the size sees fewer frames, so more of its bytes seem constant by chance.
    let (best, _) = shares.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, share)| *share > 0.0)?;
    shares.into_iter().find(|(size, share)| *share > 0.0 && best.is_multiple_of(*size)).map(|(size, _)| size)
}

/// The bits that it takes to write down the changes between frames. A board at rest needs few, if it is read rightly.
fn unrest(frames: &[Vec<f64>]) -> f64 {
    let changes = frames.windows(2).flat_map(|pair| pair[0].iter().zip(&pair[1]).map(|(a, b)| (a - b).abs()));
    changes.map(|change| (1.0 + change).log2()).sum()
}
