//! Opens a file that a user has named.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// For reading. Opening a pipe would wait for a writer, and a device may never end.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is a folder, a pipe or a device, expected a regular file"));
    }
    File::open(path)
}
