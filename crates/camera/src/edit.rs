//! Changes values in a TOML file, and leaves the rest of the text as its owner wrote it.

use toml_edit::{DocumentMut, Item, TableLike, TomlError, Value};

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

/// The text after `change`, with the line ends of the `original`, and what `change` returned.
pub fn edited<T>(original: &str, change: impl FnOnce(&mut DocumentMut) -> T) -> Result<(String, T), TomlError> {
    let mut document = original.parse()?;
    let outcome = change(&mut document);
    let ending = if original.contains("\r\n") { "\r\n" } else { "\n" };
    Ok((document.to_string().lines().flat_map(|line| [line, ending]).collect(), outcome))
}
