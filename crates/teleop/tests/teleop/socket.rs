//! Who gets to steer, over a real socket on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use rgbs_core::Time;
use rgbs_teleop::{Action, Config, Link, Manus, NodeOrder, Robot, Session};
use serde_json::{Value, json};
use tungstenite::client::ClientRequestBuilder;
use tungstenite::stream::MaybeTlsStream;

use crate::bench::{ROBOT, SETTINGS, teleop};

/// Only something that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Its clock stands still, so a busy host is never taken for silence.
struct Witness(Sender<Action>);

impl Link for Witness {
    fn now(&self) -> Time {
        Time(0)
    }

    fn robot(&self) -> Robot {
        ROBOT
    }

    fn act(&self, _: Time, action: Action) {
        let _ = self.0.send(action);
    }
}

fn arm() -> (Session, Receiver<Action>) {
    let (config, (witness, actions)) =
        (Config { listen: ([127, 0, 0, 1], 0).into(), ..Config::default() }, mpsc::channel());
    (Session::start(&config, teleop(&config, SETTINGS, 1), Witness(witness)).unwrap(), actions)
}

struct Device(tungstenite::WebSocket<MaybeTlsStream<TcpStream>>);

impl Device {
    fn open(url: &str, origin: Option<&str>) -> tungstenite::Result<Self> {
        let request = ClientRequestBuilder::new(url.parse().unwrap());
        let request = origin.into_iter().fold(request, |request, origin| request.with_header("Origin", origin));
        Ok(Self(tungstenite::connect(request)?.0))
    }

    /// Greets, and then closes the clutch without waiting for an answer.
    fn steering(session: &Session, greeting: Value) -> Self {
        let mut device = Self::open(&session.socket_url(), Some(session.url().trim_end_matches('/'))).unwrap();
        device.send(greeting);
        device.send(json!({ "sequence": 1, "tracked": true, "clutch": false }));
        device.send(json!({ "sequence": 2, "tracked": true, "clutch": true }));
        device
    }

    fn admitted(session: &Session, actions: &Receiver<Action>) -> Self {
        let device = Self::steering(session, json!({ "token": session.token() }));
        assert!(matches!(actions.recv_timeout(PATIENCE), Ok(Action::Steer { .. })));
        device
    }

    fn send(&mut self, message: Value) {
        self.0.send(message.to_string().into()).unwrap();
    }

    /// The next message that has this key.
    fn await_key(&mut self, key: &str) -> Value {
        let messages = std::iter::repeat_with(|| serde_json::from_slice::<Value>(&self.0.read().unwrap().into_data()));
        messages.map(Result::unwrap).find(|message| message.get(key).is_some()).unwrap()
    }

    fn error(&mut self) -> String {
        self.await_key("error")["error"].as_str().unwrap().into()
    }
}

#[test]
fn each_arming_has_its_own_token_and_takes_no_other() {
    let ((session, actions), (earlier, _)) = (arm(), arm());
    let token = session.token();
    assert!(token.len() == 8 && token.bytes().all(|digit| digit.is_ascii_digit()));
    for wrong in [earlier.token(), String::new(), token[..7].into(), format!("{token}0")] {
        assert!(Device::steering(&session, json!({ "token": wrong })).error().contains("token is wrong"));
    }
    let ungreeted = json!({ "sequence": 0, "tracked": true, "clutch": false });
    assert!(Device::steering(&session, ungreeted).error().contains("first message"));
    assert!(actions.try_recv().is_err());
    Device::admitted(&session, &actions);
}

#[test]
fn after_ten_wrong_tokens_even_the_right_one_is_refused() {
    let (session, actions) = arm();
    for _ in 0..10 {
        assert!(Device::steering(&session, json!({ "token": "wrong" })).error().contains("token is wrong"));
    }
    assert!(Device::steering(&session, json!({ "token": session.token() })).error().contains("arm again"));
    assert!(actions.try_recv().is_err() && session.state().1.contains("arm again"));
}

