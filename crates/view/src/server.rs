//! The page's files, and one socket for each viewer.

use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::State;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::Response;
use axum::routing::{Router, get};
use rgbs_web::{asset, script};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::interview::{self, Desk};
use crate::{Moment, paint};

pub const MAX_VIEWERS: usize = 8;
/// Between pictures, at least.
pub const PERIOD: Duration = Duration::from_millis(100);
/// A viewer that takes longer to read a picture, or to ask for the next, gives up its place.
const PATIENCE: Duration = Duration::from_secs(10);
/// A viewer only ever says "next".
const MAX_ASK_BYTES: usize = 128;
/// In a row. Browsers send none. Each is answered, and the answers would pile up for a viewer that does not read.
const MAX_PINGS: usize = 16;

/// A moment, painted once for however many viewers.
struct Sheet {
    moment: Moment,
    shown: Instant,
    message: OnceLock<Bytes>,
}

pub(crate) struct Shared {
    /// Its receivers are the viewers that are waiting.
    newest: watch::Sender<Option<Arc<Sheet>>>,
    places: Semaphore,
    sleeper: OnceLock<Thread>,
    pub desk: Desk,
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            newest: watch::Sender::new(None),
            places: Semaphore::new(MAX_VIEWERS),
            sleeper: OnceLock::new(),
            desk: Desk::default(),
        }
    }
}

impl Shared {
    pub fn is_awaited(&self) -> bool {
        !self.newest.is_closed()
    }

    pub fn is_due(&self) -> bool {
        self.is_awaited() && self.newest.borrow().as_ref().is_none_or(|sheet| sheet.shown.elapsed() >= PERIOD)
    }

    pub fn wait_for_viewer(&self) {
        self.sleeper.get_or_init(thread::current);
        while !self.is_awaited() {
            thread::park();
        }
    }

    pub fn show(&self, moment: Moment) {
        self.newest.send_replace(Some(Arc::new(Sheet { moment, shown: Instant::now(), message: OnceLock::new() })));
    }

    /// Of a moment that is shown after this call.
    async fn next_message(&self) -> Option<Bytes> {
        let mut newest = self.newest.subscribe();
        self.sleeper.get().map(Thread::unpark);
        newest.changed().await.ok()?;
        let sheet = newest.borrow().clone()?;
        drop(newest);
        Some(sheet.message.get_or_init(|| paint::message(&sheet.moment, self.desk.notice()).into()).clone())
    }
}

pub(crate) fn router(shared: Arc<Shared>) -> Router {
    Router::new()
        .route("/", asset("text/html; charset=utf-8", include_str!("../page/index.html")))
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("../page/style.css")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("../page/icon.svg")))
        .route("/main.js", script(include_str!("../page/main.js")))
        .route("/cameras.js", script(include_str!("../page/cameras.js")))
        .route("/dom.js", script(include_str!("../page/dom.js")))
        .route("/hand.js", script(include_str!("../page/hand.js")))
        .route("/health.js", script(include_str!("../page/health.js")))
        .route("/interview.js", script(include_str!("../page/interview.js")))
        .route("/joints.js", script(include_str!("../page/joints.js")))
        .route("/message.js", script(include_str!("../page/message.js")))
        .route("/live", get(live))
        .with_state(shared.clone())
        .merge(interview::router(shared.desk.clone()))
}

async fn live(State(shared): State<Arc<Shared>>, upgrade: WebSocketUpgrade) -> Response {
    upgrade.max_message_size(MAX_ASK_BYTES).max_frame_size(MAX_ASK_BYTES).on_upgrade(async move |mut socket| {
        let Ok(_place) = shared.places.try_acquire() else { return turn_away(socket).await };
        while answer_one(&shared, &mut socket).await.is_some() {}
    })
}

/// A browser does not tell a page why a socket was refused, but does tell it why one was closed.
async fn turn_away(socket: WebSocket) {
    let reason = format!("The page already has its limit of {MAX_VIEWERS} viewers. Close one of them.").into();
    rgbs_web::close(socket, Some(CloseFrame { code: close_code::AGAIN, reason })).await;
}

/// `None` once the viewer has gone, or has broken the rule of one request at a time.
async fn answer_one(shared: &Shared, socket: &mut WebSocket) -> Option<()> {
    timeout(PATIENCE, request(socket)).await.ok()??;
    let message = tokio::select! {
        message = shared.next_message() => message?,
        _ = request(socket) => return None,
    };
    timeout(PATIENCE, socket.send(Message::Binary(message))).await.ok()?.ok()
}

async fn request(socket: &mut WebSocket) -> Option<()> {
    for _ in 0..=MAX_PINGS {
        match socket.recv().await?.ok()? {
            Message::Text(text) if text == "next" => return Some(()),
            Message::Ping(_) | Message::Pong(_) => {}
            _ => break,
        }
    }
    None
}
