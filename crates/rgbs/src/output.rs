//! Reports go to standard output, as text or as JSON. Progress goes to standard error.

use std::io::Write;

use rgbs_pipeline::Summary;
use serde::Serialize;

/// A reader that has gone, as `head` does, is no failure of the command.
pub fn print(json: bool, report: &impl Serialize, text: &str) {
    try_print(json, report, text);
}

/// Whether anyone is still reading.
pub fn try_print(json: bool, report: &impl Serialize, text: &str) -> bool {
    let line = if json { serde_json::to_string(report).expect("reports have only string keys") } else { text.into() };
    writeln!(std::io::stdout(), "{}", line.trim_end()).is_ok()
}

pub fn stages(stages: &[Summary]) -> String {
    let mut text = String::from("stage          runs   p50 ms   p99 ms   max ms\n");
    for Summary { stage, count, p50_ms, p99_ms, max_ms } in stages {
        let stage = format!("{stage:?}").to_lowercase();
        text += &format!("{stage:<10} {count:>8} {p50_ms:>8.3} {p99_ms:>8.3} {max_ms:>8.3}\n");
    }
    text
}
