//! Holds a partition at a record whose schema the registry has yet to give.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::{Watch, cursor::STALL_LIMIT};
use crate::clock::{self, wall_clock};
use topicdrift_engine::Input;
use topicdrift_model::{Message, OwnedMessage, error::Error};
use topicdrift_sources::registry::Supply;

/// A schema that the registry lacked is asked for again after this long, since it may have been registered meanwhile.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(30);
/// Under `-e` someone waits for the outcome, so an outage is not waited out for longer than this.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(10);

pub struct PendingRecord {
    message: OwnedMessage,
    since: Instant,
    /// The registry's last failure, and when it first failed.
    outage: Option<(Error, Instant)>,
}

impl PendingRecord {
    pub fn new(message: &Message<'_>) -> Self {
        Self { message: message.into(), since: clock::now(), outage: None }
    }

    /// Why it has waited for longer than a schema should take, and since when.
    fn trouble(&self, now: Instant) -> Option<(Error, Instant)> {
        let overdue_at = self.since + STALL_LIMIT;
        let slow = || Error::new("the schema registry does not answer", "check the URL given to -r");
        self.outage.clone().or_else(|| (now > overdue_at).then(|| (slow(), overdue_at)))
    }
}

impl Watch<'_> {
    /// Gives the engine each pending record whose schema has come.
    pub(super) fn release_pending(&mut self) {
        let mut has_released = false;
        for cursor in self.cursors.values_mut() {
            let Some(mut pending) = cursor.pending.take() else { continue };
            match self.options.registry.supply(&self.catalog, &pending.message.view()) {
                Supply::Ready => {
                    self.engine.handle(Input::Record { message: &pending.message.view(), now: Some(wall_clock()) });
                    cursor.next = pending.message.position.offset + 1;
                    has_released = true;
                    continue;
                }
                Supply::Pending => {}
                Supply::Down(why) => pending.outage = Some((why, pending.outage.map_or_else(clock::now, |(_, at)| at))),
            }
            cursor.pending = Some(pending);
        }
        self.has_changed |= has_released;
    }

    pub(super) fn check_schemas(&mut self, now: Instant) {
        if now.saturating_duration_since(self.refusals_forgotten_at) > REFUSAL_LIFETIME {
            self.catalog.forget_refusals();
            self.refusals_forgotten_at = now;
        }
        let outage = self.registry_outage(now);
        match (std::mem::replace(&mut self.has_told_of_outage, outage.is_some()), outage) {
            (false, Some((why, _))) => warn!(topic = %self.name.topic, "waiting for a schema: {why}; {}", why.help),
            (true, None) => info!(topic = %self.name.topic, "the schema has come"),
            _ => {}
        }
    }

    pub(super) fn registry_outage(&self, now: Instant) -> Option<(Error, Instant)> {
        self.cursors.values().find_map(|cursor| cursor.pending.as_ref()?.trouble(now))
    }

    /// Why a run to the end cannot finish this topic.
    pub fn obstacle(&self, now: Instant) -> Option<Error> {
        let (why, since) = self.registry_outage(now)?;
        let cause = format!("cannot read {:?} to its end: {why}", self.name.topic);
        (now.saturating_duration_since(since) > OUTAGE_PATIENCE).then(|| Error::new(cause, why.help))
    }
}
