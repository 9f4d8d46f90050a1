use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use axum::Router;
use rgbs_web::{Listen, MAX_CONNECTIONS, Server, asset};

fn listen(address: &str) -> Listen {
    Listen { address: address.parse().unwrap(), hosts: Vec::new(), tls: false }
}

fn start(listen: Listen) -> Server {
    Server::start(listen, Router::new().route("/", asset("text/plain", "the page").post(async |body: String| body)))
        .unwrap()
}

fn address(server: &Server) -> String {
    format!("127.0.0.1:{}", server.url().rsplit(':').next().unwrap().trim_end_matches('/'))
}

fn send(server: &Server, bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address(server)).unwrap();
    // Only something that hangs takes this long.
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(bytes.as_bytes()).unwrap();
    stream
}

/// All that comes until the server closes the connection.
fn reply(stream: TcpStream) -> String {
    std::io::read_to_string(stream).unwrap()
}

fn get(server: &Server, headers: &str) -> String {
    reply(send(server, &format!("GET / HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n")))
}

#[test]
fn a_page_is_served_under_its_own_names_and_to_its_own_origin() {
    let server = start(Listen { hosts: vec!["robot.test".into()], ..listen("127.0.0.1:0") });
    for headers in [
        "Host: 127.0.0.1:8000",
        "Host: [::1]:8000",
        "Host: localhost",
        "Host: Robot.test:1",
        "Host: localhost:9\r\nOrigin: http://localhost:9",
    ] {
        let reply = get(&server, headers);
        assert!(reply.starts_with("HTTP/1.1 200") && reply.ends_with("the page"), "{headers}: {reply}");
        assert!(reply.contains("content-security-policy: default-src 'self'"));
    }
}

#[test]
fn a_foreign_host_or_origin_is_refused() {
    let server = start(listen("127.0.0.1:0"));
    for headers in [
        "Accept: */*",
        "Host: other.test",
        "Host: localhost.other.test",
        "Host: localhost:9\r\nOrigin: http://localhost:10",
        "Host: localhost:9\r\nOrigin: http://other.test",
        "Host: localhost:9\r\nOrigin: null",
    ] {
        let reply = get(&server, headers);
        assert!(reply.starts_with("HTTP/1.1 403") && !reply.contains("the page"), "{headers}: {reply}");
    }
}

#[test]
fn dropping_the_server_closes_its_connections_and_frees_its_port() {
    let server = start(listen("127.0.0.1:0"));
    let address = address(&server);
    let refusal = Server::start(listen(&address), Router::new()).err().unwrap().to_string();
    assert!(refusal.starts_with(&format!("cannot listen on {address}")), "{refusal}");

    let mut open = TcpStream::connect(&address).unwrap();
    drop(server);
    assert_eq!(open.read(&mut [0]).unwrap_or(0), 0);
    assert!(start(Listen { tls: true, ..listen(&address) }).url().starts_with("https://127.0.0.1:"));
}

#[test]
fn connections_past_the_limit_are_closed_until_one_ends() {
    let server = start(listen("127.0.0.1:0"));
    // One that is let in stays open.
    let visit = || {
        let mut stream = TcpStream::connect(address(&server)).unwrap();
        let asked = stream.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
        asked.and_then(|()| stream.read_exact(&mut [0])).map(|()| stream)
    };
    let mut open: Vec<_> = (0..MAX_CONNECTIONS).map(|_| visit().unwrap()).collect();
    assert!(visit().is_err());

    let mut leaver = open.pop().unwrap();
    leaver.shutdown(std::net::Shutdown::Write).unwrap();
    leaver.read_to_end(&mut Vec::new()).unwrap();
    assert!(visit().is_ok());
}

#[test]
fn a_head_may_hold_many_cookies_but_not_64_kib() {
    let server = start(listen("127.0.0.1:0"));
    assert!(get(&server, &format!("Host: localhost\r\nCookie: {}", "x".repeat(60_000))).ends_with("the page"));
    let start = "GET / HTTP/1.1\r\nCookie: ";
    let endless = start.to_owned() + &"x".repeat((64 << 10) - start.len());
    assert!(reply(send(&server, &endless)).starts_with("HTTP/1.1 431"));
}

#[test]
fn http_2_is_told_its_limits() {
    let server = start(listen("127.0.0.1:0"));
    let (mut stream, mut head) = (send(&server, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), [0; 9]);
    stream.read_exact(&mut head).unwrap();
    let mut settings = vec![0; head[2].into()];
    stream.read_exact(&mut settings).unwrap();
    let (open_requests, head_bytes) = ([0, 3, 0, 0, 0, 16], [0, 6, 0, 1, 0, 0]);
    assert!([open_requests, head_bytes].iter().all(|limit| settings.as_chunks().0.contains(limit)), "{settings:?}");
}

#[test]
fn a_connection_that_stalls_at_any_point_is_closed() {
    let server = start(listen("127.0.0.1:0"));
    let [silent, idle, half_a_head, half_a_body] = [
        "",
        "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: localhost\r\n\r\nGET / HT",
        "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nhalf",
    ]
    .map(|bytes| send(&server, bytes));
    assert_eq!(reply(silent), "");
    assert!(reply(idle).ends_with("the page") && reply(half_a_head).ends_with("the page"));
    assert!(reply(half_a_body).starts_with("HTTP/1.1 408"));
}

#[test]
fn an_idle_connection_of_http_2_is_closed() {
    let server = start(listen("127.0.0.1:0"));
    let mut stream = send(&server, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    let no_settings = b"\0\0\0\x04\0\0\0\0\0";
    let get_the_page = b"\0\0\x0e\x01\x05\0\0\0\x01\x82\x86\x84\x01\x09localhost";
    stream.write_all(&[&no_settings[..], get_the_page].concat()).unwrap();
    let mut frames = Vec::new();
    stream.read_to_end(&mut frames).unwrap();
    assert!(String::from_utf8_lossy(&frames).contains("the page"), "{frames:?}");
}

#[test]
fn too_many_names_are_refused() {
    let many = Listen { hosts: vec!["robot.test".into(); 65], ..listen("127.0.0.1:0") };
    let refusal = Server::start(many, Router::new()).err().unwrap().to_string();
    assert!(refusal.starts_with("`hosts` has 65 names, expected 64 at most"), "{refusal}");
}
