//! The reading end of a ZMQ PUSH socket, in ZMTP 3.0 (rfc.zeromq.org/spec/23).
//!
//! The `zeromq` crate's own reserves whatever length a frame claims, so one wrong byte could abort the daemon.

use std::io::{Error, Result};

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

/// The signature, version 3.0 and no security. Zeros fill the rest.
const GREETING: &[u8] = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL";
const GREETING_BYTES: usize = 64;
const READY: &[u8] = b"\x04\x1a\x05READY\x0bSocket-Type\0\0\0\x04PULL";
/// Bits of a frame's first byte.
const LONG: u8 = 2;
const COMMAND: u8 = 4;

/// The host and port of `tcp://HOST:PORT`.
pub(crate) fn endpoint(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.strip_prefix("tcp://")?.rsplit_once(':')?;
    let host = host.trim_matches(['[', ']']);
    (!host.is_empty()).then_some((host, port.parse().ok()?))
}

pub(crate) struct Pull {
    stream: BufReader<TcpStream>,
    buffer: Vec<u8>,
}

impl Pull {
    pub async fn connect(address: &str, max_bytes: usize) -> Result<Self> {
        let mut stream =
            TcpStream::connect(endpoint(address).ok_or_else(|| Error::other("not a TCP address"))?).await?;
        let mut greeting = [0; GREETING_BYTES];
        greeting[..GREETING.len()].copy_from_slice(GREETING);
        stream.write_all(&greeting).await?;
        stream.read_exact(&mut greeting).await?;
        stream.write_all(READY).await?;
        Ok(Self { stream: BufReader::new(stream), buffer: vec![0; max_bytes] })
    }

    /// A command gives no bytes. After an error the connection is of no more use.
    pub async fn frame(&mut self) -> Result<&[u8]> {
        let flags = self.stream.read_u8().await?;
        let length =
            if flags & LONG == 0 { self.stream.read_u8().await?.into() } else { self.stream.read_u64().await? };
        let frame = usize::try_from(length).ok().and_then(|length| self.buffer.get_mut(..length));
        let frame = frame.ok_or_else(|| Error::other("the frame is too long"))?;
        self.stream.read_exact(frame).await?;
        Ok(if flags & COMMAND == 0 { frame } else { &[] })
    }
}
