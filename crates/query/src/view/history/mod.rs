//! One topic's history, folded into a row for each field, signature and day.

mod segments;
mod tracks;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use xxhash_rust::xxh3::xxh3_64;

use super::ColumnInfo;
use topicdrift_model::{DecisionOutcome, FieldId, Signature, Timestamp, error::Result};
use topicdrift_profile::ValueType;
use topicdrift_trail::{Day, First, HistoryRecord};
use tracks::{Track, Tracks};

#[derive(Debug, PartialEq)]
pub struct TopicHistory {
    pub topic: String,
    /// In order of field, and of event type within it.
    pub series: Vec<Series>,
    /// With when each was recorded, oldest first.
    pub decisions: Vec<(Timestamp, DecisionOutcome)>,
    /// Those that were only ever null too.
    pub fields: BTreeSet<FieldId>,
    days: BTreeSet<Day>,
}

/// One signature of one field.
#[derive(Debug, PartialEq)]
pub struct Series {
    pub segment: Option<String>,
    pub field: FieldId,
    pub signature: Signature,
    /// A hash of all these and the topic.
    pub(super) identity: u64,
    /// Oldest first, and never empty.
    pub rows: Vec<Row>,
}

/// A day on which a signature was seen.
#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    pub first: First,
    pub last: Timestamp,
    pub longest: Option<u32>,
    pub nullable: bool,
    pub is_declared: bool,
    pub lineage: Arc<str>,
    pub cluster: Option<Arc<str>>,
    pub recorded_at: Timestamp,
    /// When its interval was last seen, if that is over.
    pub effective_to: Option<Timestamp>,
}

/// The days of a signature, up to one on which its field was seen without it.
#[derive(Debug, Clone, Copy)]
pub struct Interval<'a> {
    pub series: &'a Series,
    pub rows: &'a [Row],
}

impl TopicHistory {
    /// Takes the topic's records in the order written.
    pub fn fold(topic: &str, records: Vec<HistoryRecord>) -> Result<Self> {
        let Tracks { fields, days, decisions } = Tracks::read(topic, records)?;
        let mut series = Vec::new();
        for (field, tracks) in &fields {
            for (segment, members) in segments::group(tracks) {
                series.extend(fold_field(topic, field, segment, &members));
            }
        }
        Ok(Self { topic: topic.to_owned(), series, decisions, fields: fields.into_keys().collect(), days })
    }

    pub fn was_observed(&self, day: Day) -> bool {
        self.days.contains(&day)
    }

    /// The observed days next before and after `day`.
    pub fn days_around(&self, day: Day) -> [Option<Day>; 2] {
        [self.days.range(..day).next_back().copied(), self.days.range(day.plus(1)..).next().copied()]
    }

    pub fn rows(&self) -> impl Iterator<Item = ColumnInfo<'_>> {
        self.series
            .iter()
            .flat_map(|series| series.rows.iter().map(|row| ColumnInfo { topic: &self.topic, series, row }))
    }

    /// Oldest first.
    pub fn intervals(&self) -> Vec<Interval<'_>> {
        let mut intervals = Vec::new();
        for series in &self.series {
            let runs = series.rows.chunk_by(|one, next| one.effective_to == next.effective_to);
            intervals.extend(runs.map(|rows| Interval { series, rows }));
        }
        intervals.sort_by_key(|interval| interval.first_seen());
        intervals
    }

    /// Each field that has had more than one signature, as those signatures, oldest first.
    pub fn drifted(&self) -> impl Iterator<Item = &[Series]> {
        let fields = self.series.chunk_by(|one, next| (&one.field, &one.segment) == (&next.field, &next.segment));
        fields.filter(|signatures| signatures.len() > 1)
    }
}

impl Interval<'_> {
    pub fn first_seen(&self) -> Timestamp {
        self.rows[0].first.at.timestamp
    }

    pub fn last_seen(&self) -> Timestamp {
        self.rows[self.rows.len() - 1].last
    }

    /// Its first row, widened by all the others.
    pub fn summed_up(&self) -> Row {
        let mut whole = self.rows[0].clone();
        self.rows.iter().for_each(|row| whole.absorb(row));
        whole
    }

    pub fn on(&self, day: Day) -> Option<&Row> {
        self.rows.iter().find(|row| row.day() == day)
    }
}

impl Row {
    pub fn day(&self) -> Day {
        Day::of(self.first.at.timestamp)
    }

    pub fn source(&self) -> &'static str {
        if self.is_declared { "declared" } else { "observed" }
    }

    fn absorb(&mut self, other: &Self) {
        if other.first < self.first {
            (self.first, self.is_declared, self.lineage) =
                (other.first.clone(), other.is_declared, other.lineage.clone());
        }
        if other.recorded_at < self.recorded_at {
            (self.recorded_at, self.cluster) = (other.recorded_at, other.cluster.clone());
        }
        self.last = self.last.max(other.last);
        self.longest = self.longest.max(other.longest);
        self.nullable |= other.nullable;
    }
}

fn fold_field(topic: &str, field: &FieldId, segment: Option<&str>, members: &[segments::Member<'_>]) -> Vec<Series> {
    let is_null = |track: &Track| track.signature.is_none();
    let null_days: BTreeSet<Day> = members
        .iter()
        .filter(|(track, _)| is_null(track))
        .flat_map(|(_, notes)| notes.iter().map(|note| note.day))
        .collect();
    let mut by_signature: BTreeMap<&Signature, Vec<Row>> = BTreeMap::new();
    for (track, notes) in members {
        let Some(signature) = &track.signature else { continue };
        let rows = notes.iter().filter_map(|note| track.row(note, null_days.contains(&note.day)));
        by_signature.entry(signature).or_default().extend(rows);
    }
    by_signature.retain(|_, rows| !rows.is_empty());
    // That the payload is an object is worth a row only once it has been something else.
    if field.path.is_root() && by_signature.keys().all(|signature| signature.data_type == ValueType::Object.name()) {
        return Vec::new();
    }
    let mut days: Vec<Day> = by_signature.values().flatten().map(Row::day).collect();
    days.sort();
    days.dedup();
    let fold = |(signature, mut rows): (&Signature, Vec<Row>)| {
        rows.sort_by_key(Row::day);
        rows.dedup_by(|later, kept| {
            let is_same_day = later.day() == kept.day();
            if is_same_day {
                kept.absorb(later);
            }
            is_same_day
        });
        end_intervals(&mut rows, &days);
        let identity =
            xxh3_64(serde_json::json!([topic, segment, field.part, field.path, signature]).to_string().as_bytes());
        Series {
            segment: segment.map(str::to_owned),
            field: field.clone(),
            signature: signature.clone(),
            identity,
            rows,
        }
    };
    let mut series: Vec<Series> = by_signature.into_iter().map(fold).collect();
    series.sort_by_key(|series| series.rows[0].first.at);
    series
}

/// `days` are all those on which the field had any signature.
fn end_intervals(rows: &mut [Row], days: &[Day]) {
    let (mut next_seen, mut end) = (None, None);
    for row in rows.iter_mut().rev() {
        let next_of_field = days.get(days.partition_point(|day| *day <= row.day())).copied();
        if next_of_field != next_seen {
            end = Some(row.last);
        }
        (row.effective_to, next_seen) = (end, Some(row.day()));
    }
}