#[test]
fn only_the_pages_own_origin_gets_a_socket() {
    let (session, _) = arm();
    for origin in [None, Some("null"), Some("http://other.example"), Some("http://127.0.0.1:1")] {
        let Err(tungstenite::Error::Http(response)) = Device::open(&session.socket_url(), origin) else {
            panic!("{origin:?} was let in")
        };
        assert_eq!(response.status(), 403);
    }
}

#[test]
fn one_device_steers_at_a_time_and_leaving_opens_the_clutch() {
    let (session, actions) = arm();
    let first = Device::admitted(&session, &actions);
    let refusal = Device::steering(&session, json!({ "token": session.token() })).await_key("error");
    assert_eq!(refusal, json!({ "error": "another device is connected", "retry": true }));
    assert!(actions.try_recv().is_err());
    drop(first);
    assert_eq!(actions.recv_timeout(PATIENCE), Ok(Action::Open));
    Device::admitted(&session, &actions);
}

#[test]
fn a_bad_or_oversized_message_opens_the_clutch() {
    let (session, actions) = arm();
    let mut device = Device::admitted(&session, &actions);
    device.send(json!({ "sequence": 3, "tracked": true, "clutch": true, "facing": 90 }));
    assert!(device.error().starts_with("`facing` is 90"));
    assert_eq!(actions.recv_timeout(PATIENCE), Ok(Action::Open));

    let mut device = Device::admitted(&session, &actions);
    let padded = format!(r#"{{"sequence": 3, "tracked": true, "clutch": true}}{}"#, " ".repeat(4096));
    device.0.send(padded.into()).unwrap();
    assert_eq!(actions.recv_timeout(PATIENCE), Ok(Action::Open));
}

#[test]
fn a_flood_is_cut_off() {
    let (session, actions) = arm();
    let mut device = Device::admitted(&session, &actions);
    (0..20_000).for_each(|_| device.send(json!({ "sequence": 0, "tracked": true, "clutch": true })));
    assert!(device.error().contains("over 500 messages"));
    assert_eq!(actions.recv_timeout(PATIENCE), Ok(Action::Open));
}

#[test]
fn a_silent_device_makes_room() {
    let (session, actions) = arm();
    let mut mute = Device::open(&session.socket_url(), Some(session.url().trim_end_matches('/'))).unwrap();
    assert!(Device::admitted(&session, &actions).error().contains("no message came for 5s"));
    assert_eq!(mute.error(), "no token came");
    assert_eq!(actions.recv_timeout(PATIENCE), Ok(Action::Open));
    Device::admitted(&session, &actions);
}

#[test]
fn the_headset_gets_the_line_and_ending_opens_the_clutch_and_closes_the_port() {
    let (session, actions) = arm();
    assert!(session.show(&"é".repeat(201)).is_err());
    session.show("<b>take 3</b>").unwrap();
    let (mut device, url) = (Device::admitted(&session, &actions), session.socket_url());
    assert_eq!(device.await_key("text")["text"], "<b>take 3</b>");
    session.end("it was stopped");
    assert_eq!(actions.try_iter().collect::<Vec<_>>(), [Action::Open]);
    assert!(matches!(Device::open(&url, None), Err(tungstenite::Error::Url(_) | tungstenite::Error::Io(_))));
}

#[test]
fn a_glove_sender_that_declares_a_huge_frame_is_dropped_and_tried_again() {
    let sender = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("tcp://{}", sender.local_addr().unwrap());
    let manus = Some(Manus { address, glove: None, nodes: NodeOrder::Core });
    let config = Config { listen: ([127, 0, 0, 1], 0).into(), manus, ..Config::default() };
    let _session = Session::start(&config, teleop(&config, SETTINGS, 1), Witness(mpsc::channel().0)).unwrap();
    for length in [1 << 60, u64::MAX] {
        let (mut stream, mut greeting) = (sender.accept().unwrap().0, [0; 64]);
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.read_exact(&mut greeting).unwrap();
        let ready = b"\x04\x1a\x05READY\x0bSocket-Type\0\0\0\x04PUSH";
        stream.write_all(&[&greeting[..], ready, &[2], &length.to_be_bytes()].concat()).unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
}
