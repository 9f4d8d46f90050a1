use std::io::{Read, Write};
use std::net::TcpStream;

use axum::Router;
use rgbs_web::{Listen, MAX_CONNECTIONS, Server, asset};

fn listen(address: &str) -> Listen {
    Listen { address: address.parse().unwrap(), hosts: Vec::new(), tls: false }
}

fn start(listen: Listen) -> Server {
    Server::start(listen, Router::new().route("/", asset("text/plain", "the page"))).unwrap()
}

fn address(server: &Server) -> String {
    format!("127.0.0.1:{}", server.url().rsplit(':').next().unwrap().trim_end_matches('/'))
}

fn get(server: &Server, headers: &str) -> String {
    let mut stream = TcpStream::connect(address(server)).unwrap();
    write!(stream, "GET / HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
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
