//! An opaque topic is not fetched. A few of its newest records are probed now and then, and the rest are skipped.

use std::time::{Duration, Instant};

use tracing::{debug, info};

use super::Watch;
use topicdrift_decode::Decoded;
use topicdrift_engine::{Input, Watermark};
use topicdrift_kafka::Scanner;
use topicdrift_model::{Message, Phase, error::Result};
use topicdrift_sources::registry::Supply;

const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const PARTITIONS_PER_PROBE: usize = 4;
const OFFSETS_PER_PARTITION: i64 = 8;

#[derive(Debug, Default)]
pub struct Probing {
    pub is_on: bool,
    probed_at: Option<Instant>,
}

/// What a probe found. Of several records, the greatest counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Probe {
    Nothing,
    Unreadable,
    /// A schema is being fetched.
    Undecided,
    /// Also when the probe failed, since fetching the topic will show what is in the way.
    Readable,
}

impl Watch<'_> {
    /// A rule that can page must see every record, since undecodable ones count against it.
    pub fn is_probe_due(&self, now: Instant) -> bool {
        let is_opaque = self.phase == Phase::Opaque && !self.rules.can_page() && self.rules.max_silence.is_none();
        let has_news = !self.probing.is_on || self.cursors.values().any(|cursor| cursor.next < cursor.end);
        let is_due = self.probing.probed_at.is_none_or(|then| now.saturating_duration_since(then) >= PROBE_INTERVAL);
        (is_opaque && has_news && is_due) || (self.probing.is_on && !is_opaque)
    }

    pub fn probe(&mut self, scanner: &Scanner, now: Instant) {
        let probe = self.sample(scanner).unwrap_or_else(|why| {
            debug!(topic = %self.name.topic, "cannot look at its newest records: {why}");
            Probe::Readable
        });
        let should_probe = match probe {
            _ if self.phase != Phase::Opaque => false,
            Probe::Undecided => return,
            Probe::Nothing => self.probing.is_on,
            Probe::Unreadable => true,
            Probe::Readable => false,
        };
        match (self.probing.is_on, should_probe) {
            (false, true) => {
                info!(topic = %self.name.topic, "looking only at its newest records, until they can be read")
            }
            // From where the last probe ended, so nothing readable was passed over.
            (true, false) => info!(topic = %self.name.topic, "reading every record again"),
            _ => {}
        }
        self.probing = Probing { is_on: should_probe, probed_at: Some(now) };
        if should_probe {
            self.pass_over();
        }
    }

    fn sample(&self, scanner: &Scanner) -> Result<Probe> {
        let mut busiest: Vec<_> = self.cursors.iter().collect();
        busiest.sort_by_key(|(_, cursor)| std::cmp::Reverse((cursor.end - cursor.next, cursor.end)));
        let (mut decoded, mut probe) = (Decoded::new(self.catalog.clone()), Probe::Nothing);
        for (partition, cursor) in busiest.into_iter().take(PARTITIONS_PER_PROBE) {
            let earliest = if self.probing.is_on { cursor.next } else { 0 };
            let newest = earliest.max(cursor.end - OFFSETS_PER_PARTITION)..cursor.end;
            scanner.read(&self.name.topic, *partition, newest, &mut |message| {
                probe = probe.max(self.probe_of(message, &mut decoded));
                Ok(())
            })?;
        }
        Ok(probe)
    }

    fn probe_of(&self, message: &Message<'_>, decoded: &mut Decoded) -> Probe {
        let Some(value) = message.value else { return Probe::Nothing };
        match self.options.registry.supply(&self.catalog, message) {
            Supply::Ready if decoded.read(value, message).is_err() => Probe::Unreadable,
            Supply::Pending => Probe::Undecided,
            Supply::Ready | Supply::Down(_) => Probe::Readable,
        }
    }

    fn pass_over(&mut self) {
        let marks = Vec::from_iter(self.cursors.iter_mut().map(|(partition, cursor)| {
            cursor.next = cursor.next.max(cursor.end);
            (cursor.pending, cursor.stuck_since) = (None, None);
            Watermark { partition: *partition, read: cursor.next, end: Some(cursor.next), settled: Some(cursor.next) }
        }));
        self.engine.handle(Input::Watermarks(&marks));
        self.engine.handle(Input::Idle);
        self.has_changed = true;
    }
}
