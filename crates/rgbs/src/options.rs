//! Parsers for the numbers that options take.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Export and replay hold a take in memory.
pub const MAX_TAKE: Duration = Duration::from_secs(1800);

pub fn within(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.trim().parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
    }
}

/// A time within one take.
pub fn seconds(text: &str) -> Result<Duration, String> {
    within(0.0..=MAX_TAKE.as_secs_f64())(text).map(Duration::from_secs_f64)
}
