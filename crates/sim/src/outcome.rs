//! What a `read_committed` consumer sees after a schedule, and the promises that this must keep.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;

use super::{
    log::Log,
    story::{Source, TOPICS, Twist},
};
use topicdrift_kafka::Destination;
use topicdrift_model::{DriftEvent, EventState, Offsets, TopicStatus};
use topicdrift_query::view::TopicHistory;
use topicdrift_state::record::{Family, Records};
use topicdrift_trail::{DailyProfile, HistoryRecord, Period};

/// All that must not depend on the schedule.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Each incident's in order, as `topic state severity kind path id`.
    pub events: Vec<String>,
    /// Each signature's days, and each decision.
    pub history: Vec<String>,
}

pub fn published<T: DeserializeOwned>(log: &Log, topic: Destination, from: i64) -> impl Iterator<Item = (i64, T)> {
    log.read(topic, from).map(|(offset, record)| (offset, parse(record.value.as_deref())))
}

fn parse<T: DeserializeOwned>(json: Option<&[u8]>) -> T {
    serde_json::from_slice(json.unwrap_or_default()).expect("what we publish can be read")
}

/// A status without the details of its incidents, which are dear to parse.
#[derive(serde::Deserialize)]
pub struct Brief {
    pub topic: String,
    pub judged_through: Offsets,
}

pub fn last_status(log: &Log, topic: &str) -> Option<Brief> {
    last_of(log, topic)
}

pub fn last_of<T: DeserializeOwned>(log: &Log, topic: &str) -> Option<T> {
    let last = log.read(Destination::Status, 0).filter(|(_, record)| &*record.key == topic).last();
    last.map(|(_, record)| parse(record.value.as_deref()))
}

pub fn stored(log: &Log) -> Records {
    let mut records = Records::default();
    let changes =
        log.read(Destination::State, 0).map(|(_, it)| (it.key.to_string(), it.value.as_deref().map(Vec::from)));
    changes.for_each(|change| records.apply(change));
    records
}

impl Outcome {
    pub fn of(log: &Log, source: &Source) -> Result<Self, String> {
        let mut events: Vec<DriftEvent> = published(log, Destination::Events, 0).map(|(_, event)| event).collect();
        events.sort_by(|one, other| one.incident.cmp(&other.incident));
        let spell = |DriftEvent { topic, state, severity, kind, path, id, .. }: &DriftEvent| {
            format!("{topic} {state} {severity} {kind} {} {id}", path.as_ref().map_or("-", |path| path.as_str()))
        };
        let mut outcome = Self { events: events.iter().map(spell).collect(), history: Vec::new() };
        let records: Vec<HistoryRecord> = published(log, Destination::History, 0).map(|(_, record)| record).collect();
        for topic in TOPICS {
            let own = records.iter().filter(|record| record.topic == topic).cloned().collect();
            let history = TopicHistory::fold(topic, own).map_err(|why| why.cause)?;
            for series in &history.series {
                outcome.history.extend(series.rows.iter().map(|row| {
                    // The last that was seen of a day may be in records that a crash cannot read again.
                    let extent = (!source.story.loses_records()).then_some((&row.first, row.last, row.effective_to));
                    format!("{topic} {} {} {} {extent:?}", series.field, series.signature, row.day())
                }));
            }
            let decided = history.decisions.iter().map(|(_, it)| format!("{} {:?}", it.decision.id, it.refusal));
            outcome.history.extend(decided);
        }
        Ok(outcome)
    }
}

/// What must hold of any schedule, whatever an undisturbed one gives.
pub fn check_promises(log: &Log, source: &Source) -> Result<(), String> {
    let require =
        |holds: bool, promise: &str| holds.then_some(()).ok_or_else(|| format!("it is not so that {promise}"));
    require(log.empty_commits == 0, "no transaction is empty, since such a one would commit even when fenced")?;

    let (mut ids, mut open) = (BTreeSet::new(), BTreeMap::new());
    for (_, event) in published::<DriftEvent>(log, Destination::Events, 0) {
        require(ids.insert(event.id.clone()), &format!("event {} is published once", event.id))?;
        match event.state {
            EventState::Resolved | EventState::Accepted => open.remove(&event.incident),
            _ => open.insert(event.incident, event.id),
        };
    }
    let listed = TOPICS.iter().filter_map(|topic| last_of::<TopicStatus>(log, topic)).flat_map(|status| status.open);
    require(open == listed.map(|event| (event.incident, event.id)).collect(), "the statuses list what is open")?;

    let (mut judged, mut setbacks) = (BTreeMap::<String, Offsets>::new(), Vec::new());
    for (_, status) in published::<Brief>(log, Destination::Status, 0) {
        let before = judged.insert(status.topic, status.judged_through.clone()).unwrap_or_default();
        if before.iter().any(|(id, next)| status.judged_through.get(id) < Some(next)) {
            setbacks.push((before, status.judged_through));
        }
    }
    let is_recreated = matches!(source.story.twist, Twist::Recreated | Twist::RecreatedLonger);
    require(
        setbacks.len() <= is_recreated.into(),
        &format!("judged_through goes back only for a new log: {setbacks:?}"),
    )?;

    let records = stored(log);
    for topic in TOPICS.into_iter().filter(|_| !source.story.loses_records()) {
        let profiles = records.all::<DailyProfile>(Family::ProfilesOf(topic)).flatten();
        let days = profiles.filter(|profile| matches!(profile.period, Period::Day(_)));
        let (counted, sent) = (days.map(|day| day.report.messages).sum::<u64>(), source.topics[topic].messages);
        require(counted == sent, &format!("{topic}'s profiles count its {sent} messages, for they have {counted}"))?;
    }
    Ok(())
}
