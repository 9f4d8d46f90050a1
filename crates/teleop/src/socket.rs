//! A device's WebSocket. The token travels in the first message, where no log or history keeps it.

use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};

use crate::gate::Denial;
use crate::session::Shared;
use crate::{Event, Input};

pub(crate) const FEEDBACK_PERIOD: Duration = Duration::from_millis(50);
/// The longest message has about 800.
const MAX_BYTES: usize = 4096;
const MAX_RATE_HZ: u32 = 500;
/// How far ahead of that rate a device may get, as when a stalled network lets go.
const MAX_BURST: Duration = Duration::from_secs(1);
/// A device that is silent for this long makes room, so that one whose network has dropped can come back.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Greeting {
    token: String,
}

/// The last message on a connection.
#[derive(Serialize)]
struct Parting {
    error: String,
    /// Whether connecting again with the same token may work.
    retry: bool,
}

/// Held by the device that steers.
struct Seat<'a>(&'a Shared);

/// The server has already refused an origin that is not the page's.
pub(crate) async fn accept(State(shared): State<Shared>, headers: HeaderMap, upgrade: WebSocketUpgrade) -> Response {
    if !headers.contains_key(header::ORIGIN) {
        return (StatusCode::FORBIDDEN, "Send an Origin header with the page's address.").into_response();
    }
    upgrade.max_message_size(MAX_BYTES).max_frame_size(MAX_BYTES).on_upgrade(async move |mut socket| {
        let Err(parting) = converse(&mut socket, &shared).await;
        if send(&mut socket, &parting).await.is_ok() {
            rgbs_web::close(socket, None).await;
        }
    })
}

async fn converse(socket: &mut WebSocket, shared: &Shared) -> Result<std::convert::Infallible, Parting> {
    let greeting = timeout(PATIENCE, receive(socket)).await.map_err(|_| passing("no token came"))??;
    let Greeting { token } = serde_json::from_slice(&greeting.into_data())
        .map_err(|_| lasting(r#"the first message must be {"token": "DIGITS"}"#))?;
    let _seat = Seat::take(shared, &token)?;

    let (mut heard, mut paid_until) = (Instant::now(), Instant::now());
    let mut feedback = interval(FEEDBACK_PERIOD);
    feedback.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            message = receive(socket) => {
                let (message, now) = (message?, Instant::now());
                paid_until = paid_until.max(now) + Duration::from_secs(1) / MAX_RATE_HZ;
                if paid_until > now + MAX_BURST {
                    return Err(passing(format!("over {MAX_RATE_HZ} messages came in a second")));
                }
                if matches!(message, Message::Text(_) | Message::Binary(_)) {
                    let input = Input::parse(&message.into_data()).map_err(passing)?;
                    shared.lock().step(Event::Message(&input));
                    heard = now;
                }
            }
            _ = feedback.tick() => {
                if heard.elapsed() > PATIENCE {
                    return Err(passing(format!("no message came for {PATIENCE:?}")));
                }
                let ended = shared.lock().ended.clone();
                ended.map_or(Ok(()), |reason| Err(lasting(reason)))?;
                let feedback = shared.lock().feedback();
                send(socket, &feedback).await?;
            }
        }
    }
}

async fn receive(socket: &mut WebSocket) -> Result<Message, Parting> {
    match socket.recv().await {
        Some(Ok(Message::Close(_))) | None => Err(passing("the device has left")),
        Some(result) => result.map_err(passing),
    }
}

async fn send(socket: &mut WebSocket, message: &impl Serialize) -> Result<(), Parting> {
    let text = serde_json::to_string(message).map_err(passing)?;
    timeout(PATIENCE, socket.send(text.into())).await.map_err(passing)?.map_err(passing)
}

fn passing(error: impl ToString) -> Parting {
    Parting { error: error.to_string(), retry: true }
}

fn lasting(error: impl ToString) -> Parting {
    Parting { error: error.to_string(), retry: false }
}

impl<'a> Seat<'a> {
    fn take(shared: &'a Shared, token: &str) -> Result<Self, Parting> {
        let mut state = shared.lock();
        state
            .gate
            .admit(token)
            .map_err(|denial| if denial == Denial::Taken { passing(denial) } else { lasting(denial) })?;
        state.step(Event::Connected);
        Ok(Self(shared))
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.step(Event::Disconnected);
        state.gate.is_taken = false;
    }
}
