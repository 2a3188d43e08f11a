//! Tells receivers of committed events, at least once and in order.
//!
//! [`Notifier`] runs beside the service, and starts a thread for each receiver, so that none delays another. On that thread a
//! `DeliveryWorker` joins three parts:
//!
//! 1. A `Feed` reads events from the event topic or a data directory, and saves the receiver's offsets.
//! 2. An `Outbox` turns events into `Notification`s: it routes them, holds back those of a backlog, and batches the rest.
//!    It does no I/O and reads no clock.
//! 3. A `Sink` sends a batch to Alertmanager, PagerDuty, Slack or a webhook, and classes a failure as a `SendError`.

mod feed;
mod queue;
mod sink;
#[cfg(test)]
mod stand_ins;
mod worker;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use tracing::warn;

use sink::Sink;
use topicdrift_config::{Config, Route};
use topicdrift_model::{
    error::{Error, Result},
    lock::lock,
};
use topicdrift_service::{Companion, ServiceView, metrics};
use worker::DeliveryWorker;

/// How long a stop waits for requests that are under way. One that it gives up on is repeated after the next start.
const STOP_TIMEOUT: Duration = Duration::from_secs(4);
const STOP_POLL: Duration = Duration::from_millis(20);

/// One receiver, ready to be sent to.
struct Recipient {
    name: String,
    routes: Vec<Route>,
    sink: Box<dyn Sink>,
    external_url: Option<String>,
}

/// How the workers are to end.
struct Shutdown {
    has_begun: AtomicBool,
    delivers_first: bool,
}

impl Shutdown {
    fn is_stopping(&self) -> bool {
        !self.delivers_first && self.has_begun.load(Ordering::Relaxed)
    }

    fn is_draining(&self) -> bool {
        self.delivers_first && self.has_begun.load(Ordering::Relaxed)
    }
}

pub struct Notifier {
    unstarted: Mutex<Vec<Recipient>>,
    workers: Mutex<Vec<JoinHandle<Result<()>>>>,
    shutdown: Arc<Shutdown>,
}

impl Notifier {
    /// Reads the receivers' secrets. With `delivers_first`, finishing waits until all that was committed is sent.
    pub fn new(config: &Config, delivers_first: bool) -> Result<Self> {
        config.routing_warnings().iter().for_each(|warning| warn!("{warning}"));
        let recipients = config.routing.in_use().map(|(name, receiver, routes)| {
            let sink = sink::open(receiver)
                .map_err(|why| Error::new(format!("cannot set up the receiver {name:?}: {why}"), why.help))?;
            metrics::note_deliveries(name, |_| ());
            Ok(Recipient { name: name.to_owned(), routes, sink, external_url: config.external_url.clone() })
        });
        Ok(Self {
            unstarted: Mutex::new(recipients.collect::<Result<_>>()?),
            workers: Mutex::default(),
            shutdown: Arc::new(Shutdown { has_begun: AtomicBool::new(false), delivers_first }),
        })
    }
}

impl Companion for Notifier {
    /// Returns once each receiver has its place, so that a new one misses none of this run's events.
    fn start(&self, service: &ServiceView) -> Result<()> {
        let (placed, outcomes) = mpsc::channel();
        for recipient in std::mem::take(&mut *lock(&self.unstarted)) {
            let (service, shutdown, placed) = (service.clone(), self.shutdown.clone(), placed.clone());
            let worker = thread::Builder::new().name(format!("notify-{}", recipient.name)).spawn(move || {
                let feed = feed::open(&service, &recipient.name);
                let _ = placed.send(feed.as_ref().map(drop).map_err(Error::clone));
                drop(placed);
                DeliveryWorker::new(recipient, feed?, &service, &shutdown).run()
            });
            let no_thread = |why| Error::new(format!("cannot start a thread: {why}"), "raise the process's limits");
            lock(&self.workers).push(worker.map_err(no_thread)?);
        }
        drop(placed);
        outcomes.into_iter().collect::<Vec<Result<()>>>().into_iter().collect()
    }

    fn finish(&self) -> Result<()> {
        self.shutdown.has_begun.store(true, Ordering::Relaxed);
        let (mut workers, started) = (std::mem::take(&mut *lock(&self.workers)), Instant::now());
        if !self.shutdown.delivers_first {
            while started.elapsed() < STOP_TIMEOUT && !workers.iter().all(JoinHandle::is_finished) {
                thread::sleep(STOP_POLL);
            }
            workers.retain(JoinHandle::is_finished);
        }
        let crashed = |_| Err(Error::new("a receiver's thread crashed", "report this as a bug, with the lines above"));
        let outcomes: Vec<Result<()>> = workers.into_iter().map(|each| each.join().unwrap_or_else(crashed)).collect();
        outcomes.into_iter().collect()
    }
}
