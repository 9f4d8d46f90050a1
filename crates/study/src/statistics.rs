//! Intervals and a test that hold for the few trials that a real robot allows.

/// The standard normal distribution's 97.5th percentile.
const Z: f64 = 1.959_963_984_540_054;

/// Wilson's 95% interval for a rate of success, without continuity correction. With no trials it is 0 to 1.
pub fn wilson(successes: usize, trials: usize) -> [f64; 2] {
    let lower = |count: usize| {
        let (k, n) = (count as f64, trials as f64);
        if count == 0 { 0.0 } else { (k + Z * Z / 2.0 - Z * (k * (n - k) / n + Z * Z / 4.0).sqrt()) / (n + Z * Z) }
    };
    [lower(successes), 1.0 - lower(trials - successes)]
}

/// The two-sided p of McNemar's exact test, from the pairs in which only one or only the other succeeded.
pub fn mcnemar(only_one: usize, only_other: usize) -> f64 {
    let n = (only_one + only_other) as f64;
    // In logarithms, since 2 to the power of -n is zero beyond a thousand pairs.
    let mut term = -n * std::f64::consts::LN_2;
    let mut tail = term.exp();
    for k in 1..=only_one.min(only_other) {
        term += ((n + 1.0 - k as f64) / k as f64).ln();
        tail += term.exp();
    }
    (2.0 * tail).min(1.0)
}
