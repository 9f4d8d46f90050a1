//! The server as a viewer meets it, over loopback.

use std::io::{Cursor, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rgbs_camera::{Calibration, CalibrationEntry};
use rgbs_core::{Blob, Image, ImageSettings, JOINT_NAMES, JOINTS, NODES, Observation, Time};
use rgbs_kinematics::{Finger, Model, NodeEntry, Nodes};
use rgbs_view::{Answer, Listen, MAX_VIEWERS, Moment, Question, Setup, Shot, View};
use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::{Message, WebSocket};

/// Only something that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(60);
const SIDE: usize = 32;

fn serve() -> View {
    View::start(Listen { address: "127.0.0.1:0".parse().unwrap(), hosts: Vec::new(), tls: false }, None).unwrap()
}

fn address(view: &View) -> &str {
    view.url().trim_start_matches("http://").trim_end_matches('/')
}

fn connect(view: &View) -> TcpStream {
    let stream = TcpStream::connect(address(view)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// The status and the body. `headers` replace those that the page's own requests have.
fn http(view: &View, request: &str, headers: &[(&str, &str)], body: &str) -> (u16, Vec<u8>) {
    let usual = [("Host", address(view)), ("Content-Type", "application/json"), ("Connection", "close")];
    let usual = usual.into_iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
    let lines: String =
        usual.chain(headers.iter().copied()).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let (mut stream, mut reply) = (connect(view), Vec::new());
    stream
        .write_all(format!("{request} HTTP/1.1\r\n{lines}Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
        .unwrap();
    stream.read_to_end(&mut reply).unwrap();
    let head = reply.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    (str::from_utf8(&reply[9..12]).unwrap().parse().unwrap(), reply.split_off(head + 4))
}

fn try_watch(view: &View, origin: &str) -> Option<WebSocket<TcpStream>> {
    let mut request = format!("ws://{}/live", address(view)).into_client_request().unwrap();
    request.headers_mut().insert("Origin", origin.parse().unwrap());
    tungstenite::client(request, connect(view)).ok().map(|(socket, _)| socket)
}

fn watch(view: &View) -> WebSocket<TcpStream> {
    try_watch(view, view.url().trim_end_matches('/')).unwrap()
}

fn until(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The message's JSON and its files.
fn look(view: &View, viewer: &mut WebSocket<TcpStream>, moment: &Moment) -> (Value, Vec<u8>) {
    viewer.send("next".into()).unwrap();
    until(|| view.is_awaited());
    view.show(moment.clone());
    let bytes = viewer.read().unwrap().into_data();
    let (json, files) = bytes[4..].split_at(u32::from_le_bytes(bytes[..4].try_into().unwrap()) as usize);
    (serde_json::from_slice(json).unwrap(), files.into())
}

fn pixels(file: &[u8]) -> Vec<u8> {
    let mut reader = png::Decoder::new(Cursor::new(file)).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    reader.next_frame(&mut pixels).unwrap();
    pixels
}

fn file<'a>(files: &'a [u8], span: &Value) -> &'a [u8] {
    &files[span[0].as_u64().unwrap() as usize..span[1].as_u64().unwrap() as usize]
}

/// No lossy format would keep it.
fn noise(width: usize, height: usize) -> Image {
    Image { width, height, rgb: (0..width * height * 3).map(|i| ((i * i * 2_654_435_761) >> 11) as u8).collect() }
}

fn entries<T: serde::de::DeserializeOwned>(text: &str, key: &str) -> Vec<T> {
    text.parse::<toml::Table>().unwrap().remove(key).unwrap().try_into().unwrap()
}

fn moment() -> Moment {
    let model = Model::from_urdf(&[include_str!("../../../calibration/robot.urdf")], &JOINT_NAMES, None).unwrap();
    let nodes: Vec<NodeEntry> = entries(include_str!("../../../calibration/nodes.toml"), "nodes");
    let cameras: Vec<CalibrationEntry> = entries(include_str!("../../../calibration/cameras.toml"), "camera");
    let mut camera = Calibration::new(&cameras[0]).unwrap();
    camera.intrinsics = camera.intrinsics.in_mode(64, 48);
    let (joints, forces) = ([0.0; JOINTS], [1.0; NODES]);
    let setup = Setup {
        nodes: Nodes::new(&model, &nodes).unwrap(),
        model,
        observed: vec!["another".into(), camera.name.clone()],
        cameras: vec![camera],
        image: ImageSettings { width: SIDE, height: SIDE, crop: Some(1.0) },
        saliency: Default::default(),
    };
    Moment {
        setup,
        time: Time(2_000_000_000),
        report: json!({}),
        measured: Some(joints),
        planned: None,
        forces: Some(forces),
        shots: vec![Some(Shot {
            time: Time(1_960_000_000),
            image: Arc::new(noise(64, 48)),
            body: Some((joints, forces)),
        })],
        observation: None,
    }
}

fn question(can_undo: bool) -> Question {
    let (camera, prompt) = ("left".into(), "Click it".into());
    Question { camera, frame: noise(64, 48), prompt, finger: Finger::Ring, done: 2, total: 9, can_undo }
}

fn open_question(view: &View) -> Value {
    serde_json::from_slice(&http(view, "GET /question", &[], "").1).unwrap()
}

fn answer(view: &View, question: &Value, body: &str) -> u16 {
    http(view, &format!("POST /question/{}/answer", question["id"]), &[], body).0
}

#[test]
fn other_sites_get_no_picture_and_give_no_answer() {
    let view = serve();
    let mut interview = view.interview().unwrap();
    interview.ask(question(false));
    let id = &open_question(&view)["id"];
    for path in ["/", "/question", &format!("/question/{id}/frame.png")] {
        assert_eq!(http(&view, &format!("GET {path}"), &[], "").0, 200);
        assert_eq!(http(&view, &format!("GET {path}"), &[("Host", "rebound.example")], "").0, 403);
    }
    assert!(try_watch(&view, "http://other.example").is_none());
    let post = |header| http(&view, &format!("POST /question/{id}/answer"), &[header], "\"hidden\"").0;
    assert_eq!(post(("Origin", "http://other.example")), 403);
    assert_eq!(post(("Host", "rebound.example")), 403);
    assert_eq!(post(("Content-Type", "text/plain")), 415);
    assert_eq!(interview.wait(Duration::ZERO), None);
}

#[test]
fn a_run_s_own_observation_arrives_without_loss() {
    let (view, mut moment) = (serve(), moment());
    let mut blobs = [Blob::default(); NODES];
    blobs[3] = Blob { u: 10.25, v: 20.0, amplitude: 0.7, sigma: 2.0 };
    let (time, joints, forces) = (moment.time, [0.0; JOINTS], [0.0; NODES]);
    let ours = rgbs_core::View { time, image: noise(SIDE, SIDE), joints, forces, blobs };
    let views = vec![rgbs_core::View { image: Image::black(SIDE, SIDE), ..ours.clone() }, ours];
    moment.observation = Some(Arc::new(Observation { index: 7, time, repeated: false, joints, forces, views }));

    let (message, files) = look(&view, &mut watch(&view), &moment);
    let input = &message["cameras"][0]["input"];
    assert_eq!((&input["observation"], &message["cameras"][0]["age_ms"]), (&json!(7), &json!(40)));
    assert_eq!(pixels(file(&files, &input["rgb"])), noise(SIDE, SIDE).rgb);
    for (i, level) in pixels(file(&files, &input["s"])).as_chunks().0.iter().enumerate() {
        let squared = ((i % SIDE) as f64 - 10.25).powi(2) + ((i / SIDE) as f64 - 20.0).powi(2);
        let error = f64::from(u16::from_be_bytes(*level)) / 65535.0 - 0.7 * (-squared / 8.0).exp();
        assert!(error.abs() < 1.1e-5, "pixel {i} is off by {error}");
    }
}

#[test]
fn a_camera_is_shown_bare_when_the_joints_are_unknown() {
    let (view, mut moment) = (serve(), moment());
    moment.shots[0].as_mut().unwrap().body = None;
    let camera = &look(&view, &mut watch(&view), &moment).0["cameras"][0];
    assert!(camera["picture"].is_array() && camera["overlay"].is_null() && camera["input"].is_null());
}

#[test]
fn nothing_is_wanted_but_while_a_viewer_waits() {
    let view = serve();
    let mut viewer = watch(&view);
    assert!(!view.is_awaited());
    look(&view, &mut viewer, &moment());
    assert!(!view.is_awaited() && !view.is_due());
    viewer.send("next".into()).unwrap();
    view.wait_for_viewer();
    drop(viewer);
    until(|| !view.is_awaited());
}

#[test]
fn a_viewer_that_never_reads_holds_nobody_up_and_nothing_queues_for_it() {
    let (view, mut moment) = (serve(), moment());
    // More than the sockets' buffers hold, so that sending blocks.
    moment.report = json!("x".repeat(12 << 20));
    let mut stalled = watch(&view);
    stalled.send("next".into()).unwrap();
    until(|| view.is_awaited());
    view.show(moment.clone());
    until(|| !view.is_awaited());
    stalled.send("next".into()).unwrap();

    moment.report = json!({});
    let (mut viewer, frame) = (watch(&view), moment.shots[0].clone().unwrap().image);
    for second in 3..20 {
        moment.time = Time(second * 1_000_000_000);
        assert_eq!(look(&view, &mut viewer, &moment).0["time"].as_f64().unwrap().round(), second as f64);
    }
    // Ours, the moment's, and the newest that was shown.
    until(|| Arc::strong_count(&frame) == 3);
}

#[test]
fn viewers_past_the_limit_are_told_so_until_one_leaves() {
    let (view, moment) = (serve(), moment());
    let mut viewers: Vec<_> = (0..MAX_VIEWERS).map(|_| watch(&view)).collect();
    viewers.iter_mut().for_each(|viewer| _ = look(&view, viewer, &moment));
    let Message::Close(Some(close)) = watch(&view).read().unwrap() else { panic!("it was let in") };
    assert!(close.reason.contains("limit of 8 viewers"));

    let mut leaver = viewers.pop().unwrap();
    leaver.close(None).unwrap();
    while leaver.read().is_ok() {}
    look(&view, &mut watch(&view), &moment);
}

#[test]
fn a_viewer_that_says_anything_else_is_dropped() {
    let view = serve();
    for words in [r#"{"command":"start"}"#.into(), "next".repeat(100)] {
        let mut viewer = watch(&view);
        viewer.send(words.into()).unwrap();
        assert!(!matches!(viewer.read(), Ok(Message::Binary(_))) && !view.is_awaited());
    }
}

#[test]
fn a_viewer_may_ping_sixteen_times_in_a_row_and_no_more() {
    let view = serve();
    let pinging = |count| {
        let mut viewer = watch(&view);
        (0..count).for_each(|_| viewer.write(Message::Ping(Default::default())).unwrap());
        viewer.send("next".into()).unwrap();
        viewer
    };
    let mut dropped = pinging(17);
    while dropped.read().is_ok() {}
    assert!(!view.is_awaited());
    let _kept = pinging(16);
    until(|| view.is_awaited());
}

#[test]
fn an_answer_counts_once_and_for_its_own_question() {
    let view = serve();
    let mut interview = view.interview().unwrap();
    assert!(view.interview().is_err() && open_question(&view).is_null());
    interview.ask(question(false));
    let first = open_question(&view);
    assert_eq!((&first["finger"], &first["width"], &first["done"]), (&json!("ring"), &json!(64), &json!(2)));
    assert_eq!(pixels(&http(&view, &format!("GET /question/{}/frame.png", first["id"]), &[], "").1), noise(64, 48).rgb);
    assert_eq!(answer(&view, &first, r#"{"click":[63.4,-0.5]}"#), 204);
    assert_eq!(answer(&view, &first, r#""hidden""#), 409);
    assert_eq!([(); 2].map(|()| interview.wait(Duration::ZERO)), [Some(Answer::Click([63.4, -0.5])), None]);

    interview.ask(question(true));
    let second = open_question(&view);
    assert_eq!((answer(&view, &first, r#""hidden""#), answer(&view, &second, r#""undo""#)), (409, 204));
    interview.ask(question(true));
    assert_eq!(interview.wait(Duration::ZERO), None, "an answer that was not taken is not the next question's");

    let third = open_question(&view);
    drop(interview);
    let mut interview = view.interview().unwrap();
    interview.ask(question(true));
    assert_eq!(answer(&view, &third, r#""hidden""#), 409);
}

#[test]
fn a_bad_answer_leaves_the_question_open() {
    let view = serve();
    let mut interview = view.interview().unwrap();
    interview.ask(question(false));
    let asked = open_question(&view);
    for body in [r#"{"click":[63.5,1]}"#, r#"{"click":[1,-0.6]}"#, r#"{"click":[1]}"#, r#""undo""#, r#""start""#] {
        assert_eq!(answer(&view, &asked, body), 422, "{body}");
    }
    assert_eq!(answer(&view, &asked, r#"{"click":[1e999,1]}"#), 400);
    assert_eq!(answer(&view, &asked, &format!("{}\"hidden\"", " ".repeat(1024))), 413);
    assert_eq!((interview.wait(Duration::ZERO), open_question(&view)), (None, asked));
}

#[test]
fn nothing_projected_is_sent_during_an_interview() {
    let (view, moment) = (serve(), moment());
    let mut viewer = watch(&view);
    let mut projected = || {
        let camera = &look(&view, &mut viewer, &moment).0["cameras"][0];
        assert!(camera["picture"].is_array());
        [&camera["overlay"], &camera["input"]].map(Value::is_object)
    };
    assert_eq!(projected(), [true; 2]);
    let mut interview = view.interview().unwrap();
    interview.ask(question(false));
    assert_eq!(projected(), [false; 2]);
    interview.say("Moving");
    assert_eq!(projected(), [false; 2]);
    drop(interview);
    assert_eq!(projected(), [true; 2]);
}
