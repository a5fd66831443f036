//! The routes of the viewer and of `serve` keep their parameters and the members of their answers.

use super::members::Members;
use super::{command, lab_with_captures, lab_with_gpu, start_server, words};
use crate::support::{Lab, Server, wait_until};
use serde_json::Value;
use std::io::{Read, Write};
use std::net::TcpStream;

struct Client {
    address: String,
    token: String,
    _server: Server,
}

impl Client {
    fn of(lab: &Lab, line: &str) -> Self {
        let (server, url) = start_server(&mut command(lab, &words(line)));
        let (address, token) = url.trim_start_matches("http://").split_once("/?token=").unwrap();
        Self { address: address.into(), token: token.into(), _server: server }
    }

    /// `request` is a method and a target, such as `GET /api/call?id=3`. It gives the status and the body.
    fn send(&self, request: &str, body: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let headers = format!("Host: localhost\r\nAuthorization: Bearer {}", self.token);
        write!(stream, "{request} HTTP/1.0\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (words(head)[1].parse().unwrap(), body.to_owned())
    }

    #[track_caller]
    fn text(&self, request: &str, body: &str) -> String {
        let (status, answer) = self.send(request, body);
        assert_eq!(status, 200, "{request}: {answer}");
        answer
    }

    #[track_caller]
    fn add_answer(&self, members: &mut Members, request: &str, body: &str) -> Value {
        let (route, query) = request.split_once('?').unwrap_or((request, ""));
        // An unknown parameter is ignored, so only a refusal shows that an optional one is still read.
        for pair in query.split('&') {
            if let Some((name, value)) = pair.split_once('=')
                && serde_json::from_str::<Value>(value).is_ok()
            {
                let spoilt = format!("{route}?{}", query.replacen(pair, &format!("{name}=text"), 1));
                assert_eq!(self.send(&spoilt, body).0, 400, "{spoilt}");
            }
        }
        let answer = serde_json::from_str(&self.text(request, body)).unwrap();
        members.add(route, &answer);
        answer
    }
}

#[test]
fn the_viewer_keeps_its_routes() {
    let lab = lab_with_captures();
    let mut members = Members::default();
    for name in ["gl", "samples", "gstreamer", "counters", "profile", "misuse", "repaints"] {
        let viewer = Client::of(&lab, &format!("view format-1-{name}.frl --no-open --port 0"));
        for request in [
            "GET /api/overview",
            "GET /api/findings",
            "GET /api/timeline?from=0&to=9000000000&width=16000&first_track=0&tracks=50",
            "GET /api/functions?from=0&to=9000000000",
            "GET /api/flames?from=0&to=9000000000",
            "GET /api/pipeline?from=0&to=9000000000",
        ] {
            viewer.add_answer(&mut members, request, "");
        }
    }

    let viewer = Client::of(&lab, "view format-1-replay.frl --no-open --port 0");
    assert!(viewer.text("GET /", "").contains("<title>"));
    viewer.add_answer(&mut members, "POST /api/sql", "SELECT absent");
    let frames = viewer.add_answer(&mut members, "POST /api/sql", "SELECT pid FROM frames");
    let pid = &frames["rows"][0][0];
    for request in [
        &format!("GET /api/frame?pid={pid}&frame=1"),
        "GET /api/call?id=50",
        "GET /api/calls?from=0&to=9000000000&longest=true&limit=5&offset=1&at=50",
        "GET /api/state?call=50&since=30",
        "GET /api/state/file?call=50&name=framebuffer-back.png",
        &format!("GET /api/thumbnails?pid={pid}&first=0&count=2"),
        "GET /api/schema",
    ] {
        viewer.add_answer(&mut members, request, "");
    }
    let found = viewer.text("GET /api/calls?search=eglSwapBuffers", "");
    assert!(found.contains("eglSwapBuffers") && !found.contains("glDrawArrays"), "{found}");
    members.assert_keeps("routes-view.txt");
}

#[test]
fn serve_keeps_its_routes_and_its_metrics() {
    let lab = lab_with_gpu();
    let server = Client::of(&lab, "serve --port 0");
    let mut members = Members::default();
    assert!(server.text("GET /", "").contains("<title>"));
    server.add_answer(&mut members, "GET /api/gpus", "");
    server.add_answer(&mut members, "GET /api/sets?device=card0", "");

    let request = "GET /api/counters?client=7&set=Plain&names=GpuBusy&device=card0&period_ns=10000000";
    let first = server.add_answer(&mut members, request, "");
    let request = format!("{request}&after_ns={}", first["until_ns"]);
    wait_until("there are samples", || {
        server.add_answer(&mut members, &request, "")["samples"][0] != Value::Null
    });

    for line in server.text("GET /metrics", "").lines() {
        if let Some(name_and_type) = line.strip_prefix("# TYPE ") {
            members.lines.insert(format!("GET /metrics {name_and_type}"));
        }
    }
    server.add_answer(&mut members, "DELETE /api/counters?client=7", "");
    members.assert_keeps("routes-serve.txt");
}
