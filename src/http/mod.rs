//! The read-only HTTP endpoints: probes for an orchestrator, and metrics.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use tokio::net::TcpListener;
use tracing::{info, warn};

use crate::{
    error::{Error, Result},
    metrics,
    service::Control,
};

/// Binds now, and serves for as long as the calling runtime lives.
pub async fn listen(address: SocketAddr, control: Arc<Control>) -> Result<()> {
    let listener = TcpListener::bind(address).await.map_err(|why| {
        Error::new(
            format!("cannot listen on {address}: {why}"),
            "give --listen a free port on an address of this machine",
        )
    })?;
    info!("listening on http://{}", listener.local_addr().unwrap_or(address));
    let routes = Router::new()
        .route("/healthz", get(alive))
        .route("/livez", get(alive))
        .route("/readyz", get(ready))
        .route("/metrics", get(measure));
    tokio::spawn(async move {
        if let Err(why) = axum::serve(listener, routes.with_state(control)).await {
            warn!("the HTTP server stopped: {why}");
        }
    });
    Ok(())
}

/// A broker outage must not fail this, since a restart cannot mend one. A worker that dies ends the process.
async fn alive() -> &'static str {
    "ok\n"
}

async fn ready(State(control): State<Arc<Control>>) -> (StatusCode, &'static str) {
    if control.is_ready() { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}

async fn measure(State(control): State<Arc<Control>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics::render(control.is_ready()))
}
