//! Serves the built-in pages, and keeps other sites' pages away from them.

mod door;
mod guard;

use std::future::Future;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use axum::extract::ws::{CloseFrame, Message, WebSocket};
use axum::http::header::CONTENT_TYPE;
use axum::routing::{MethodRouter, get};
use axum_server::tls_rustls::RustlsConfig;
use tokio::sync::oneshot;

pub use door::MAX_CONNECTIONS;

/// A browser's request has under 1 kB, and the cookies of whatever else has run on this host.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// On one connection of HTTP/2, which browsers speak over TLS. They queue any more.
const MAX_OPEN_REQUESTS: u32 = 16;
const MAX_HOSTS: usize = 64;
/// The longest wait for a request's head, for its body, and for a peer to close.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Listen {
    /// Port 0 takes any that is free.
    pub address: SocketAddr,
    /// Names by which browsers reach it, besides `localhost` and plain addresses.
    pub hosts: Vec<String>,
    /// With a certificate that it signs itself, which a browser warns of once.
    pub tls: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum WebError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: std::io::Error },
    #[error("`hosts` has {0} names, expected {MAX_HOSTS} at most; addresses and `localhost` need no entry")]
    Hosts(usize),
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
}

/// Dropping it closes the port and every connection, and ends whatever was spawned on it.
pub struct Server {
    url: String,
    runtime: tokio::runtime::Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    pub fn start(Listen { address, hosts, tls }: Listen, router: Router) -> Result<Self, WebError> {
        if hosts.len() > MAX_HOSTS {
            return Err(WebError::Hosts(hosts.len()));
        }
        let blame = |cause| WebError::Listen { address, cause };
        let listener = TcpListener::bind(address).map_err(blame)?;
        let (scheme, bound) = (if tls { "https" } else { "http" }, listener.local_addr().map_err(blame)?);
        let url = match hosts.first() {
            Some(host) => format!("{scheme}://{host}:{}/", bound.port()),
            None => format!("{scheme}://{}/", reachable(bound)),
        };

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(blame)?;
        let context = runtime.enter();
        let service = guard::around(router, scheme, &hosts).into_make_service();
        let mut server =
            axum_server::from_tcp(listener).map_err(blame)?.acceptor(door::Door::new()).first_request_timeout(PATIENCE);
        server.http_builder().http1().max_buf_size(MAX_HEAD_BYTES).header_read_timeout(PATIENCE);
        server
            .http_builder()
            .http2()
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .max_concurrent_streams(MAX_OPEN_REQUESTS);
        if tls {
            let signed = rcgen::generate_simple_self_signed([hosts, vec![reachable(bound).ip().to_string()]].concat())?;
            let config = RustlsConfig::from_der(vec![signed.cert.der().to_vec()], signed.signing_key.serialize_der());
            let acceptor = axum_server::tls_rustls::RustlsAcceptor::new(runtime.block_on(config).map_err(blame)?);
            runtime.spawn(server.map(|plain| acceptor.acceptor(plain)).serve(service));
        } else {
            runtime.spawn(server.serve(service));
        }
        drop(context);

        let (handle, (end, ended)) = (runtime.handle().clone(), oneshot::channel());
        let work = move || _ = runtime.block_on(ended);
        let thread = thread::Builder::new().name("web".into()).spawn(work).map_err(blame)?;
        Ok(Self { url, runtime: handle, running: Some((end, thread)) })
    }

    /// It ends in `/`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Runs it on the server's one thread, so it must not block.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(work);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((end, thread)) = self.running.take() {
            drop(end);
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

/// A file that is built into the binary.
pub fn asset<S: Clone + Send + Sync + 'static>(content_type: &'static str, text: &'static str) -> MethodRouter<S> {
    get(async move || ([(CONTENT_TYPE, content_type)], text))
}

pub fn script<S: Clone + Send + Sync + 'static>(text: &'static str) -> MethodRouter<S> {
    asset("text/javascript; charset=utf-8", text)
}

/// Waits for the peer to close too. Leaving input unread would reset the connection, and lose what was sent last.
pub async fn close(mut socket: WebSocket, frame: Option<CloseFrame>) {
    let closing = async {
        let _ = socket.send(Message::Close(frame)).await;
        while let Some(Ok(_)) = socket.recv().await {}
    };
    let _ = tokio::time::timeout(PATIENCE, closing).await;
}

/// A browser cannot be sent to the address that means "all".
fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound {
        SocketAddr::V4(_) if bound.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        SocketAddr::V6(_) if bound.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, bound.port()).into(),
        _ => bound,
    }
}
