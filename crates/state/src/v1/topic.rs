//! A topic's state and its incidents, in version 1.

use std::collections::{BTreeMap, VecDeque};

use super::{Baseline, FieldId, Statistic, Trail};
use crate::stored;
use topicdrift_model::{DriftEvent, Kind, Mute, Offsets, Position, Purge, Severity, Timestamp};

stored! {
    struct TopicState {
        salt: u64, pace: Pace, baseline: Baseline, book: Book, silence: Silence, trail: Trail, resume_from: Offsets,
        resume_window: Option<Timestamp>, judged_through: Offsets, backlog_ends: Option<Offsets>,
        table_ends: Option<Offsets>, continuity: Continuity,
    }
    struct Pace {
        blocks: u64, seen: Odometer, elapsed: u64, last_end: Option<Timestamp>, ends: Vec<Timestamp>,
        learned_in: Option<u64>,
    }
    struct Odometer { windows: u64, messages: u64 }
    struct Silence { last_heard: Option<Timestamp>, longest_gap: i64, reported: Option<Severity> }
    struct Continuity {
        log_id: Option<String>, lost_through: Offsets, last_gap_at: Option<Timestamp>, missing_since: Option<Timestamp>,
    }

    struct Book { open: Vec<Incident>, counters: BTreeMap<u64, u32>, decided: Decided }
    struct Incident {
        members: Vec<IncidentMember>, latest: DriftEvent, identity: String, published: BTreeMap<String, u32>,
        since: u64, opened_in: u64,
    }
    struct IncidentMember {
        kind: Kind, field: Option<FieldId>, centred_on: Option<String>, source: Source, probe: Option<Probe>,
        first_seen: Option<Position>,
    }
    enum Source {
        Series { segment: Option<String>, statistic: Statistic },
        Addition, Assertion(String), Declared(u64), WireFormat, Snapshot, Limit, Silence, Gap,
    }
    struct Probe { field: FieldId, segment: Option<String>, statistic: Statistic, rising: bool, cut: Option<f64> }
    struct Decided {
        outcomes: VecDeque<Outcome>, mutes: Vec<Mute>, purges: Vec<Purge>, accepted: Vec<Accepted>,
        unapplied: Vec<Change>, cut: Option<Offsets>,
    }
    struct Outcome { id: String, incidents: Vec<String>, refusal: Option<String> }
    struct Accepted { incident: Incident, next_block: Option<u64>, effects: Vec<Change> }
    struct Change { kind: Kind, field: Option<FieldId>, source: Source, opened_in: u64 }
}
