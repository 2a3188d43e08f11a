//! An opaque topic is not fetched. A few of its newest records are looked at now and then, and the rest passed over.

use std::time::{Duration, Instant};

use tracing::{debug, info};

use super::Watch;
use topicdrift_decode::Decoded;
use topicdrift_engine::window::Watermark;
use topicdrift_kafka::Scanner;
use topicdrift_model::{Message, Phase, error::Result};
use topicdrift_sources::registry::Supply;

const LOOK_INTERVAL: Duration = Duration::from_secs(10);
const PARTITIONS_PER_LOOK: usize = 4;
const OFFSETS_PER_PARTITION: i64 = 8;

#[derive(Debug, Default)]
pub struct Skim {
    pub is_on: bool,
    looked_at: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sight {
    Nothing,
    Unreadable,
    /// A schema is being fetched.
    Undecided,
    /// Or worth reading, to find out what is in the way.
    Readable,
}

impl Watch<'_> {
    /// A rule that can page must see every record, since undecodable ones count against it.
    pub fn is_due_a_look(&self, now: Instant) -> bool {
        let is_opaque = self.phase == Phase::Opaque && !self.rules.can_page() && self.rules.max_silence.is_none();
        let has_news = !self.skim.is_on || self.cursors.values().any(|cursor| cursor.next < cursor.end);
        let is_due = self.skim.looked_at.is_none_or(|then| now.saturating_duration_since(then) >= LOOK_INTERVAL);
        (is_opaque && has_news && is_due) || (self.skim.is_on && !is_opaque)
    }

    pub fn look(&mut self, scanner: &Scanner, now: Instant) {
        let sight = self.sample(scanner).unwrap_or_else(|why| {
            debug!(topic = %self.name.topic, "cannot look at its newest records: {why}");
            Sight::Readable
        });
        let should_skim = match sight {
            _ if self.phase != Phase::Opaque => false,
            Sight::Undecided => return,
            Sight::Nothing => self.skim.is_on,
            Sight::Unreadable => true,
            Sight::Readable => false,
        };
        match (self.skim.is_on, should_skim) {
            (false, true) => {
                info!(topic = %self.name.topic, "looking only at its newest records, until they can be read")
            }
            // From where the last look ended, so nothing readable was passed over.
            (true, false) => info!(topic = %self.name.topic, "reading every record again"),
            _ => {}
        }
        self.skim = Skim { is_on: should_skim, looked_at: Some(now) };
        if should_skim {
            self.pass_over();
        }
    }

    fn sample(&self, scanner: &Scanner) -> Result<Sight> {
        let mut busiest: Vec<_> = self.cursors.iter().collect();
        busiest.sort_by_key(|(_, cursor)| std::cmp::Reverse((cursor.end - cursor.next, cursor.end)));
        let (mut decoded, mut sight) = (Decoded::new(self.catalog.clone()), Sight::Nothing);
        for (partition, cursor) in busiest.into_iter().take(PARTITIONS_PER_LOOK) {
            let earliest = if self.skim.is_on { cursor.next } else { 0 };
            let newest = earliest.max(cursor.end - OFFSETS_PER_PARTITION)..cursor.end;
            scanner.read(&self.name.topic, *partition, newest, &mut |message| {
                sight = sight.max(self.sight_of(message, &mut decoded));
                Ok(())
            })?;
        }
        Ok(sight)
    }

    fn sight_of(&self, message: &Message<'_>, decoded: &mut Decoded) -> Sight {
        let Some(value) = message.value else { return Sight::Nothing };
        match self.options.registry.supply(&self.catalog, message) {
            Supply::Ready if decoded.read(value, message).is_err() => Sight::Unreadable,
            Supply::Pending => Sight::Undecided,
            Supply::Ready | Supply::Down(_) => Sight::Readable,
        }
    }

    fn pass_over(&mut self) {
        let marks = Vec::from_iter(self.cursors.iter_mut().map(|(partition, cursor)| {
            cursor.next = cursor.next.max(cursor.end);
            (cursor.held, cursor.stuck_since) = (None, None);
            Watermark { partition: *partition, read: cursor.next, end: Some(cursor.next), settled: Some(cursor.next) }
        }));
        self.engine.take_watermarks(&marks);
        self.engine.judge_open_window();
        self.has_changed = true;
    }
}
