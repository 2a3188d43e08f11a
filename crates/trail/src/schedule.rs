//! When to write. The history is kept for ever, so all but urgent news is paid for from a daily allowance of bytes.

use super::HistoryRecord;
use topicdrift_model::Timestamp;

const HOUR: i64 = 3_600_000;
/// Three years of 1,000 topics at this rate stay under 1 GB. One record a day of a wide topic already costs more.
const BYTES_PER_DAY: i64 = 750;
/// Lets a topic be followed closely while it is new.
const STARTING_BYTES: i64 = 32_000;
/// Details leave this much for notable news.
const RESERVE_BYTES: i64 = 4_000;
/// A record's own framing in Kafka, and that of a batch.
const KAFKA_OVERHEAD_BYTES: usize = 75;

/// The most pressing thing that the history lacks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    #[default]
    None,
    /// A later time, or a length that is an extreme only of its day.
    Detail,
    /// A field's first sighting of the day, or its greatest length ever.
    Notable,
    /// A change of signature, or a new day.
    Urgent,
}

#[derive(Debug, Clone, Default)]
pub struct Schedule {
    pub began_at: Option<Timestamp>,
    pub records_at: Timestamp,
    pub profiles_at: Timestamp,
    pub spent: i64,
}

impl Schedule {
    pub fn are_records_due(&self, news: News, now: Timestamp) -> bool {
        let (age, waited, balance) = (self.age(now), elapsed(self.records_at, now), self.balance(now));
        match news {
            News::None => false,
            News::Urgent => true,
            _ if waited >= 25 * HOUR => true,
            News::Notable => balance > 0 && waited >= (age / 32).min(HOUR / 4),
            News::Detail => balance > RESERVE_BYTES && waited >= (age / 2).min(6 * HOUR),
        }
    }

    pub fn is_short_of_bytes(&self, now: Timestamp) -> bool {
        self.balance(now) <= 2 * RESERVE_BYTES
    }

    pub fn are_profiles_due(&self, now: Timestamp) -> bool {
        elapsed(self.profiles_at, now) >= (self.age(now) / 2).min(HOUR)
    }

    pub fn note_records(&mut self, records: &[HistoryRecord], now: Timestamp) {
        // Signatures are not charged, or a wide topic would start out years in debt.
        let size = |record: &HistoryRecord| stored_size(&HistoryRecord { signatures: Vec::new(), ..record.clone() });
        self.began_at.get_or_insert(now);
        // Nor does a debt grow, so that a backlog of many days delays nothing for long.
        self.spent += (records.iter().map(size).sum::<usize>() as i64).min(self.balance(now) + RESERVE_BYTES);
        self.records_at = now;
    }

    pub fn note_profiles(&mut self, now: Timestamp) {
        self.began_at.get_or_insert(now);
        self.profiles_at = now;
    }

    fn age(&self, now: Timestamp) -> i64 {
        self.began_at.map_or(0, |began_at| elapsed(began_at, now))
    }

    fn balance(&self, now: Timestamp) -> i64 {
        STARTING_BYTES + self.age(now) / HOUR * BYTES_PER_DAY / 24 - self.spent
    }
}

/// A clock that was set back must not hold writes until it has caught up.
fn elapsed(since: Timestamp, now: Timestamp) -> i64 {
    now.0.saturating_sub(since.0).saturating_abs()
}

/// The bytes that a record takes in Kafka, uncompressed and alone in its batch.
pub fn stored_size(record: &HistoryRecord) -> usize {
    serde_json::to_vec(record).map_or(0, |json| json.len()) + record.topic.len() + KAFKA_OVERHEAD_BYTES
}
