//! An MCAP file's records in order, with the checksums verified.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use mcap::records::{Record, op};
use mcap::sans_io::{LinearReadEvent, LinearReader, LinearReaderOptions};

use crate::Cause;

/// A record is read whole. The longest holds about 1 MiB and then one image, of at most 48 MiB.
const MAX_RECORD_BYTES: u64 = 128 << 20;

pub struct Records {
    pub file_bytes: u64,
    file: BufReader<File>,
    mcap: LinearReader,
}

impl Records {
    pub fn open(path: &Path) -> std::io::Result<Self> {
        let file = rgbs_core::open_regular(path)?;
        let file_bytes = file.metadata()?.len();
        let options = LinearReaderOptions::default()
            .with_record_length_limit(file_bytes.min(MAX_RECORD_BYTES) as usize)
            .with_prevalidate_chunk_crcs(true)
            .with_validate_data_section_crc(true);
        Ok(Self { file_bytes, file: BufReader::new(file), mcap: LinearReader::new_with_options(options) })
    }

    pub fn next(&mut self) -> Result<Option<Record<'static>>, Cause> {
        while let Some(event) = self.mcap.next_event() {
            match event? {
                LinearReadEvent::ReadRequest(wanted) => {
                    let read = self.file.read(self.mcap.insert(wanted))?;
                    self.mcap.notify_read(read);
                }
                LinearReadEvent::Record { data, opcode: op::ATTACHMENT } if !has_room_for_checksum(data) => {
                    return Err("an attachment is cut short".into());
                }
                LinearReadEvent::Record { data, opcode } => {
                    return Ok(Some(mcap::parse_record(opcode, data)?.into_owned()));
                }
            }
        }
        Ok(None)
    }
}

/// `mcap` panics on one that has not. Two times and two strings come first, then the data's length.
fn has_room_for_checksum(attachment: &[u8]) -> bool {
    let after_string = |at: usize| Some(at + 4 + u32::from_le_bytes(*attachment.get(at..)?.first_chunk()?) as usize);
    after_string(16).and_then(after_string).is_some_and(|at| at + 8 + 4 <= attachment.len())
}
