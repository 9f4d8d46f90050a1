//! Limits the connections. They use the daemon's file descriptors, and its control socket must always find one free.

use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum_server::accept::{Accept, TcpConfigAcceptor, TcpKeepaliveConfig, TcpSocketConfig};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::PATIENCE;

/// A browser opens up to six for a page's files.
pub const MAX_CONNECTIONS: usize = 64;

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
            Ok((Admitted { _place, stream }, service))
        }))
    }
}

/// It keeps its place when it becomes a WebSocket.
pub(crate) struct Admitted {
    _place: OwnedSemaphorePermit,
    stream: TcpStream,
}

impl AsyncRead for Admitted {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Admitted {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
