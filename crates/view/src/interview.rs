//! Asking the operator where a fingertip is in a frozen frame.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, SystemTime};

use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{Router, get, post};
use rgbs_core::Image;
use rgbs_kinematics::Finger;
use serde::{Deserialize, Serialize};

use crate::{ViewError, images};

const MAX_ANSWER_BYTES: usize = 1024;

pub struct Question {
    pub camera: String,
    /// At the camera's full size.
    pub frame: Image,
    pub prompt: String,
    pub finger: Finger,
    /// How many questions have been answered, and how many there are.
    pub done: usize,
    pub total: usize,
    pub can_undo: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Inside the frame, in its own pixels, whose centres lie on integers.
    Click([f64; 2]),
    /// The fingertip cannot be seen.
    Hidden,
    /// Take the answer before back.
    Undo,
}

/// A question as viewers get it.
#[derive(Clone, Serialize)]
struct Posted {
    id: u64,
    camera: String,
    prompt: String,
    finger: Finger,
    done: usize,
    total: usize,
    can_undo: bool,
    width: usize,
    height: usize,
    #[serde(skip)]
    frame: Bytes,
    #[serde(skip)]
    answer: mpsc::Sender<Answer>,
}

/// What an interview has on the page.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Notice {
    note: String,
    question: Option<Posted>,
}

/// Where an interview and the server meet. It is empty when there is no interview.
#[derive(Clone, Default)]
pub(crate) struct Desk(Arc<Mutex<Option<Notice>>>);

impl Desk {
    fn lock(&self) -> MutexGuard<'_, Option<Notice>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn notice(&self) -> Option<Notice> {
        self.lock().clone()
    }

    fn question(&self) -> Option<Posted> {
        self.notice()?.question
    }
}

/// While it lives, the page shows nothing projected.
pub struct Interview {
    desk: Desk,
    url: String,
    /// Of the latest question.
    id: u64,
    answer: Option<mpsc::Receiver<Answer>>,
}

impl Interview {
    pub(crate) fn open(desk: Desk, url: String) -> Result<Self, ViewError> {
        match &mut *desk.lock() {
            Some(_) => return Err(ViewError::Interviewing),
            empty => *empty = Some(Notice::default()),
        }
        Ok(Self { desk, url, id: 0, answer: None })
    }

    /// The page's.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Withdraws any question, and shows this over the live cameras.
    pub fn say(&mut self, note: &str) {
        self.answer = None;
        *self.desk.lock() = Some(Notice { note: note.into(), question: None });
    }

    /// Replaces any question before it, whose answer is then refused.
    pub fn ask(&mut self, question: Question) {
        let Question { camera, frame, prompt, finger, done, total, can_undo } = question;
        let (width, height, frame) = (frame.width, frame.height, images::lossless(&frame).into());
        // From the date, so that a page left open cannot answer for an earlier interview or an earlier daemon.
        let id = (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64).max(self.id + 1);
        let (answer, answered) = mpsc::channel();
        (self.id, self.answer) = (id, Some(answered));
        let posted = Posted { id, camera, prompt, finger, done, total, can_undo, width, height, frame, answer };
        *self.desk.lock() = Some(Notice { note: String::new(), question: Some(posted) });
    }

    /// The answer to the latest question, once, if it comes within `patience`.
    pub fn wait(&mut self, patience: Duration) -> Option<Answer> {
        self.answer.as_ref()?.recv_timeout(patience).ok()
    }
}

impl Drop for Interview {
    fn drop(&mut self) {
        *self.desk.lock() = None;
    }
}

pub(crate) fn router(desk: Desk) -> Router {
    Router::new()
        .route("/question", get(async |State(desk): State<Desk>| Json(desk.question())))
        .route("/question/{id}/frame.png", get(frame))
        .route("/question/{id}/answer", post(answer).layer(DefaultBodyLimit::max(MAX_ANSWER_BYTES)))
        .with_state(desk)
}

type Refusal = (StatusCode, String);

fn closed(id: u64) -> Refusal {
    (StatusCode::CONFLICT, format!("question {id} is not the open one; GET /question gives that"))
}

async fn frame(State(desk): State<Desk>, Path(id): Path<u64>) -> Result<impl IntoResponse, Refusal> {
    let question = desk.question().filter(|question| question.id == id).ok_or_else(|| closed(id))?;
    Ok(([(header::CONTENT_TYPE, "image/png")], question.frame))
}

async fn answer(
    State(desk): State<Desk>,
    Path(id): Path<u64>,
    Json(answer): Json<Answer>,
) -> Result<StatusCode, Refusal> {
    let mut notice = desk.lock();
    let open = &mut notice.as_mut().ok_or_else(|| closed(id))?.question;
    let question = open.as_ref().filter(|question| question.id == id).ok_or_else(|| closed(id))?;
    question.check(answer).map_err(|problem| (StatusCode::UNPROCESSABLE_ENTITY, problem))?;
    question.answer.send(answer).map_err(|_| closed(id))?;
    *open = None;
    Ok(StatusCode::NO_CONTENT)
}

impl Posted {
    fn check(&self, answer: Answer) -> Result<(), String> {
        let [right, bottom] = [self.width, self.height].map(|side| side as f64 - 0.5);
        match answer {
            Answer::Click([u, v]) if !((-0.5..right).contains(&u) && (-0.5..bottom).contains(&v)) => {
                Err(format!("the click is at [{u:?}, {v:?}], expected [-0.5, -0.5] up to [{right}, {bottom}]"))
            }
            Answer::Undo if !self.can_undo => Err("there is nothing to undo".into()),
            _ => Ok(()),
        }
    }
}
