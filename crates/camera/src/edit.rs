//! Changes values in a TOML file, and leaves the rest of the text as its owner wrote it.

use toml_edit::{DocumentMut, Item, TableLike, Value};

/// Keeps the comments above and beside the old value.
pub fn set(table: &mut dyn TableLike, key: &str, value: impl Into<Value>) {
    let mut value = value.into();
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, value.into())),
    }
}

/// The document's text, with the line ends of the `original`.
pub fn written_like(original: &str, document: &DocumentMut) -> String {
    let ending = if original.contains("\r\n") { "\r\n" } else { "\n" };
    document.to_string().lines().flat_map(|line| [line, ending]).collect()
}
