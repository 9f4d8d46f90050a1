//! Calibration files as other tools write them.

mod lens;
mod matrix;
mod pose;
mod tools;
mod tree;

use crate::{CameraError, LensModel, Mount};
pub use lens::Lens;
pub use pose::{Axes, Direction, Pose, Unit};

/// OpenCV's largest files, which list every corner of every view, are under 1 MB.
pub const MAX_MIB: u64 = 4;

type Result<T> = std::result::Result<T, CameraError>;

macro_rules! problem {
    ($($message:tt)*) => { $crate::CameraError::Import(format!($($message)*)) };
}
macro_rules! refuse {
    ($($message:tt)*) => { Err($crate::import::problem!($($message)*)) };
}
pub(crate) use {problem, refuse};

/// What the user states. Messages call these by the command line's names.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub direction: Option<Direction>,
    pub axes: Option<Axes>,
    pub mount: Option<Mount>,
    pub unit: Option<Unit>,
    pub lens: Option<LensModel>,
    /// The size of the images from which the file was made.
    pub calibrated_at: Option<[usize; 2]>,
    /// The size to rescale to.
    pub size: Option<[usize; 2]>,
    /// Which camera, in a file that has several.
    pub entry: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Imported {
    /// The kind of file.
    pub source: &'static str,
    pub lens: Option<Lens>,
    pub pose: Option<Pose>,
    /// Every assumption that was made, and everything that looks wrong.
    pub notes: Vec<String>,
}

/// `name` is the file's, since that is all that some tools say about a matrix.
pub fn import(name: &str, bytes: &[u8], options: &Options) -> Result<Imported> {
    if bytes.len() as u64 > MAX_MIB << 20 {
        return refuse!("it is over {MAX_MIB} MiB, the limit for a calibration file");
    }
    if bytes.starts_with(matrix::NPY_MAGIC) {
        return tools::bare(name, &matrix::npy(bytes)?.numbers, options);
    }
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\x80") {
        return refuse!(
            "it is an archive or a pickle (.npz, .pth, .pkl), which rgbs never opens; \
             save the matrix with `numpy.save`, or a lens with `cv2.FileStorage`"
        );
    }
    let text = encoding_rs::UTF_8.decode(bytes).0;
    // What comes along when a result is copied from a terminal or a web page.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ").replace('\u{2212}', "-");
    let start = text.trim_start();
    if start.starts_with('<') {
        return tools::document(name, &tree::xml(start)?, options);
    }
    // A printed matrix with a name before it can pass for YAML, but no YAML calibration passes for one matrix.
    match matrix::text(&text) {
        Ok(matrix) => tools::bare(&format!("{name} {}", matrix.label), &matrix.numbers, options),
        Err(_) if text.lines().any(has_key) => documents(name, &tree::yaml(&text)?, options),
        Err(error) => Err(error),
    }
}

fn has_key(line: &str) -> bool {
    line.split(['#', '[']).next().is_some_and(|start| start.contains(':'))
}

/// `rostopic echo` repeats one message many times.
fn documents(name: &str, documents: &[tree::Node], options: &Options) -> Result<Imported> {
    let mut found = documents.iter().filter(|document| document.entries().next().is_some());
    let Some(first) = found.next() else { return tools::unknown() };
    let first = tools::document(name, first, options)?;
    for other in found {
        if tools::document(name, other, options)? != first {
            return refuse!("it holds several different calibrations, separated by `---`; keep one");
        }
    }
    Ok(first)
}

fn number(word: &str, place: &str) -> Result<f64> {
    match word.parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number),
        _ => refuse!(
            "{place} has {:?}, expected a finite number such as -0.25",
            word.chars().take(40).collect::<String>()
        ),
    }
}
