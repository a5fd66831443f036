//! Listens on loopback, and answers only the one who was given the URL.

use crate::page::random_hex;
use crate::replays::{Replayer, Replays};
use crate::routes::{self, Session};
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use framelight_capture::Capture;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::task::Poll;
use tokio::signal::unix::{SignalKind, signal};

pub struct Server {
    listener: TcpListener,
    port: u16,
    token: Arc<str>,
}

impl Server {
    /// Port 0 is any that is free.
    pub fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        Ok(Self { port: listener.local_addr()?.port(), listener, token: random_hex().into() })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    /// Serves until `SIGINT` or `SIGTERM`. The capture is indexed while the browser starts.
    pub fn run(
        self,
        path: &Path,
        capture: Arc<Capture>,
        pid: Option<u32>,
        replayer: Box<dyn Replayer>,
    ) -> io::Result<()> {
        let session = Session::start(path, capture, pid, Replays::new(replayer));
        // Each thread has its own heap, and more would only share the same processors.
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(6).build()?;
        let served = runtime.block_on(async {
            let mut stops = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
            let app =
                routes::router(session.clone()).layer(middleware::from_fn_with_state(self.token, guard));
            tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(self.listener)?, app).into_future());
            std::future::poll_fn(|context| {
                match stops.iter_mut().any(|stop| stop.poll_recv(context).is_ready()) {
                    true => Poll::Ready(Ok(())),
                    false => Poll::Pending,
                }
            })
            .await
        });
        runtime.shutdown_background();
        session.replays.remove_files();
        served
    }
}

/// Any port will do, since a forwarded one may differ. What matters is that another site's name,
/// rebound to this address, is refused.
fn is_loopback(host: &str) -> bool {
    let name =
        host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|allowed| name.eq_ignore_ascii_case(allowed))
}

/// Takes as long wherever the first difference is.
fn is_same_secret(given: &str, secret: &str) -> bool {
    given.len() == secret.len()
        && given.bytes().zip(secret.bytes()).fold(0, |differing, (a, b)| differing | (a ^ b)) == 0
}

async fn guard(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let given =
        request.uri().query().and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("token=")));
    let mut response = if !host.is_some_and(is_loopback) {
        (StatusCode::FORBIDDEN, "Refused: reach the viewer as 127.0.0.1 or localhost.\n").into_response()
    } else if !given.is_some_and(|given| is_same_secret(given, &token)) {
        (
            StatusCode::FORBIDDEN,
            "Refused: open the whole URL that `framelight view` printed, with its token.\n",
        )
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
