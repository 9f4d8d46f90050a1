//! Names a file by its content.

use std::io::{self, Read};

use ring::digest::{Context, SHA256};

/// As `sha256sum` prints it.
pub fn sha256(mut source: impl Read) -> io::Result<String> {
    let (mut digest, mut buffer) = (Context::new(&SHA256), vec![0; 1 << 16]);
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()),
            read => digest.update(&buffer[..read]),
        }
    }
}
