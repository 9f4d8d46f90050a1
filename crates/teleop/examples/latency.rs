//! Times the path from a device's message, sent over loopback, to the target that the control stage is given.

// The tests' robot and their scripted hand, of which this needs only a part.
#[path = "../tests/teleop/bench.rs"]
#[expect(dead_code)]
mod bench;
#[path = "../tests/teleop/person.rs"]
mod person;

use std::error::Error;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use rgbs_core::{Clock, Time};
use rgbs_teleop::{Action, Config, Link, Robot, Session};
use serde_json::json;
use tungstenite::client::ClientRequestBuilder;

const MESSAGES: usize = 1000;
/// So that a stall of the host is measured, and does not open the clutch.
const SLACK: u32 = 50;

struct Follower {
    clock: Clock,
    robot: Mutex<Robot>,
    arrivals: mpsc::Sender<Instant>,
}

impl Link for Follower {
    fn now(&self) -> Time {
        self.clock.now()
    }

    fn robot(&self) -> Robot {
        *self.robot.lock().expect("nothing panics while it holds this")
    }

    fn act(&self, _: Time, action: Action) {
        if let (Action::Steer { target, .. }, Ok(mut robot)) = (action, self.robot.lock()) {
            robot.commanded = target;
            let _ = self.arrivals.send(Instant::now());
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let (config, (arrivals, arrived)) =
        (Config { listen: "127.0.0.1:0".parse()?, ..Config::default() }, mpsc::channel());
    let follower = Follower { clock: Clock::start(), robot: Mutex::new(bench::ROBOT), arrivals };
    let session = Session::start(&config, bench::teleop(&config, bench::SETTINGS, SLACK), follower)?;
    let request = ClientRequestBuilder::new(session.socket_url().parse()?);
    let (mut socket, _) = tungstenite::connect(request.with_header("Origin", session.url().trim_end_matches('/')))?;
    socket.send(json!({ "token": session.token() }).to_string().into())?;
    socket.send(json!({ "sequence": 0, "tracked": true, "clutch": false }).to_string().into())?;

    let mut spans = Vec::new();
    for sequence in 1..=MESSAGES {
        std::thread::sleep(bench::PERIOD);
        // The wrist circles, pressing on the table for part of each turn, while the fingers pinch and open.
        let phase = sequence as f64 * 0.02;
        let message = json!({
            "sequence": sequence, "tracked": true, "clutch": true,
            "wrist": { "position": [0.0, 0.1 * phase.sin(), 0.12 * phase.cos()], "orientation": [0, 0, 0, 1] },
            "fingertips": person::pinching(0, (2.0 * phase).sin().abs()), "hand_length": person::LENGTH_M,
        });
        let (text, sent) = (message.to_string(), Instant::now());
        socket.send(text.into())?;
        spans.push(arrived.recv_timeout(Duration::from_secs(10))? - sent);
    }
    spans.sort();
    let [p50, p99, max] = [MESSAGES / 2, MESSAGES * 99 / 100, MESSAGES - 1].map(|rank| spans[rank]);
    println!("message to target, {MESSAGES} messages: p50 {p50:.2?}, p99 {p99:.2?}, max {max:.2?}");
    Ok(())
}
