//! What runs beside the service and reads what it has committed: notifications, and the web page.

mod board;
mod records;
mod shelves;

use std::sync::{Arc, Mutex, OnceLock};

use board::Board;
use shelves::{Journal, Statuses};

use super::Context;
use topicdrift_kafka::{Cluster, OwnTopics, Scanners};
use topicdrift_model::{TopicStatus, error::Result};
use topicdrift_state::record::{Family, Key};
use topicdrift_store::Store;

pub trait Companion: Send + Sync {
    /// Called once our topics exist, and before this replica writes to them.
    fn start(&self, outlet: &Outlet) -> Result<()>;

    /// Called after this replica's last checkpoint.
    fn finish(&self) -> Result<()>;
}

/// Where the service's records can be read.
#[derive(Clone)]
pub struct Outlet {
    context: Arc<Context>,
    /// Made for the first question about a status.
    board: Arc<OnceLock<Board<Statuses>>>,
    /// The same for events, and under `--local` those read so far, with the number of the next.
    events: Arc<OnceLock<Board<Journal>>>,
    local_events: Arc<Mutex<(Journal, i64)>>,
    scanners: Arc<Scanners>,
}

impl Outlet {
    pub(super) fn open(context: &Arc<Context>) -> Result<()> {
        let outlet = Self {
            context: context.clone(),
            board: Arc::default(),
            events: Arc::default(),
            local_events: Arc::default(),
            scanners: Arc::new(Scanners::new(context.home().connection())),
        };
        context.options.companions.iter().try_for_each(|companion| companion.start(&outlet))
    }

    pub(super) fn close(context: &Context) -> Result<()> {
        let outcomes: Vec<Result<()>> = context.options.companions.iter().map(|each| each.finish()).collect();
        outcomes.into_iter().collect()
    }

    /// Under `--local`, the only copy of our records.
    pub fn primary(&self) -> Option<&Store> {
        self.context.store.as_ref().filter(|_| self.context.options.local.is_some())
    }

    /// The cluster that holds our topics.
    pub fn cluster(&self) -> &Cluster {
        self.context.home()
    }

    pub fn own_topics(&self) -> &OwnTopics {
        &self.context.options.own_topics
    }

    fn board(&self) -> &Board<Statuses> {
        let own = self.own_topics();
        self.board.get_or_init(|| Board::follow(self.cluster().connection(), &own.prefix, &own.status))
    }

    /// Whether the statuses that there were at the first call have been read, whichever replica wrote them.
    pub fn has_statuses(&self) -> Result<bool> {
        if self.primary().is_some() { Ok(true) } else { self.board().is_loaded() }
    }

    /// Until then, `status` may lack what has just been committed.
    pub fn await_statuses(&self) -> Result<()> {
        if self.primary().is_some() { Ok(()) } else { self.board().catch_up(self.cluster()) }
    }

    pub fn status(&self, topic: &str) -> Option<TopicStatus> {
        match self.primary() {
            Some(store) => store.get(Key::Status(topic)).ok().flatten(),
            None => serde_json::from_slice(&self.board().look(|statuses| statuses.0.get(topic).cloned())?).ok(),
        }
    }

    pub fn statuses(&self) -> Result<Vec<TopicStatus>> {
        match self.primary() {
            Some(store) => store.all(Family::Statuses),
            None => Ok(shelves::parsed(self.board().look(|statuses| statuses.0.values().cloned().collect()))),
        }
    }
}
