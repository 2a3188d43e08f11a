//! Some whole records of the open window, held in memory only.
//!
//! Each record has a priority, which is a hash of its position, and those of least priority are kept. So the same records
//! are kept whatever their order of arrival. Beside those of the whole window, each event type keeps a share of its
//! own, so that a rare one is not crowded out.

mod copies;
mod log;
mod reservoir;

use std::ops::ControlFlow;

pub use copies::Copies;
use copies::{Census, identity};
pub(crate) use log::Label;
use log::Log;
pub(crate) use reservoir::Limits;
use reservoir::{Entry, Reservoir};
use rustc_hash::FxHashSet;
use topicdrift_decode::{Catalog, DELIMITERS, Decoded, Token, Value};
use topicdrift_model::{FieldId, HeaderBuffer, Message, Position, Step, Timestamp};

use crate::{
    Fields, Layout, Outcome, Precision, Profiler, hash_of_number, hash_of_text,
    profiler::read_row,
    sketch::{Counted, scramble},
    text::is_braced,
};

/// The most records that are profiled one by one to explain an incident.
pub(crate) const MAX_SPECIMENS: usize = 1024;

#[derive(Debug, Clone, Default)]
pub struct Sample {
    catalog: Catalog,
    precision: Precision,
    census: Census,
    overall: Reservoir,
    strata: Vec<Reservoir>,
    /// Also holds records that have been displaced, until there are enough of those to be worth removing.
    log: Log,
    /// The size of the log when they were last removed.
    compacted_size: usize,
}

/// One sampled record, profiled alone.
#[derive(Debug)]
pub struct Specimen {
    pub position: Position,
    /// Empty when the record is undecodable.
    pub fields: Fields,
}

#[inline]
pub(crate) fn priority(at: Position) -> u64 {
    scramble(at.offset as u64 ^ (at.partition as u64) << 48)
}

impl Sample {
    pub(crate) fn new(catalog: Catalog, precision: Precision) -> Self {
        Self { catalog, precision, ..Self::default() }
    }

    /// The event types share one limit on bytes.
    fn limits_of_stratum(&self) -> Limits {
        let all = self.precision.strata;
        Limits { bytes: all.bytes / self.strata.len(), ..all }
    }

    /// Returns the number of the new stratum.
    pub(crate) fn add_stratum(&mut self) -> usize {
        self.strata.push(Reservoir::default());
        let limits = self.limits_of_stratum();
        self.strata.iter_mut().for_each(|stratum| stratum.trim(limits));
        self.strata.len() - 1
    }

    #[inline]
    fn threshold(&self, stratum: usize) -> u64 {
        self.overall.threshold.max(self.strata[stratum].threshold)
    }

    /// Whether it holds every record of the stratum that is not too large to be sampled.
    pub(crate) fn is_whole(&self, stratum: usize) -> bool {
        self.threshold(stratum) == u64::MAX
    }

    /// Whether it could take this record too, and displace none.
    #[inline]
    pub(crate) fn has_room_for(&self, message: &Message<'_>) -> bool {
        self.overall.has_room_for(message.size(), self.precision.overall)
    }

    #[inline]
    pub(crate) fn offer(&mut self, message: &Message<'_>, group: usize, stratum: usize, day: Timestamp) {
        let priority = priority(message.position);
        self.census.add(message.position.timestamp);
        if priority < self.threshold(stratum) {
            self.admit(Label { priority, group, stratum, day }, message);
        }
    }

    #[inline(never)]
    fn admit(&mut self, label: Label, message: &Message<'_>) {
        let (size, limits) = (message.size(), self.limits_of_stratum());
        // It would displace too many others.
        if size > self.precision.strata.bytes / 2 {
            return;
        }
        let entry = Entry { priority: label.priority, size: size as u32, identity: identity(message) };
        self.overall.offer(entry, self.precision.overall);
        self.strata[label.stratum].offer(entry, limits);
        self.log.push(label, message);
        self.compact_past(2.0);
    }

    /// Removes the displaced records, if the log has grown by this factor since it last did.
    fn compact_past(&mut self, growth: f64) {
        let has_displaced = self.overall.threshold < u64::MAX;
        if has_displaced && self.log.size as f64 > self.compacted_size as f64 * growth {
            let mut log = std::mem::take(&mut self.log);
            log.retain(|label| label.priority < self.threshold(label.stratum));
            (self.compacted_size, self.log) = (log.size, log);
        }
    }

    pub(crate) fn compress(&mut self) {
        if self.log.is_worth_compressing() {
            self.compact_past(1.2);
        }
        self.log.compress();
    }

    pub(crate) fn clear(&mut self) {
        (self.census, self.overall, self.compacted_size) = Default::default();
        self.strata.clear();
        self.log.clear();
    }

    /// How many records it holds of the window as a whole.
    pub(crate) fn count(&self) -> usize {
        self.overall.identities().len()
    }

    pub(crate) fn copies(&self) -> Copies {
        self.census.copies(self.overall.identities())
    }

