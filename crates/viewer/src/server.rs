//! Listens, and answers only the one who was given the URL.

use crate::follower::{Follower, Host};
use crate::live_routes;
use crate::page::random_hex;
use crate::replays::{Replayer, Replays};
use crate::routes::{self, Shown};
use crate::session::Session;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use framelight_capture::Capture;
use framelight_gpu_monitor::hub::Hub;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::task::Poll;
use tokio::signal::unix::{SignalKind, signal};

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    token: Arc<str>,
}

impl Server {
    /// Port 0 is any that is free. With no `token` it makes one.
    pub fn bind(address: SocketAddr, token: Option<String>) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        Ok(Self { address: listener.local_addr()?, listener, token: token.unwrap_or_else(random_hex).into() })
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn url(&self) -> String {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let place = if self.address.ip().is_unspecified() {
            format!("{host}:{}", self.port())
        } else {
            self.address.to_string()
        };
        format!("http://{place}/?token={}", self.token)
    }

    /// The capture is indexed while the browser starts. `diff` is a comparison that it was part of, or null.
    pub fn show(
        self,
        path: &Path,
        capture: Arc<Capture>,
        pid: Option<u32>,
        diff: serde_json::Value,
        replayer: Box<dyn Replayer>,
    ) -> io::Result<()> {
        let session = Session::new(path, capture, pid, diff, Replays::new(replayer)).start();
        let served = self.run(routes::router(Shown::Finished(session.clone())));
        session.replays.remove_files();
        served
    }

    /// Shows a capture that is still being recorded, and all of it once that has ended.
    pub fn follow(
        self,
        path: &Path,
        capture: Capture,
        pid: Option<u32>,
        host: Box<dyn Host>,
    ) -> io::Result<()> {
        let follower = Follower::start(path, capture, pid, host);
        let shown = Shown::Followed(follower.clone(), self.address);
        let served = self.run(routes::router(shown));
        follower.remove_files();
        served
    }

    pub fn offer_counters(self) -> io::Result<()> {
        let hub = Hub::start();
        let served = self.run(live_routes::router(hub.clone()));
        hub.keep_clients(|_, _| false);
        served
    }

    /// Serves until `SIGINT` or `SIGTERM`.
    fn run(self, router: Router) -> io::Result<()> {
        // Each thread has its own heap, and more would only share the same processors.
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(6).build()?;
        let served = runtime.block_on(async {
            let mut stops = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
            let app = router
                .layer(middleware::from_fn_with_state((self.token, self.address.ip().is_loopback()), guard))
                .into_make_service_with_connect_info::<SocketAddr>();
            tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(self.listener)?, app).into_future());
            std::future::poll_fn(|context| {
                let is_stopped = stops.iter_mut().any(|stop| stop.poll_recv(context).is_ready());
                if is_stopped { Poll::Ready(Ok(())) } else { Poll::Pending }
            })
            .await
        });
        runtime.shutdown_background();
        served
    }
}

/// Any port will do, since a forwarded one may differ. What matters is that another site's name,
/// rebound to this address, is refused.
fn is_loopback(host: &str) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    };
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

/// Takes as long wherever the first difference is.
fn is_same_secret(given: &str, secret: &str) -> bool {
    given.len() == secret.len()
        && given.bytes().zip(secret.bytes()).fold(0, |differing, (a, b)| differing | (a ^ b)) == 0
}

fn header_text(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}

/// From the URL or, failing that, the `Authorization` header.
fn given_token(request: &Request) -> Option<&str> {
    let query = request.uri().query().unwrap_or_default();
    let in_query = query.split('&').find_map(|pair| pair.strip_prefix("token="));
    in_query.or_else(|| header_text(request, header::AUTHORIZATION)?.strip_prefix("Bearer "))
}

async fn guard(State((token, is_local)): State<(Arc<str>, bool)>, request: Request, next: Next) -> Response {
    let has_foreign_host = is_local && !header_text(&request, header::HOST).is_some_and(is_loopback);
    let has_token = given_token(&request).is_some_and(|given| is_same_secret(given, &token));
    let mut response = if has_foreign_host {
        (StatusCode::FORBIDDEN, "Refused: reach it as 127.0.0.1 or localhost.\n").into_response()
    } else if !has_token {
        (StatusCode::FORBIDDEN, "Refused: give the whole URL that framelight printed, with its token.\n")
            .into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
