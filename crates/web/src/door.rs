//! Limits the connections. They use the daemon's file descriptors, and its control socket must always find one free.

use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum_server::accept::{Accept, TcpConfigAcceptor, TcpKeepaliveConfig, TcpSocketConfig};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, Sleep, sleep};

use crate::PATIENCE;

/// A browser opens up to six for a page's files.
pub const MAX_CONNECTIONS: usize = 64;
/// Nothing else ends an idle connection of HTTP/2. It is longer than the waits that end with an answer.
const SILENCE: Duration = PATIENCE.saturating_mul(2);

/// Closes a connection at once if every place is taken.
#[derive(Clone)]
pub(crate) struct Door {
    places: Arc<Semaphore>,
    options: TcpConfigAcceptor,
}

impl Door {
    pub fn new() -> Self {
        // Without `nodelay` a small message can wait 40 ms for the one before it to be acknowledged.
        let options = TcpSocketConfig::new().nodelay(true).keepalive(TcpKeepaliveConfig::new().time(PATIENCE));
        Self { places: Arc::new(Semaphore::new(MAX_CONNECTIONS)), options: TcpConfigAcceptor::new(options) }
    }
}

impl<S> Accept<TcpStream, S> for Door {
    type Stream = Admitted;
    type Service = S;
    type Future = Ready<io::Result<(Admitted, S)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        ready(self.options.accept(stream, service).into_inner().and_then(|(stream, service)| {
            let _place = self.places.clone().try_acquire_owned().map_err(io::Error::other)?;
            Ok((Admitted { _place, stream, silence: Box::pin(sleep(SILENCE)) }, service))
        }))
    }
}

/// It keeps its place when it becomes a WebSocket.
pub(crate) struct Admitted {
    _place: OwnedSemaphorePermit,
    stream: TcpStream,
    silence: Pin<Box<Sleep>>,
}

impl Admitted {
    /// Fails a read or a write that still waits when no byte has passed either way for too long.
    fn unless_silent<T>(&mut self, context: &mut Context, moved: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if moved.is_pending() {
            return self.silence.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()));
        }
        self.silence.as_mut().reset(Instant::now() + SILENCE);
        moved
    }
}

impl AsyncRead for Admitted {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.unless_silent(context, read)
    }
}

impl AsyncWrite for Admitted {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.unless_silent(context, written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