    /// Goes through all that the log holds, in order of arrival.
    pub(crate) fn read_as_offered(&self, mut each: impl FnMut(Label, &Message<'_>)) {
        let mut headers = HeaderBuffer::default();
        log::records(&self.log.bytes()).for_each(|record| each(record.label, &record.message(&mut headers)));
    }

    /// Goes through the chosen records in order of priority.
    pub(crate) fn read(
        &self,
        is_chosen: impl Fn(Label) -> bool,
        mut each: impl FnMut(Label, &Message<'_>) -> ControlFlow<()>,
    ) {
        let (bytes, mut headers) = (self.log.bytes(), HeaderBuffer::default());
        let is_kept = |label: Label| label.priority < self.threshold(label.stratum) && is_chosen(label);
        let mut records = Vec::from_iter(log::records(&bytes).filter(|record| is_kept(record.label)));
        records.sort_by_key(|record| record.label.priority);
        let _ = records.iter().try_for_each(|record| each(record.label, &record.message(&mut headers)));
    }

    /// Goes through at most so many records, in which every event type has its true share. Where copies are many, it
    /// passes over those.
    fn read_uniformly(&self, mut most: usize, mut each: impl FnMut(Label, &Message<'_>) -> ControlFlow<()>) {
        let threshold = (0..self.strata.len()).map(|stratum| self.threshold(stratum)).min();
        let mut originals = self.copies().are_many().then(FxHashSet::default);
        self.read(
            |label| Some(label.priority) < threshold,
            |label, message| {
                if originals.as_mut().is_some_and(|seen| !seen.insert(identity(message))) {
                    return ControlFlow::Continue(());
                }
                most -= 1;
                each(label, message)?;
                if most == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            },
        );
    }

    pub(crate) fn decode_each(&self, most: usize, mut each: impl FnMut(&Decoded) -> ControlFlow<()>) {
        let mut decoded = Decoded::new(self.catalog.clone());
        self.read_uniformly(most, |_, message| match message.value.map(|value| decoded.read(value, message)) {
            Some(Ok(())) => each(&decoded),
            _ => ControlFlow::Continue(()),
        });
    }

    /// Gives each record that has fields, with its stratum and its position.
    pub(crate) fn decode_rows(&self, most: usize, mut each: impl FnMut(usize, Position, &Decoded) -> ControlFlow<()>) {
        let mut decoded = Decoded::new(self.catalog.clone());
        self.read_uniformly(most, |label, message| match read_row(&mut decoded, message) {
            true => each(label.stratum, message.position, &decoded),
            false => ControlFlow::Continue(()),
        });
    }

    /// One at a time, since a record's profile is hundreds of times its size.
    pub fn for_each_specimen(&self, layout: &Layout, mut each: impl FnMut(&Specimen)) {
        let layout = Layout { segment_by: None, subdivided_by: Vec::new(), ..layout.clone() };
        let mut profiler = Profiler::new(layout.clone(), self.catalog.clone(), self.precision);
        self.read_uniformly(MAX_SPECIMENS, |_, message| {
            if profiler.add(message) != Outcome::Rowless {
                each(&Specimen { position: message.position, fields: profiler.unprotected_fields(message.position) });
            }
            profiler.clear(&layout);
            ControlFlow::Continue(())
        });
    }

    /// Spells out a value of `field`, if a record here has it. The caller decides whether it may be shown.
    pub fn spell(&self, field: &FieldId, value: &Counted) -> Option<String> {
        let (steps, mut spelled) = (field.path.steps(), None);
        let mut look = |decoded: &Decoded| {
            spelled = spell_within(decoded.part(field.part).root(), &steps, value.hash);
            if spelled.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        // A value that was counted from the sample says which record to read, and so spares a search.
        let (first, mut decoded) = (priority(value.tally.first), Decoded::new(self.catalog.clone()));
        let mut is_found = false;
        self.read(
            |label| label.priority == first,
            |_, message| {
                is_found = read_row(&mut decoded, message) && look(&decoded).is_break();
                ControlFlow::Break(())
            },
        );
        if !is_found {
            self.decode_each(MAX_SPECIMENS, look);
        }
        // A line would spell out the fields inside it.
        spelled.filter(|text| !field.path.is_root() || !text.bytes().any(|byte| DELIMITERS.contains(&byte)))
    }
}

fn spell_within(value: Value<'_>, steps: &[Step], hash: u64) -> Option<String> {
    let found = match (steps, value.token()) {
        ([Step::Key(key), rest @ ..], _) => return spell_within(value.get(key)?, rest, hash),
        ([_, rest @ ..], _) => return value.children().find_map(|child| spell_within(child, rest, hash)),
        // A document would spell out the fields inside it.
        ([], Token::Text(text)) if is_braced(value.text(text).as_bytes()) => return None,
        ([], Token::Text(text)) => hash_of_text(value.text(text)),
        ([], Token::Number(number)) => hash_of_number(number),
        ([], _) => return None,
    };
    value.spelled().filter(|_| found == hash).map(String::from)
}
