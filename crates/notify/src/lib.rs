//! Tells receivers of committed events. Each has its own thread and its own place in the events, so none delays another.

mod courier;
mod feed;
mod queue;
mod sink;
#[cfg(test)]
mod stand_ins;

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

use courier::Courier;
use sink::Sink;
use topicdrift_config::{Config, Route};
use topicdrift_model::{
    error::{Error, Result},
    lock::lock,
};
use topicdrift_service::{Companion, ServiceView, metrics};

/// How long a stop waits for requests that are under way. One that it gives up on is repeated after the next start.
const STOP_PATIENCE: Duration = Duration::from_secs(4);
const STOP_POLL: Duration = Duration::from_millis(20);

/// One receiver, ready to be sent to.
struct Recipient {
    name: String,
    routes: Vec<Route>,
    sink: Box<dyn Sink>,
    external_url: Option<String>,
}

/// How the couriers are to end.
struct Ending {
    has_begun: AtomicBool,
    delivers_first: bool,
}

impl Ending {
    fn is_stopping(&self) -> bool {
        !self.delivers_first && self.has_begun.load(Ordering::Relaxed)
    }

    fn is_draining(&self) -> bool {
        self.delivers_first && self.has_begun.load(Ordering::Relaxed)
    }
}

pub struct Notifier {
    unstarted: Mutex<Vec<Recipient>>,
    couriers: Mutex<Vec<JoinHandle<Result<()>>>>,
    ending: Arc<Ending>,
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
            couriers: Mutex::default(),
            ending: Arc::new(Ending { has_begun: AtomicBool::new(false), delivers_first }),
        })
    }
}

impl Companion for Notifier {
    /// Returns once each receiver has its place, so that a new one misses none of this run's events.
    fn start(&self, outlet: &ServiceView) -> Result<()> {
        let (placed, outcomes) = mpsc::channel();
        for recipient in std::mem::take(&mut *lock(&self.unstarted)) {
            let (outlet, ending, placed) = (outlet.clone(), self.ending.clone(), placed.clone());
            let courier = thread::Builder::new().name(format!("notify-{}", recipient.name)).spawn(move || {
                let feed = feed::open(&outlet, &recipient.name);
                let _ = placed.send(feed.as_ref().map(drop).map_err(Error::clone));
                drop(placed);
                Courier::new(recipient, feed?, &outlet, &ending).run()
            });
            let no_thread = |why| Error::new(format!("cannot start a thread: {why}"), "raise the process's limits");
            lock(&self.couriers).push(courier.map_err(no_thread)?);
        }
        drop(placed);
        outcomes.into_iter().collect::<Vec<Result<()>>>().into_iter().collect()
    }

    fn finish(&self) -> Result<()> {
        self.ending.has_begun.store(true, Ordering::Relaxed);
        let (mut couriers, started) = (std::mem::take(&mut *lock(&self.couriers)), Instant::now());
        if !self.ending.delivers_first {
            while started.elapsed() < STOP_PATIENCE && !couriers.iter().all(JoinHandle::is_finished) {
                thread::sleep(STOP_POLL);
            }
            couriers.retain(JoinHandle::is_finished);
        }
        let crashed = |_| Err(Error::new("a receiver's thread crashed", "report this as a bug, with the lines above"));
        let outcomes: Vec<Result<()>> = couriers.into_iter().map(|each| each.join().unwrap_or_else(crashed)).collect();
        outcomes.into_iter().collect()
    }
}
