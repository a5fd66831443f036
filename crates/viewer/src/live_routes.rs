//! What `serve` can be asked. `docs/monitoring.md` lists it.

use crate::page;
use crate::routes::in_background;
use axum::Router;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, Json, Response};
use axum::routing::get;
use framelight_gpu_monitor::Error;
use framelight_gpu_monitor::hub::{Hub, SamplesQuery};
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
    Router::new()
        .route("/", get(async || Html(page::live_page())))
        .route("/api/gpus", get(gpus))
        .route("/api/sets", get(sets))
        .route("/api/counters", get(counters).delete(forget_client))
        .route("/metrics", get(metrics))
        .with_state(hub)
}

async fn gpus(State(hub): Shared) -> Response {
    in_background(move || Json(hub.snapshot())).await
}

async fn sets(State(hub): Shared, Query(Device { device }): Query<Device>) -> Response {
    in_background(move || answer(hub.sets(device.as_deref()))).await
}

async fn counters(State(hub): Shared, Query(query): Query<SamplesQuery>) -> Response {
    in_background(move || answer(hub.samples(query))).await
}

async fn forget_client(State(hub): Shared, Query(Client { client }): Query<Client>) -> Response {
    let forget = move || {
        hub.keep_clients(|other, _| other != client);
        Json(())
    };
    in_background(forget).await
}

async fn metrics(State(hub): Shared) -> Response {
    let headers = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    in_background(move || (headers, hub.prometheus())).await
}
