//! One arming: the page, the device's socket and the gloves, around a [`Teleop`].

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::routing::any;
use rgbs_core::Time;
use rgbs_web::{Listen, Server, asset, script};

use crate::gate::{Denial, Gate};
use crate::{Action, Button, Config, Event, Feedback, Robot, Teleop, TeleopError, manus, socket};

pub const MAX_TEXT_CHARS: usize = 200;
const TICK: Duration = Duration::from_millis(10);
/// For the device to be told why the arming has ended.
const FAREWELL: Duration = socket::FEEDBACK_PERIOD.saturating_mul(3);

/// The way to the control stage.
pub trait Link: Send + 'static {
    fn now(&self) -> Time;
    fn robot(&self) -> Robot;
    /// `time` is when the input arrived.
    fn act(&self, time: Time, action: Action);
}

/// Dropping it closes the port.
pub struct Session {
    server: Server,
    shared: Shared,
}

#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<State>>);

pub(crate) struct State {
    pub teleop: Teleop,
    pub gate: Gate,
    /// Why it is over.
    pub ended: Option<String>,
    link: Box<dyn Link>,
    text: String,
}

impl Session {
    pub fn start(config: &Config, teleop: Teleop, link: impl Link) -> Result<Self, TeleopError> {
        let state = State { teleop, gate: Gate::new()?, ended: None, link: Box::new(link), text: String::new() };
        let shared = Shared(Arc::new(Mutex::new(state)));
        let router = Router::new()
            .route("/", asset("text/html; charset=utf-8", include_str!("../page/index.html")))
            .route("/style.css", asset("text/css", include_str!("../page/style.css")))
            .route("/main.js", script(include_str!("../page/main.js")))
            .route("/link.js", script(include_str!("../page/link.js")))
            .route("/tracker.js", script(include_str!("../page/tracker.js")))
            .route("/panel.js", script(include_str!("../page/panel.js")))
            .route("/input", any(socket::accept))
            .with_state(shared.clone());
        // WebXR needs a secure context, and a token that crosses a network must not be overheard.
        let tls = !config.listen.ip().is_loopback();
        let server = Server::start(Listen { address: config.listen, hosts: config.hosts.clone(), tls }, router)
            .map_err(|error| TeleopError::Serve(error.to_string()))?;

        let ticking = shared.clone();
        server.spawn(async move {
            loop {
                tokio::time::sleep(TICK).await;
                ticking.lock().step(Event::Tick);
            }
        });
        if let Some(gloves) = &config.manus {
            let shared = shared.clone();
            server.spawn(manus::read(gloves.address.clone(), move |bytes| shared.lock().step(Event::Glove(bytes))));
        }
        Ok(Self { server, shared })
    }

    /// The page's.
    pub fn url(&self) -> &str {
        self.server.url()
    }

    pub fn socket_url(&self) -> String {
        format!("{}input", self.url().replacen("http", "ws", 1))
    }

    pub fn token(&self) -> String {
        self.shared.lock().gate.token().into()
    }

    /// Shows a line in the headset until it is replaced.
    pub fn show(&self, text: &str) -> Result<(), TeleopError> {
        match text.chars().count() {
            ..=MAX_TEXT_CHARS => self.shared.lock().text = text.into(),
            length => return Err(TeleopError::Text(length)),
        }
        Ok(())
    }

    /// Whether a device is connected, and what the operator should do next.
    pub fn state(&self) -> (bool, String) {
        let state = self.shared.lock();
        let is_shut_out = state.gate.is_locked() && !state.gate.is_taken;
        (state.gate.is_taken, if is_shut_out { Denial::Locked.to_string() } else { state.feedback().hint })
    }

    pub fn take_pressed(&self) -> Vec<Button> {
        self.shared.lock().teleop.take_pressed()
    }

    /// Takes no more input, tells the device why, and closes the port.
    pub fn end(self, reason: &str) {
        let mut state = self.shared.lock();
        state.step(Event::Disconnected);
        state.ended = Some(reason.into());
        let is_connected = state.gate.is_taken;
        drop(state);
        if is_connected {
            std::thread::sleep(FAREWELL);
        }
    }
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    pub fn step(&mut self, event: Event) {
        let now = self.link.now();
        if self.ended.is_none()
            && let Some(action) = self.teleop.step(now, event, &self.link.robot())
        {
            self.link.act(now, action);
        }
    }

    pub fn feedback(&self) -> Feedback {
        self.teleop.feedback(&self.link.robot(), &self.text)
    }
}
