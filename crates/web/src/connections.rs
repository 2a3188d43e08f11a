//! Accepts connections, and bounds their number, size and age so that no client can silence the probes.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::Router;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::{AbortHandle, yield_now},
    time::{sleep, timeout},
};
use tracing::debug;

/// Well under the usual limit of 1,024 open files, which Kafka's connections share.
const MAX_CONNECTIONS: usize = 256;
/// The request line and headers. It leaves room for the cookies of a login proxy.
const MAX_HEAD_BYTES: usize = 64 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// For the whole exchange. A view that waits for a broker fails sooner, with its cause.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(120);
/// After a failure to accept, which mostly means that the process has no files left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

struct Connection {
    task: AbortHandle,
    has_asked: Arc<AtomicBool>,
}

/// At the limit it closes an old connection rather than refuse a new one, which could be a probe.
pub async fn accept(listener: TcpListener, router: Router) {
    let mut open: VecDeque<Connection> = VecDeque::new();
    loop {
        let accepted = listener.accept().await;
        open.retain(|connection| !connection.task.is_finished());
        if open.len() >= MAX_CONNECTIONS || accepted.is_err() {
            let oldest_silent = open.iter().position(|connection| !connection.has_asked.load(Relaxed));
            open.remove(oldest_silent.unwrap_or(0)).inspect(|connection| connection.task.abort());
        }
        match accepted {
            Ok((stream, _)) => open.push_back(serve(stream, router.clone())),
            Err(why) => {
                debug!("cannot accept a connection: {why}");
                sleep(ACCEPT_PAUSE).await;
            }
        }
        // Otherwise a flood could push a request out before it had been read.
        yield_now().await;
    }
}

/// A connection carries one request, so none lies idle and its age is that request's.
fn serve(stream: TcpStream, router: Router) -> Connection {
    let has_asked = Arc::new(AtomicBool::new(false));
    let (router, flag) = (TowerToHyperService::new(router), has_asked.clone());
    let service = service_fn(move |request| {
        flag.store(true, Relaxed);
        router.call(request)
    });
    let exchange = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(MAX_HEAD_BYTES)
        .max_header_size(MAX_HEAD_BYTES)
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service);
    Connection { task: tokio::spawn(timeout(CONNECTION_TIMEOUT, exchange)).abort_handle(), has_asked }
}
