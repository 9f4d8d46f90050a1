//! The live page. It is handed copies of the data and holds no link to the robot, so it cannot move anything.
//!
//! A viewer asks for each picture in turn. Nothing is drawn or encoded until one does, and nothing queues for one
//! that is slow.

mod hand;
mod images;
mod interview;
mod moment;
mod paint;
mod server;
mod skeleton;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use rgbs_web::Server;

pub use interview::{Answer, Interview, Question};
pub use moment::{Moment, Setup, Shot};
pub use rgbs_web::Listen;
pub use server::{MAX_VIEWERS, PERIOD};

#[derive(Debug, thiserror::Error)]
pub enum ViewError {
    #[error(transparent)]
    Server(#[from] rgbs_web::WebError),
    #[error("another command is asking for clicks on the live page; let it finish, or run `rgbs stop`")]
    Interviewing,
}

/// Serves the page until it is dropped.
pub struct View {
    shared: Arc<server::Shared>,
    url: String,
    _server: Server,
}

impl View {
    /// With a `key`, only those who are given the URL can reach the page.
    pub fn start(listen: Listen, key: Option<u128>) -> Result<Self, ViewError> {
        let shared = Arc::new(server::Shared::default());
        let (page, path) = (server::router(shared.clone()), key.map(|key| format!("{key:032x}/")));
        let hint = async || (StatusCode::NOT_FOUND, "The page's address has a key. `rgbs status` gives it whole.");
        let router = match &path {
            Some(path) => Router::new().nest(&format!("/{path}"), page).fallback(hint),
            None => page,
        };
        let server = Server::start(listen, router)?;
        Ok(Self { url: server.url().to_owned() + &path.unwrap_or_default(), shared, _server: server })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Whether a viewer is waiting for its next picture.
    pub fn is_awaited(&self) -> bool {
        self.shared.is_awaited()
    }

    /// Whether one is, and the last picture was long enough ago.
    pub fn is_due(&self) -> bool {
        self.shared.is_due()
    }

    /// Sleeps until one is. Only one thread may ever call this.
    pub fn wait_for_viewer(&self) {
        self.shared.wait_for_viewer();
    }

    /// For the viewers that are waiting. It returns at once: the server's own thread does the drawing.
    pub fn show(&self, moment: Moment) {
        self.shared.show(moment);
    }

    /// Takes the page over to ask for clicks. There is one interview at a time.
    pub fn interview(&self) -> Result<Interview, ViewError> {
        Interview::open(self.shared.desk.clone(), self.url().into())
    }
}
