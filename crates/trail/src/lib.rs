//! The paper trail: which signatures each field had on each day, and the topic's daily profiles.
//!
//! Every figure in the history is an earliest, a latest, a least or a greatest. So it does no harm to write what an open
//! block has shown, and to write it again after a restart: the records fold to the same trail.

pub mod calendar;
mod daily;
mod day;
mod disguise;
pub mod ledger;
mod observer;
mod open_block;
mod record;
pub mod schedule;
mod sighting;
pub mod summary;

pub use daily::{DailyProfile, Period};
pub use day::Day;
pub use open_block::OpenBlock;
pub use record::{Entry, HISTORY_SCHEMA_VERSION, HistoryRecord};
#[cfg(feature = "bench")]
pub use schedule::stored_size;
pub use sighting::{First, Sighting, unpack};

use calendar::Calendar;
use ledger::{Ledger, is_map_key};
use observer::{Caution, Standing};
use schedule::{News, Schedule};
use topicdrift_config::TopicRules;
use topicdrift_model::{FieldId, Path, Purge, Timestamp, TopicName};
use topicdrift_profile::{Profile, Profiler};

/// How long new keys wait for their object to show whether it is a map, where a block stays open.
const HOLD_MILLIS: i64 = 600_000;

/// What is to be written together with a topic's state.
#[derive(Debug, Clone, Default)]
pub struct TrailOutput {
    /// To be appended in this order.
    pub records: Vec<HistoryRecord>,
    /// Each replaces the one with its key.
    pub profiles: Vec<DailyProfile>,
    /// Keys of profiles to delete.
    pub expired: Vec<String>,
}

impl TrailOutput {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.profiles.is_empty() && self.expired.is_empty()
    }
}

/// One topic's trail, as far as it is saved with the topic's state.
#[derive(Debug, Clone, Default)]
pub struct Trail {
    pub ledger: Ledger,
    pub calendar: Calendar,
    pub schedule: Schedule,
}

/// One occasion to write.
pub struct Checkpoint<'a> {
    pub name: &'a TopicName,
    pub rules: &'a TopicRules,
    pub purges: &'a [Purge],
    pub now: Timestamp,
    /// Nothing may be left for later.
    pub is_final: bool,
}

impl Trail {
    /// `window` is the day of the block's last window.
    pub fn close_block(&mut self, block: &OpenBlock, profile: &Profile, window: Day, rules: &TopicRules) {
        block.observer.report(&profile.layout, &[], &mut |seen| self.ledger.note(seen, false));
        self.ledger.close_block(&profile.layout, window);
        self.calendar.add(&block.days(profile, rules), window, |field| may_profile(&self.ledger, field));
    }

    /// Gives what is due. `profiler` is that of the open `block`.
    pub fn take(&mut self, block: &mut OpenBlock, profiler: &Profiler, at: &Checkpoint<'_>) -> TrailOutput {
        let snapshot = std::cell::LazyCell::new(|| profiler.snapshot(at.rules));
        let is_overdue = at.is_final || block.holding_since.is_some_and(|since| at.now.0 - since.0 >= HOLD_MILLIS);
        let has_new_signature = block.search(|seen| !self.ledger.knows(&seen));
        if has_new_signature || block.has_judged || (is_overdue && (block.has_unnoted || block.holding_since.is_some()))
        {
            let caution = if is_overdue { Caution::Least } else { Caution::Full };
            let held_back = block.observer.doubts(&snapshot.layout, caution, |field| self.ledger.standing(field));
            self.ledger.withdraw(|field| is_map_key(field, &snapshot.layout));
            block.observer.report(&snapshot.layout, &held_back, &mut |seen| self.ledger.note(seen, true));
            let since = block.holding_since.filter(|_| !is_overdue).unwrap_or(at.now);
            block.holding_since = held_back.contains(&true).then_some(since);
            (block.has_unnoted, block.has_judged) = (false, false);
            block.has_unprofiled |= self.ledger.news() == News::Urgent;
        }

        let mut output = TrailOutput::default();
        let (news, today) = (self.ledger.news(), Day::of(at.now));
        let are_profiles_due = at.is_final || news == News::Urgent || self.schedule.are_profiles_due(at.now);
        if are_profiles_due && (block.has_unprofiled || self.calendar.has_changed()) {
            let open_days = if profiler.messages() > 0 { block.days(&snapshot, at.rules) } else { Vec::new() };
            output.profiles = self.calendar.take(&open_days, today, |field| may_profile(&self.ledger, field));
            at.purges.iter().for_each(|purge| output.profiles.iter_mut().for_each(|profile| profile.purge(purge)));
            block.has_unprofiled = false;
            self.schedule.note_profiles(at.now);
        }
        output.expired = self.calendar.take_expired(today);
        if (at.is_final && news > News::None) || self.schedule.are_records_due(news, at.now) {
            let is_brief = !at.is_final && news > News::Detail && self.schedule.is_short_of_bytes(at.now);
            output.records = self.ledger.write(at.name, at.now, is_brief);
            self.schedule.note_records(&output.records, at.now);
        }
        output
    }

    /// Those that have a profile in the store.
    pub fn profiled_periods(&self) -> Vec<Period> {
        self.calendar.stored_periods()
    }

    /// About when `take` will next give something if no record comes. That is within a day, since profiles expire.
    pub fn due_at(&self, block: &OpenBlock, now: Timestamp) -> Timestamp {
        let has_profiles = block.has_unprofiled || self.calendar.has_changed();
        let is_due = |then: &Timestamp| {
            block.holding_since.is_some()
                || (has_profiles && self.schedule.are_profiles_due(*then))
                || self.schedule.are_records_due(self.ledger.news(), *then)
        };
        let tomorrow = now.0 + 86_400_000;
        let mut times = (now.0..tomorrow).step_by(HOLD_MILLIS as usize).skip(1).map(Timestamp);
        times.find(is_due).unwrap_or(Timestamp(tomorrow))
    }

    /// Erases a field's values from all that is not yet written.
    pub fn purge(&mut self, block: &mut OpenBlock, purge: &Purge, rules: &TopicRules) {
        self.calendar.purge(purge);
        block.observer.purge(&purge.path, rules);
    }

    /// Takes back all that it has of the paths that spell a withheld key.
    pub fn withhold_keys(&mut self, is_withheld: &dyn Fn(&Path) -> bool) {
        self.ledger.withhold_keys(is_withheld);
        self.calendar.withhold_keys(is_withheld);
    }

    /// For a trail that was stored without the hash key that it has been told to `follow`.
    pub fn add_hash_key(&mut self) {
        self.calendar.add_hash_key();
    }

    /// Takes the rules in force, and erases what they mark as sensitive from the days still gathering.
    pub fn follow(&mut self, rules: &TopicRules) {
        (self.calendar.sample_rate, self.calendar.salt.key) = (rules.sample, rules.hash_key);
        self.calendar.withhold(&|field| rules.sensitivity(field) == Some(true));
    }
}

/// A key that the trail leaves out, for being data, stays out of the profiles too.
fn may_profile(ledger: &Ledger, field: &FieldId) -> bool {
    field.path.is_root() || ledger.standing(field) != Standing::New
}
