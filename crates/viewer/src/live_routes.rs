//! What `serve` can be asked. `docs/monitoring.md` lists it.

use crate::page;
use crate::routes::in_background;
use axum::Router;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, Json};
use axum::routing::get;
use framelight_gpu_monitor::Error;
use framelight_gpu_monitor::hub::Hub;
use serde::Deserialize;
use std::sync::Arc;

type Shared = State<Arc<Hub>>;

#[derive(Deserialize)]
struct Device {
    device: Option<String>,
}

#[derive(Deserialize)]
struct Client {
    client: u64,
}

fn answer<T>(result: Result<T, Error>) -> Result<Json<T>, (StatusCode, String)> {
    result.map(Json).map_err(|refusal| (StatusCode::UNPROCESSABLE_ENTITY, refusal.to_string()))
}

pub fn router(hub: Arc<Hub>) -> Router {
    let counters =
        get(|State(hub): Shared, Query(question)| in_background(move || answer(hub.samples(question))))
            .delete(|State(hub): Shared, Query(Client { client })| {
                in_background(move || {
                    hub.keep_clients(|other, _| other != client);
                    Json(())
                })
            });
    Router::new()
        .route("/", get(async || Html(page::live_page())))
        .route("/api/gpus", get(|State(hub): Shared| in_background(move || Json(hub.snapshot()))))
        .route(
            "/api/sets",
            get(|State(hub): Shared, Query(Device { device })| {
                in_background(move || answer(hub.sets(device.as_deref())))
            }),
        )
        .route("/api/counters", counters)
        .route(
            "/metrics",
            get(|State(hub): Shared| {
                in_background(move || {
                    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], hub.prometheus())
                })
            }),
        )
        .with_state(hub)
}
