//! A report as text, Markdown and CSV.

use serde::Serialize;

use crate::report::Row;
use crate::text::{markdown, spreadsheet};
use crate::{Cell, Pair, Place, Report, StudyError, Verdict, printable};

/// The first row is the heading. Cells hold users' text as it was typed.
struct Table {
    title: &'static str,
    rows: Vec<Vec<String>>,
}

impl Report {
    pub const FILES: [&str; 5] = ["report.md", "cells.csv", "pairs.csv", "trials.csv", "plot.svg"];

    /// For a terminal.
    pub fn text(&self) -> String {
        let mut text = printable(&self.headline()) + "\n";
        for Table { title, rows } in self.tables() {
            let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
            let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
            let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
            text += &format!("\n{title}\n");
            for row in &rows {
                let line: String = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
                text += &format!("{}\n", line.trim_end());
            }
        }
        text
    }

    /// Each file's name and content.
    pub fn files(&self) -> Result<[(&'static str, String); 5], StudyError> {
        let cells = self.cells.iter().map(|cell| Cell { policy: spreadsheet(&cell.policy), ..cell.clone() });
        let pairs = self.pairs.iter().map(|pair| Pair {
            policy: spreadsheet(&pair.policy),
            other_policy: spreadsheet(&pair.other_policy),
            ..pair.clone()
        });
        let rows = self.rows.iter().map(|row| Row {
            policy: spreadsheet(&row.policy),
            note: spreadsheet(&row.note),
            void_reason: row.void_reason.as_deref().map(spreadsheet),
            ..row.clone()
        });
        let mut names = Self::FILES.into_iter();
        let texts = [self.markdown(), csv(cells), csv(pairs), csv(rows), self.plot()?];
        Ok(texts.map(|text| (names.next().expect("there are as many names"), text)))
    }

    fn markdown(&self) -> String {
        let mut text = format!(
            "# Trials\n\nTask {}\n\n![Success by policy and condition](plot.svg)\n",
            markdown(&self.headline())
        );
        for Table { title, rows } in self.tables() {
            let line =
                |row: &Vec<String>| row.iter().map(|cell| format!("| {} ", markdown(cell))).collect::<String>() + "|\n";
            text += &format!("\n## {title}\n\n{}{}|\n", line(&rows[0]), "|---".repeat(rows[0].len()));
            text.extend(rows[1..].iter().map(line));
        }
        text
    }

    fn headline(&self) -> String {
        let place = if self.place == Place::Rig { "on the rig, marked by its operator" } else { "in the simulator" };
        let seen = |done| format!(" Results were seen after {done} trials, so the later ones were not blind.");
        let seen = self.unblinded_after.map_or(String::new(), seen);
        format!("{} {place}, {} of {} trials, {} voided.{seen}", self.task, self.done, self.planned, self.voided.len())
    }

    fn tables(&self) -> impl Iterator<Item = Table> {
        let cells = self.cells.iter().map(|cell| {
            let rate = cell.rate.map_or("-".into(), |rate| format!("{:.1}%", 100.0 * rate));
            let interval = format!("{:.1} to {:.1}", 100.0 * cell.low, 100.0 * cell.high);
            let count = format!("{} of {}", cell.successes, cell.trials);
            [cell.condition.to_string(), cell.policy.clone(), count, rate, interval, cell.voided.to_string()]
        });
        let pairs = self.pairs.iter().map(|pair| {
            let first = format!("{}, {}", pair.policy, pair.condition);
            let other = format!("{}, {}", pair.other_policy, pair.other_condition);
            let points = pair.difference.map_or("-".into(), |difference| format!("{:+.1}", 100.0 * difference));
            let p = if pair.p < 0.001 { format!("{:.1e}", pair.p) } else { format!("{:.3}", pair.p) };
            [first, other, pair.pairs.to_string(), pair.only_first.to_string(), pair.only_other.to_string(), points, p]
        });
        let voided = self.voided.iter().map(|row| {
            let mark =
                row.verdict.map_or("none", |verdict| if verdict == Verdict::Success { "success" } else { "failure" });
            let reason = row.void_reason.clone().unwrap_or_default();
            [row.trial.to_string(), row.policy.clone(), row.condition.to_string(), mark.into(), reason]
        });
        let tables = [
            table(
                "Successes, with Wilson's 95% intervals",
                ["Condition", "Policy", "Successes", "Rate", "Interval", "Voided"],
                cells,
            ),
            table(
                "Matched starts, with McNemar's exact test (two-sided, not adjusted)",
                ["First", "Other", "Pairs", "Only first", "Only other", "Points", "p"],
                pairs,
            ),
            table("Voided, and not counted", ["Trial", "Policy", "Condition", "Mark", "Reason"], voided),
        ];
        tables.into_iter().filter(|table| table.rows.len() > 1)
    }
}

fn table<const N: usize>(title: &'static str, heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Table {
    Table { title, rows: [heading.map(String::from)].into_iter().chain(rows).map(Vec::from).collect() }
}

fn csv(rows: impl Iterator<Item = impl Serialize>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.for_each(|row| writer.serialize(row).expect("rows are flat, and memory takes any write"));
    String::from_utf8(writer.into_inner().expect("memory takes any write")).expect("it was made of strings")
}
