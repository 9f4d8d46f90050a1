//! Reports go to standard output, as text or as JSON. Progress goes to standard error.

use std::io::Write;

use serde::Serialize;

pub fn print(json: bool, report: &impl Serialize, text: &str) {
    let line = if json { serde_json::to_string(report).expect("reports have only string keys") } else { text.into() };
    // A reader that has gone, as `head` does, is no failure of the command.
    let _ = writeln!(std::io::stdout(), "{}", line.trim_end());
}
