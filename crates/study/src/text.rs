//! Users' text, made to stay text wherever it goes.

/// For a terminal, and as the first step for everything else: spells out control characters, those that reorder or
/// break a line, and the two that XML forbids.
pub fn printable(text: &str) -> String {
    let acts = |c: char| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A spreadsheet runs a cell that begins like a formula, even a quoted one, unless an apostrophe comes first.
/// One that splits at semicolons begins a cell after each of those too.
pub fn spreadsheet(text: &str) -> String {
    let defused = |part: &str| {
        let runs = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if runs { "'" } else { "" })
    };
    printable(text).split(';').map(defused).collect::<Vec<_>>().join(";")
}

/// For the middle of a line or a table's cell.
pub fn markdown(text: &str) -> String {
    let is_markup = |c: char| r"\`*_[]<>|&~$#!:@{}".contains(c);
    printable(text).chars().map(|c| format!("{}{c}", if is_markup(c) { r"\" } else { "" })).collect()
}
