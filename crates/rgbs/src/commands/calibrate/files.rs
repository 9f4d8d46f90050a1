//! Writing results into the user's files: atomically, with the comments and the previous file kept.

use std::fs;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, WrapErr, miette};
use rgbs::config::{from_disk, replace};
use rgbs_camera::edit::{edited, set};
use serde_json::{Value, json};
use toml_edit::{Array, Item, TableLike};

use super::session;

/// Through any link, so that the file is replaced and the link stays.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|error| miette!("cannot read {}: {error}", path.display()))
}

/// Before the operator's work, so that none of it is lost.
pub fn require_writable(paths: &[&Path]) -> Result<()> {
    paths.iter().try_for_each(|path| {
        let folder = resolve(path)?.with_file_name("");
        let fix = "give this user the folder, or run the command with `sudo -E`";
        tempfile::tempfile_in(&folder)
            .map(drop)
            .map_err(|error| miette!("cannot write in {}: {error}; {fix}", folder.display()))
    })
}

/// Returns where the previous file is kept.
pub fn update(path: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<PathBuf> {
    let path = resolve(path)?;
    // Two commands at once must not lose one's result.
    let folder = fs::File::open(path.with_file_name("")).into_diagnostic()?;
    folder.lock().into_diagnostic()?;
    let old = from_disk(&path).into_diagnostic()?;
    let new = change(&old)?;
    let mut kept = (1..).map(|number| path.with_added_extension(format!("{number}.bak")));
    let previous = kept.find(|name| !name.exists()).expect("the numbers do not run out");
    replace(&previous, old.as_bytes()).and_then(|()| replace(&path, new.as_bytes()))?;
    Ok(previous)
}

/// The files that one command has changed, each with its previous one.
#[derive(Default)]
pub struct Written(Vec<[PathBuf; 2]>);

impl Written {
    pub fn update(&mut self, path: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
        let previous = update(path, change).wrap_err_with(|| format!("cannot update {}", path.display()))?;
        self.0.push([path.into(), previous]);
        Ok(())
    }

    /// `change` gives `None` if a table that was there when the rig was loaded has gone.
    pub fn edit(&mut self, path: &Path, change: impl FnOnce(&mut Item) -> Option<()>) -> Result<()> {
        self.update(path, |old| {
            let (text, done) = edited(old, |document| change(document.as_item_mut())).into_diagnostic()?;
            done.map(|()| text).ok_or_else(|| miette!("it was edited meanwhile, and lacks a table"))
        })
    }

    /// Has the daemon take the files up, and prints the report, with what was written, whether or not it does.
    pub fn conclude(self, json: bool, mut report: Value, mut text: String) -> Result<()> {
        let applied = if self.0.is_empty() { Ok(()) } else { session::connect().map(drop) };
        let files = self.0.iter().map(|paths| paths.each_ref().map(|path| path.display().to_string()));
        for [path, previous] in files.clone() {
            text += &format!("updated {path}; the previous file is {previous}\n");
        }
        report["written"] = files.map(|[path, previous]| json!({ "path": path, "previous": previous })).collect();
        crate::output::print(json, &report, &text);
        applied.wrap_err("the result is saved, but the daemon does not use it until it is restarted")
    }
}

/// The table under `key`, which is added if it is missing.
pub fn table<'a>(parent: &'a mut Item, key: &str) -> Option<&'a mut Item> {
    let parent = parent.as_table_like_mut()?;
    if !parent.contains_key(key) {
        parent.insert(key, toml_edit::table());
    }
    parent.get_mut(key)
}

/// Item by item where it can, since each may have a comment.
pub fn set_list<T: Into<toml_edit::Value> + Copy>(table: &mut dyn TableLike, key: &str, values: &[T]) {
    match table.get_mut(key).and_then(Item::as_array_mut).filter(|old| old.len() == values.len()) {
        Some(old) => values.iter().enumerate().for_each(|(index, value)| drop(old.replace(index, *value))),
        None => set(table, key, Array::from_iter(values.iter().copied())),
    }
}
