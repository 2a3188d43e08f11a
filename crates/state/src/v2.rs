//! Version 2: the types that differ from version 1, each with its migration. All others are version 1's.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    path::PathBuf,
    time::Duration,
};

pub use super::v1::*;
use super::{convert::Convert, packing::Compact, stored, v1};
use topicdrift_config::file::{Interval, TopicGlob};
use topicdrift_detect::{records, series::running};
use topicdrift_model::{
    DriftEvent, Hold, Kind, Mute, Offenders, Offsets, Part, Path, Position, Purge, Span, Timestamp,
};
use topicdrift_profile::sketch::HyperLogLog;
use topicdrift_rules::{Expression, Pattern, Type};
use topicdrift_trail::{Day, summary};

/// Declares structs that replace version 1's of the same name, and `From` for each.
///
/// A field is taken from the old one of its name, which is migrated in turn. A field with `= expression` gets that
/// instead, and the expression can use the old struct under the name given after `from`.
macro_rules! revised {
    ($(
        $(#[$meta:meta])* struct $name:ident from $old:ident {
            $($(#[$field_meta:meta])* $field:ident: $type:ty $(= $value:expr)?),* $(,)?
        }
    )*) => {$(
        stored! { $(#[$meta])* struct $name { $($(#[$field_meta])* $field: $type),* } }

        impl From<v1::$name> for $name {
            fn from($old: v1::$name) -> Self {
                Self { $($field: revised!(@value $old.$field $(= $value)?)),* }
            }
        }
    )*};
    (@value $old:ident.$field:ident) => { $old.$field.into() };
    (@value $old:ident.$field:ident = $value:expr) => { $value };
}

stored! {
    #[derive(Default)]
    struct Pseudonyms { key_id: Option<u64>, aliases: Vec<Alias>, issued: u64, purged_keys: Vec<(Path, Fingerprint)> }
    struct Alias { number: u64, fingerprint: Fingerprint, is_partial: bool }
    struct Step { before: Figure, after: Figure }
    struct Steps { variance: f32, largest: f32 }
    enum History { Perfect { value: f32, weight: f32, points: u32 }, Series(Box<Series>) }
    struct Fingerprint { key_id: Option<u64>, value: u64 }
    struct Entry {
        number: u32, segment: Option<String>, segment_by: Option<Path>, subdivided_by: Vec<Path>, part: Part, path: Path,
        data_type: Option<String>, declared: Option<DeclaredColumn>,
    }
    struct DeclaredColumn {
        length: Option<u64>, precision: Option<u32>, scale: Option<i32>, code_page: Option<String>, nullable: bool,
        lineage: Option<String>, of_table: bool,
    }

    #[derive(Default)]
    struct Upgrade { windows: u64, messages: u64, is_reread: bool }
    #[serde(rename_all = "snake_case")]
    enum List {
        Unordered, Positions, Pairs { key: String, names: BTreeSet<String> }, Cells { delimiter: u8, texts: Vec<u32> },
    }
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    enum Compression { Gzip, Zlib, Zstd }
    struct Timing { blocks: u32, latest: Timestamp, advances: u32, stall: i64, longest_stall: i64 }
    struct RecordBaseline { blocks: u64, sources: Sources, relations: Relations, duplicates: Duplicates }
    struct Sources { dimensions: Vec<Dimension>, fields: Vec<FieldId>, issued: u64 }
    struct Dimension { field: Option<FieldId>, is_sender: bool, sources: Vec<SourceBaseline> }
    struct SourceBaseline {
        id: u64, value: u64, rows: u64, latest_rows: u32, idle: u32, has_been_reported: bool,
        fields: Vec<Vec<(Statistic, History)>>,
    }
    struct Relations { all: Vec<Relation> }
    struct Relation {
        id: u64, form: Form, breaches: Series, waiting: Option<Break>, is_reported: bool, explained_in: Option<u64>,
        idle: u32,
    }
    struct Break { since: u64, first: Option<Position>, blocks: u32, level: f32 }
    enum Form {
        Sum { total: Term, parts: Vec<(f64, Term)>, tolerance: f64 },
        Order { earlier: FieldId, later: FieldId },
        Lookup { key: FieldId, value: FieldId, known: BTreeMap<u64, u64> },
    }
    struct Term { factors: Vec<FieldId>, is_count: bool }
    struct Duplicates { id: Option<FieldId>, ids: Memory, payloads: Memory }
    struct Origin { file: PathBuf, digest: u64 }
    struct VolumeEntry { min: Option<u64>, max: Option<u64>, per: Interval, page: Option<bool> }
    struct Check { name: Option<String>, expr: Expression, page: Option<bool>, tolerate: Option<f64> }
    #[derive(Default)]
    struct Volumes { counted_through: Offsets, by_rule: BTreeMap<u64, Periods> }
    struct Periods { open: Timestamp, is_whole: bool, counts: Vec<(Timestamp, u64)> }
    struct Memory { seen: Vec<u64>, repeats: Series }

    struct SummaryField {
        missing: u64, nulls: u64, types: [u64; 6], texts: Option<Box<LengthSummary>>, arrays: Option<Box<LengthSummary>>,
        bins: Vec<(u64, f64, f64)>, most_decimals: u8, range: Option<Box<(Bound, Bound)>>, is_sensitive: bool,
        parent_objects: u64, parent: Option<FieldId>, values: SummaryValues,
    }
    struct LengthSummary { count: u64, traits: [u64; 5], sum: u64, shortest: u32, longest: u32 }
    struct SummaryValues { total: u64, exact: Vec<(u64, u64, Option<Box<str>>)>, many: Option<Box<[u8]>> }
}

/// Declares enums that have the variants of version 1's of the same name, and more after a `;`, and `From` for each.
macro_rules! extended {
    ($(
        $(#[$meta:meta])* enum $name:ident {
            $($variant:ident $(($item:ident: $type:ty))? $({ $($field:ident: $field_type:ty),* })?),* ; $($new:tt)*
        }
    )*) => {$(
        stored! { $(#[$meta])* enum $name { $($variant $(($type))? $({ $($field: $field_type),* })?,)* $($new)* } }

        impl From<v1::$name> for $name {
            fn from(old: v1::$name) -> Self {
                match old {$(
                    v1::$name::$variant $(($item))? $({ $($field),* })? => {
                        Self::$variant $(($item))? $({ $($field: $field.into()),* })?
                    }
                )*}
            }
        }
    )*};
}

extended! {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    enum Encoding { Unknown, Json, Avro, Protobuf, Text; MessagePack, Cbor, BinaryNumber }
    #[serde(rename_all = "snake_case")]
    enum SchemaRef {
        Id(id: u32), Guid(id: [u8; 16]), GlobalId(id: u64), ContentId(id: u64), Fingerprint(id: u64), Container(id: u64);
        Glue([u8; 16])
    }
    enum Statistic {
        Missing, Null, Empty, Type(of: ValueType), Garbled, Look(look: Look), OddShape, Value(fingerprint: u64), Upstart,
        Respelled, Repeats, Variety, Magnitude, Negative, Zero, FarAbove, FarBelow, Decimals(places: u8), TextLength,
        Pile, Longer(length: u32), ArrayLength, Lag, Undecodable, Volume; RepeatedKey, Remote, Rounded, PlaceholderTime,
        Untimely, Frozen, Breach(u64)
    }
    enum Source {
        Series { segment: Option<String>, statistic: Statistic },
        Addition, Assertion(rule: String), Declared(change: u64), WireFormat, Snapshot, Limit, Silence, Gap;
        Source { source: u64, statistic: Statistic }, Relation(u64), Duplicates
    }
}

fn each<Old: Into<New>, New>(all: Vec<Old>) -> Vec<New> {
    all.into_iter().map(Old::into).collect()
}

fn each_value<Key: Ord, Old: Into<New>, New>(all: BTreeMap<Key, Old>) -> BTreeMap<Key, New> {
    all.into_iter().map(|(key, old)| (key, old.into())).collect()
}

/// Version 1 kept whole tables of lengths and finer histograms, which are reduced to what a report shows.
impl From<v1::SummaryField> for SummaryField {
    fn from(v1::SummaryField { stats, parent_objects, parent, range, values }: v1::SummaryField) -> Self {
        let mut field = summary::Field { parent_objects, parent: Convert::load(parent), ..Default::default() };
        (field.values.total, field.values.many) =
            (values.total, values.many.as_deref().map(HyperLogLog::from_registers));
        values.exact.iter().for_each(|(hash, (count, label))| field.values.count(*hash, *count, label));
        let mut stats = topicdrift_profile::FieldStats::load(stats);
        stats.numbers.range = Convert::load(range);
        field.add(&stats);
        field.store()
    }
}

impl From<v1::History> for History {
    fn from(old: v1::History) -> Self {
        match old {
            v1::History::Perfect { value, weight, points } => Self::Perfect { value, weight, points },
            v1::History::Series(mut old) => {
                // A recurring move was an alarm that only logged. It is now an excursion, which escalates if it lasts.
                let recurring = old.alarm.take_if(|alarm| alarm.is_recurrence);
                let mut series = Series::from(*old);
                if let Some(alarm) = recurring {
                    let habit = running::RunningStats::load(series.habit);
                    series.habit = habit.store();
                    let (rising, habit) = (alarm.rising, habit.store());
                    series.excursion =
                        Some(Excursion { rising, habit, logged: true, is_recurrence: true, step: None }.into());
                }
                Self::Series(Box::new(series))
            }
        }
    }
}

revised! {
    struct TopicState from old {
        salt: u64,
        pace: Pace,
        baseline: Baseline,
        book: Book,
        silence: Silence,
        trail: Trail,
        resume_from: Offsets,
        resume_window: Option<Timestamp>,
        judged_through: Offsets,
        judged_from: Offsets = Offsets::new(),
        holds: Vec<Hold> = Vec::new(),
        backlog_ends: Option<Offsets>,
        table_ends: Option<Offsets>,
        continuity: Continuity,
        pseudonyms: Pseudonyms = Pseudonyms::default(),
        seen: BTreeMap<u64, Vec<(u64, i64)>> = BTreeMap::new(),
        volumes: Volumes = Volumes::default(),
    }

    struct Trail from old { ledger: Ledger, calendar: Calendar, schedule: Schedule }

    struct Ledger from old {
        fields: Compact<BTreeMap<FieldId, Vec<Known>>> =
            Compact::Value(old.fields.into_iter().map(|(id, all)| (id, each(all))).collect()),
        next_number: u32,
        written_numbers: u32,
        withdrawn: Vec<u32>,
        renamed: BTreeSet<u32> = BTreeSet::new(),
        days: Compact<BTreeMap<Day, Page>>,
        blocks: u64,
        provisional: Vec<FieldId>,
        news: News,
    }

    struct Calendar from old {
        days: BTreeMap<Day, OpenDay> = each_value(old.days), weeks: BTreeMap<Day, Summary> = each_value(old.weeks),
        finished: Vec<DailyProfile>, stored: BTreeMap<String, StoredProfile>, present: Option<Day>, blocks: u64,
    }
    struct OpenDay from old { summary: Summary, touched_in: u64, has_changed: bool }
    struct Summary from old {
        messages: u64, tombstones: u64, undecodable: u64, deletes: u64, sample_rate: Option<f64>,
        formats: BTreeMap<String, u64>, signatures: BTreeMap<Path, Signature>, segment_by: Option<Path>,
        maps: BTreeSet<FieldId>, fields: Compact<BTreeMap<FieldId, SummaryField>> = each_value(old.fields).into(),
    }

    struct Baseline from old {
        layout: Layout,
        whole: Scope,
        segments: BTreeMap<String, Scope> = each_value(old.segments),
        topic: TopicBaseline,
        assertions: BTreeMap<String, Watch>,
        declared: Declared,
        wire: WireBaseline,
        expired: BTreeMap<u64, u64> = BTreeMap::new(),
        removed: Vec<FieldId> = Vec::new(),
        upgrade: Option<Upgrade> = Some(Upgrade::default()),
        records: Compact<RecordBaseline> = records::RecordBaseline::default().store().into(),
    }
    struct Landmarks from old {
        habitual: Vec<u64>, is_set: bool, respellings: Vec<u64>, is_unique: bool, shapes: Vec<u64>,
        fences: Option<(f64, f64)>, long_length: Option<u32>, length_cap: Option<u32>, follows_clock: bool,
        is_sequence: bool, usual_lags: Option<(f64, f64)> = None,
    }

    struct Layout from old {
        segment_by: Option<Path>, split: Option<Split>, schema_names: BTreeSet<String>, maps: BTreeSet<FieldId>,
        lists: BTreeMap<FieldId, List> = BTreeMap::new(), is_numeric: bool = false,
        subdivided_by: Vec<Path> = Vec::new(),
    }
    struct TopicRules from old {
        window: Duration, withheld: Vec<Path>, entries: Vec<ConfigEntry> = each(old.entries),
    }
    struct ConfigEntry from old {
        #[serde(rename = "match")]
        topics: TopicGlob,
        segment: Option<String>, part: Option<Part>, window: Option<Interval>,
        segment_by: Option<Vec<Path>> = old.segment_by.map(|path| vec![path]), dimensions: Option<Vec<Path>> = None,
        schema: Option<LocalSchema>, key_schema: Option<LocalSchema>, max_silence: Option<Interval>,
        sample: Option<f64>, values: Option<ValuePolicy>, owner: Option<String>, labels: BTreeMap<String, String>,
        runbook: Option<String>, thresholds: Thresholds,
        fields: BTreeMap<Path, FieldEntry> = each_value(old.fields),
        contract: Option<PathBuf> = None, volume: Option<VolumeEntry> = None, checks: Vec<Check> = Vec::new(),
        origin: Option<Origin> = None, unenforced: Vec<String> = Vec::new(),
    }
    struct FieldEntry from old {
        required: Option<Required>, arithmetic: Option<bool>, max_length: Option<u32>, values: Option<Vec<Scalar>>,
        page: Option<bool>, sensitive: Option<bool>, ignore: Option<bool>, thresholds: Thresholds,
        types: Option<Vec<Type>> = None, min: Option<Scalar> = None, max: Option<Scalar> = None,
        exclusive_min: Option<Scalar> = None, exclusive_max: Option<Scalar> = None, pattern: Option<Pattern> = None,
        unique: Option<Interval> = None, max_age: Option<Interval> = None, checks: Vec<Check> = Vec::new(),
        tolerate: Option<f64> = None,
    }
    struct CachedSchema from old { registry: u64, wanted: SchemaRef, source: SchemaSource }
    struct SchemaSource from old {
        kind: SchemaKind, text: String, references: Vec<(String, String)>, annotations: Option<String> = None,
    }

    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct WireFormat from old { encoding: Encoding, framing: Framing, compression: Option<Compression> = None }

    struct WireBaseline from old {
        formats: [BTreeMap<WireFormat, Standing>; 2] =
            old.formats.map(|all| all.into_iter().map(|(format, it)| (format.into(), it)).collect()),
        block: u64, legibility: Legibility, has_captured: bool, snapshot: Option<(u64, bool)>,
    }

    struct Declared from old {
        lineages: BTreeMap<(Part, Encoding, Option<String>), Lineage> =
            old.lineages.into_iter().map(|((part, encoding, name), it)| ((part, encoding.into(), name), it)).collect(),
        announced: BTreeSet<FieldId>, new_types: BTreeSet<u64>,
    }

    struct Pace from old {
        blocks: u64, seen: Odometer, elapsed: u64, last_end: Option<Timestamp>, ends: Vec<Timestamp>,
        learned_in: Option<u64>, knows_structure: bool = old.learned_in.is_some(),
    }

    struct TopicBaseline from old { undecodable: Series, volume: Series, over_limit_for: u32 }

    struct Series from old {
        habit: Habit, recent: Vec<Point>, carried: Option<Point>, onset: Option<Onset>,
        excursion: Option<Box<Excursion>> = old.excursion.map(|it| Box::new((*it).into())),
        alarm: Option<Box<Alarm>> = old.alarm.map(|it| Box::new((*it).into())),
        episodes: Vec<Episode>, absence: Streak, displacement: Streak,
        settling: Option<Settling>,
        past: Vec<f32>,
        blocks: (u64, u64),
    }

    struct Habit from old {
        steps: Steps = running::Steps::of_independent(old.spreads[0].variance).store(),
        centre: Figure, points: u32, spreads: [Spread; 2],
    }

    struct Excursion from old {
        rising: bool, habit: Habit, logged: bool, is_recurrence: bool = false, step: Option<Step> = None,
    }

    struct Alarm from old {
        rising: bool, since: u64, raised_in: Span, level: Figure, range: (f32, f32), points: u32, calm: Figure,
        calm_points: u32,
    }

    struct Scope from old {
        fields: Compact<BTreeMap<FieldId, Box<FieldBaseline>>> =
            Compact::Value(old.fields.into_iter().map(|(id, it)| (id, Box::new(it.into()))).collect()),
        messages: u64,
    }

    struct FieldBaseline from old {
        parent: Option<FieldId>, types: [u64; 6], present: u64, last_new_key: u64, is_late: bool, is_identifier: bool,
        values: ValueSet, landmarks: Landmarks, notes: Option<Box<Notes>>, documents: u64 = 0,
        histories: Vec<(Statistic, History)> = old.histories.into_iter().map(|(of, it)| (of.into(), it.into())).collect(),
        trend: Trend, upstart: (u64, u32),
        regime: Option<Box<Regime>>,
        has_drifted: bool, is_sensitive: bool,
        is_stray: bool = false,
        timing: Option<Box<Timing>> = None,
        absent_since: Option<Box<(Timestamp, u64)>> = None,
    }

    struct Known from old {
        entry: Entry = old.entry.store(), longest: Option<u32>, is_provisional: bool, seen_on: Option<Day> = None,
    }

    struct Book from old {
        open: Vec<Incident> = each(old.open),
        counters: BTreeMap<u64, u32>,
        decided: Decided,
        closed: VecDeque<(String, Vec<IncidentMember>)> = VecDeque::new(),
    }

    struct Incident from old {
        members: Vec<IncidentMember> = each(old.members), latest: DriftEvent, identity: String,
        published: BTreeMap<String, u32>, since: u64, opened_in: u64, offenders: Option<Offenders> = None,
    }

    struct IncidentMember from old {
        kind: Kind, field: Option<FieldId>, centred_on: Option<String>, source: Source,
        probe: Option<Probe> = old.probe.map(Probe::from), first_seen: Option<Position>,
    }

    struct Probe from old { field: FieldId, segment: Option<String>, statistic: Statistic, rising: bool, cut: Option<f64> }

    struct Decided from old {
        outcomes: VecDeque<Outcome>, mutes: Vec<Mute>, purges: Vec<Purge>, accepted: Vec<Accepted> = each(old.accepted),
        unapplied: Vec<Change> = each(old.unapplied), cut: Option<Offsets>,
    }

    struct Accepted from old { incident: Incident, next_block: Option<u64>, effects: Vec<Change> = each(old.effects) }

    struct Change from old { kind: Kind, field: Option<FieldId>, source: Source, opened_in: u64 }
}
