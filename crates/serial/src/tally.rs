//! Counts frames, and warns of a poor line.

use rgbs_core::device::Report;

/// The share of bad frames is judged over blocks of this many, so that a warning ends soon after its cause.
const BLOCK_FRAMES: u32 = 500;
const WARN_ABOVE_PERCENT: f64 = 1.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    good: u64,
    bad: u64,
    in_block: u32,
    bad_in_block: u32,
    bad_percent: f64,
}

impl Tally {
    pub fn count(&mut self, is_good: bool) {
        self.good += u64::from(is_good);
        self.bad += u64::from(!is_good);
        self.bad_in_block += u32::from(!is_good);
        self.in_block += 1;
        if self.in_block == BLOCK_FRAMES {
            self.bad_percent = 100.0 * f64::from(self.bad_in_block) / f64::from(BLOCK_FRAMES);
            (self.in_block, self.bad_in_block) = (0, 0);
        }
    }

    /// Sets the report's counts, and its warnings to `warnings` and the line's own.
    pub fn fill(&self, report: &mut Report, mut warnings: Vec<String>) {
        if self.bad_percent > WARN_ABOVE_PERCENT {
            warnings.push(format!(
                "{:.1}% of recent frames were lost or corrupt, expected at most {WARN_ABOVE_PERCENT}%; \
                 check the cables and the power supply",
                self.bad_percent
            ));
        }
        (report.good_frames, report.bad_frames, report.warnings) = (self.good, self.bad, warnings);
    }
}
