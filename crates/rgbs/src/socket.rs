//! Requests and replies over a Unix socket: one line of JSON each. The daemon and the simulator both speak this.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fs, thread};

use miette::{Report, Result, bail, miette};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_PATH_BYTES: usize = 107;
const MAX_REQUEST_BYTES: u64 = 4096;
const MAX_REPLY_BYTES: u64 = 16 << 20;
/// Beyond this, the oldest client that is not being served makes room, so that a stop always gets in.
const MAX_CLIENTS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply<T> {
    Ok(T),
    Error(String),
}

/// A reply's JSON, and any raw bytes that follow its line.
pub type Answer = (Value, Vec<u8>);

struct Client {
    stream: UnixStream,
    being_served: AtomicBool,
}

/// Stops listening and removes its socket when dropped.
pub struct Server {
    path: PathBuf,
    ended: Arc<AtomicBool>,
    _lock: fs::File,
}

/// Holds `path` locked for as long as the file is open, or names the process that does.
pub fn lock(path: &Path) -> Result<fs::File> {
    let failed = |error| miette!("cannot lock {}: {error}", path.display());
    let mut file = fs::File::options().read(true).append(true).create(true).open(path).map_err(failed)?;
    if file.try_lock().is_err() {
        let holder = io::read_to_string(&file).map_err(failed)?;
        return Err(miette!("process {} already holds {}; stop it first", holder.trim(), path.display()));
    }
    file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id())).map_err(failed)?;
    Ok(file)
}

impl Server {
    /// Open to the owner and its group. Each client has a thread, and `handle` gets its request and process id.
    pub fn start<R: DeserializeOwned>(
        path: &Path,
        handle: impl Fn(R, i32) -> Result<Answer> + Send + Sync + 'static,
    ) -> Result<Self> {
        if path.as_os_str().len() > MAX_PATH_BYTES {
            bail!(
                "the socket's path {} is over {MAX_PATH_BYTES} bytes, Linux's limit; choose a shorter one",
                path.display()
            );
        }
        let lock = lock(&path.with_added_extension("lock"))?;
        let listener = bind(path).map_err(|error| miette!("cannot listen on {}: {error}", path.display()))?;
        let (ended, handle) = (Arc::new(AtomicBool::new(false)), Arc::new(handle));
        let server = Self { path: path.into(), ended: ended.clone(), _lock: lock };
        thread::spawn(move || {
            let mut clients: VecDeque<Weak<Client>> = VecDeque::new();
            for stream in listener.incoming().flatten().take_while(|_| !ended.load(Relaxed)) {
                make_room(&mut clients);
                let (client, handle) =
                    (Arc::new(Client { stream, being_served: AtomicBool::new(false) }), handle.clone());
                clients.push_back(Arc::downgrade(&client));
                // A client that gets no thread is dropped, and sees that.
                let _ = thread::Builder::new().name("client".into()).spawn(move || serve(&client, &*handle));
            }
        });
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.ended.store(true, Relaxed);
        // Wakes the listener, so that it sees that it has ended.
        let _ = UnixStream::connect(&self.path);
        let _ = fs::remove_file(&self.path);
    }
}

fn bind(path: &Path) -> io::Result<UnixListener> {
    // The lock is ours, so a socket here was left by a process that was killed.
    if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket()) {
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o660))?;
    Ok(listener)
}

fn make_room(clients: &mut VecDeque<Weak<Client>>) {
    clients.retain(|client| client.strong_count() > 0);
    let is_idle = |client: &Weak<Client>| client.upgrade().is_some_and(|client| !client.being_served.load(Relaxed));
    if clients.len() >= MAX_CLIENTS
        && let Some(oldest) = clients.iter().position(is_idle).and_then(|at| clients.remove(at)?.upgrade())
    {
        let _ = oldest.stream.shutdown(Shutdown::Both);
    }
}

fn serve<R: DeserializeOwned>(client: &Client, handle: &dyn Fn(R, i32) -> Result<Answer>) -> io::Result<()> {
    let mut stream = &client.stream;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let process = rustix::net::sockopt::socket_peercred(stream)?.pid.as_raw_nonzero().get();
    let mut reader = BufReader::new(stream);
    loop {
        let request = match read_line(&mut reader, MAX_REQUEST_BYTES) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                return write_line(stream, &Reply::<()>::Error(format!("bad request: {error}")));
            }
            request => request?,
        };
        client.being_served.store(true, Relaxed);
        let answer = handle(request, process);
        client.being_served.store(false, Relaxed);
        match answer {
            Ok((value, bytes)) => write_line(stream, &Reply::Ok(value)).and_then(|()| stream.write_all(&bytes))?,
            Err(report) => write_line(stream, &Reply::<()>::Error(describe(&report)))?,
        }
    }
}

/// An error as plain text, with its causes and the line that it points at.
pub fn describe(report: &Report) -> String {
    let mut text = format!("{report:#}");
    let label = report.labels().and_then(|mut labels| labels.next());
    if let Some(place) =
        label.zip(report.source_code()).and_then(|(label, source)| source.read_span(label.inner(), 0, 0).ok())
    {
        text += &format!(" (line {})", place.line() + 1);
    }
    report.help().map_or(text.clone(), |help| format!("{text}; {help}"))
}

fn read_line<T: DeserializeOwned>(reader: &mut impl BufRead, limit: u64) -> io::Result<T> {
    let mut line = Vec::new();
    match reader.take(limit + 1).read_until(b'\n', &mut line)? as u64 {
        0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
        read if read > limit => Err(io::Error::new(io::ErrorKind::InvalidData, format!("it is over {limit} bytes"))),
        _ => serde_json::from_slice(&line).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error)),
    }
}

fn write_line(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

/// A client's end. Raw bytes after a reply are read from `reader`.
pub struct Connection {
    pub reader: BufReader<UnixStream>,
}

impl Connection {
    pub fn open(path: &Path, timeout: Option<Duration>) -> io::Result<Self> {
        let stream = UnixStream::connect(path)?;
        stream.set_read_timeout(timeout)?;
        Ok(Self { reader: BufReader::new(stream) })
    }

    /// The inner error is the server's refusal.
    pub fn call<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> io::Result<Result<T, String>> {
        write_line(self.reader.get_ref(), request)?;
        Ok(match read_line(&mut self.reader, MAX_REPLY_BYTES)? {
            Reply::Ok(value) => Ok(value),
            Reply::Error(text) => Err(text),
        })
    }
}
