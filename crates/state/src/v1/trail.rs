//! The unpublished part of the paper trail, and daily profiles, in version 1.

use std::collections::{BTreeMap, BTreeSet};

use super::{FieldId, FieldStats, Signature};
use crate::stored;
use topicdrift_model::{Path, Position, Timestamp};
use topicdrift_profile::ProfileReport;
use topicdrift_trail::{Day, Entry};

stored! {
    struct Trail { ledger: Ledger, calendar: Calendar, schedule: Schedule }
    struct Schedule { began_at: Option<Timestamp>, records_at: Timestamp, profiles_at: Timestamp, spent: i64 }

    struct Ledger {
        fields: BTreeMap<FieldId, Vec<Known>>, next_number: u32, written_numbers: u32, withdrawn: Vec<u32>,
        days: BTreeMap<Day, Page>, blocks: u64, provisional: Vec<FieldId>, news: News,
    }
    struct Known { entry: Entry, longest: Option<u32>, is_provisional: bool }
    struct Page { written: BTreeMap<u32, Sighting>, unwritten: BTreeMap<u32, Sighting>, touched_in: u64 }
    struct Sighting { first: Option<First>, last: Option<Timestamp>, longest: Option<u32>, shortest: Option<u32> }
    struct First { at: Position, schema_id: Option<Box<str>> }
    enum News { None, Detail, Notable, Urgent }

    struct Calendar {
        days: BTreeMap<Day, OpenDay>, weeks: BTreeMap<Day, Summary>, finished: Vec<DailyProfile>,
        stored: BTreeMap<String, StoredProfile>, present: Option<Day>, blocks: u64,
    }
    struct OpenDay { summary: Summary, touched_in: u64, has_changed: bool }
    struct StoredProfile { period: Period, messages: u64, written_on: Day }
    struct DailyProfile { period: Period, report: ProfileReport }
    #[serde(rename_all = "snake_case")]
    enum Period { Day(Day), Week(Day) }

    struct Summary {
        messages: u64, tombstones: u64, undecodable: u64, deletes: u64, sample_rate: Option<f64>,
        formats: BTreeMap<String, u64>, signatures: BTreeMap<Path, Signature>, segment_by: Option<Path>,
        maps: BTreeSet<FieldId>, fields: BTreeMap<FieldId, SummaryField>,
    }
    struct SummaryField {
        stats: FieldStats, parent_objects: u64, parent: Option<FieldId>, range: Option<(Bound, Bound)>,
        values: SummaryValues,
    }
    enum Bound { Whole(i128), Real(f64) }
    struct SummaryValues { total: u64, exact: BTreeMap<u64, (u64, Option<Box<str>>)>, many: Option<Box<[u8]>> }
}
