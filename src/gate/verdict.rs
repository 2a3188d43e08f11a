//! Whether a topic's status vouches for the records that a load is about to read.

use std::time::Duration;

use humantime::format_duration;

use topicdrift_kafka::Retained;
use topicdrift_model::{
    DriftEvent, Hold, Offsets, Phase, Severity, Timestamp, TopicStatus,
    error::{Error, Result},
};

/// A service that is up renews each status well within this, every 30 seconds.
const MISSED_HEARTBEAT: Duration = Duration::from_secs(45);

/// What is about to be read of one topic.
pub struct Load<'a> {
    pub topic: &'a str,
    pub least: Severity,
    /// The topic as it was when the gate began. It has no partitions in the data directory of a replay.
    held: Retained,
    topic_id: Option<String>,
    starts: Option<Offsets>,
}

#[derive(Clone, Copy)]
pub struct Patience {
    pub wait: Duration,
    pub max_age: Duration,
}

/// The incidents that hold a load.
pub struct Offences<'s> {
    pub open: Vec<&'s DriftEvent>,
    pub ended: Vec<&'s Hold>,
}

impl Offences<'_> {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.ended.is_empty()
    }
}

impl<'a> Load<'a> {
    pub fn new(
        topic: &'a str,
        held: Retained,
        topic_id: Option<String>,
        starts: Option<Offsets>,
        least: Severity,
    ) -> Result<Self> {
        // Such a range would be empty, and so would pass whatever the topic holds.
        for (partition, start) in starts.iter().flatten().filter(|_| !held.is_empty()) {
            let cause = match held.get(partition) {
                None => format!("{topic:?} has no partition {partition}"),
                Some(held) if *start > held.end => {
                    format!("the range starts at {start}, and partition {partition} of {topic:?} ends at {}", held.end)
                }
                Some(_) => continue,
            };
            return Err(Error::new(cause, "check the range; the topic may have been created again"));
        }
        Ok(Self { topic, least, held, topic_id, starts })
    }

    pub fn is_replayed(&self) -> bool {
        self.held.is_empty()
    }

    /// The offsets to be read, in each partition that has any.
    fn range(&self, status: &TopicStatus) -> Retained {
        let mut range = self.held.clone();
        if self.is_replayed() {
            let first = |partition| status.judged_from.get(partition).copied().unwrap_or(0);
            range.extend(status.judged_through.iter().map(|(partition, end)| (*partition, first(partition)..*end)));
        }
        range.retain(|partition, offsets| {
            let start = self.starts.as_ref().and_then(|starts| starts.get(partition));
            offsets.start = offsets.start.max(start.copied().unwrap_or(0));
            !offsets.is_empty()
        });
        range
    }

    /// Takes what the topic holds now, which must have been looked up after the status was read.
    pub fn is_of_same_log(&self, status: &TopicStatus, held: &Retained) -> bool {
        let fits = |(partition, next): (&i32, &i64)| held.get(partition).is_some_and(|held| *next <= held.end);
        let has_same_id =
            self.topic_id.as_ref().zip(status.topic_id.as_ref()).is_none_or(|(ours, theirs)| ours == theirs);
        has_same_id && (self.is_replayed() || status.judged_through.iter().all(fits))
    }

    fn is_covered(&self, status: &TopicStatus) -> bool {
        self.range(status).iter().all(|(partition, offsets)| status.judged_through.get(partition) >= Some(&offsets.end))
    }

    /// Whether waiting could not change the answer. A silence may have been ended by records that are not yet judged.
    pub fn can_decide(&self, status: &TopicStatus) -> bool {
        self.has_bad_records(status) || self.is_covered(status)
    }

    pub fn has_bad_records(&self, status: &TopicStatus) -> bool {
        let Offences { open, ended } = self.offences(status);
        !ended.is_empty() || open.iter().any(|event| event.kind.has_records())
    }

    fn offences<'s>(&self, status: &'s TopicStatus) -> Offences<'s> {
        let range = self.range(status);
        let reaches = |through: &Offsets| overlaps(through, &range).is_some();
        let holds_load = |event: &&DriftEvent| {
            let hold = status.holds.iter().find(|hold| hold.incident == event.incident);
            let is_in_range = reaches(hold.map_or(&status.judged_through, |hold| &hold.through));
            event.severity >= self.least && (self.starts.is_none() || !event.kind.has_records() || is_in_range)
        };
        let ended = status.ended_holds().filter(|hold| hold.severity >= self.least && reaches(&hold.through));
        Offences { open: status.open.iter().filter(holds_load).collect(), ended: ended.collect() }
    }

    /// Gives no offence only for records that were judged and found sound. An error says why that is not known.
    pub fn verdict<'s>(&self, status: &'s TopicStatus, patience: Patience, now: Timestamp) -> Result<Offences<'s>> {
        let (topic, updated_at, offences) = (self.topic, status.updated_at, self.offences(status));
        if updated_at.plus(patience.max_age) < now && !self.has_bad_records(status) {
            let age = format_duration(patience.max_age);
            return Err(Error::new(
                format!("the status of {topic:?} is stale: it dates from {updated_at}, over {age} ago"),
                "check that `topicdrift run` is up and still watches the topic, or raise --max-age",
            ));
        }
        if offences.is_empty() {
            self.check_kept_up(status, patience.wait, now)?;
            self.check_judged(status)?;
        }
        Ok(offences)
    }

    fn check_kept_up(&self, status: &TopicStatus, wait: Duration, now: Timestamp) -> Result<()> {
        let (topic, is_covered) = (self.topic, self.is_covered(status));
        let is_unattended = status.stopped || status.updated_at.plus(MISSED_HEARTBEAT) < now;
        let condition = if is_unattended && !is_covered { "no longer watched".to_owned() } else { condition(status) };
        let cause = if !wait.is_zero() {
            (!is_covered).then(|| {
                format!("not all of {topic:?} was judged within {}, and it is {condition}", format_duration(wait))
            })
        } else if matches!(status.state, Phase::Lagging | Phase::Stalled | Phase::Denied)
            || (is_unattended && !is_covered)
        {
            Some(format!("{topic:?} may have unjudged records, as it is {condition}"))
        } else {
            let is_unjudged = !is_covered && overlaps(&status.judged_through, &self.range(status)).is_none();
            is_unjudged.then(|| format!("none of these records of {topic:?} has been judged yet"))
        };
        let help =
            "check that the service is up; a busy topic is judged when its window closes, so --wait longer than that";
        cause.map_or(Ok(()), |cause| Err(Error::new(cause, help)))
    }

    fn check_judged(&self, status: &TopicStatus) -> Result<()> {
        let topic = self.topic;
        if status.state == Phase::Opaque {
            let help = "`topicdrift doctor` says what its messages need to be read, such as a schema registry";
            return Err(Error::new(
                format!("{topic:?} is {}, so its records are not checked", condition(status)),
                help,
            ));
        }
        if let Some(share) = status.sample_rate.filter(|share| *share < 1.0) {
            let cause = format!("{topic:?} has `sample: {share}`, so the rest of its records are never judged");
            return Err(Error::new(cause, "take `sample` out of its config, and give a range that starts after that"));
        }
        let range = self.range(status);
        let Some(partition) = overlaps(&status.judged_from, &range) else { return Ok(()) };
        let (first, last) = (range[&partition].start, status.judged_from[&partition] - 1);
        Err(Error::new(
            format!(
                "not all of offsets {first} to {last} in partition {partition} of {topic:?} were judged: they are \
                 older than what was read at first sight, came while the topic was opaque, or could not be read"
            ),
            "say where the load starts, with --group, --since or --offsets",
        ))
    }
}

/// A partition in which some of `range` lies before `ends`.
fn overlaps(ends: &Offsets, range: &Retained) -> Option<i32> {
    range
        .iter()
        .find(|(partition, offsets)| ends.get(partition) > Some(&offsets.start))
        .map(|(partition, _)| *partition)
}

fn condition(status: &TopicStatus) -> String {
    status.reason.as_ref().map_or(status.state.to_string(), |why| format!("{} ({why})", status.state))
}

#[cfg(test)]
mod tests {
    use super::*;
    use topicdrift_model::{EventState, Kind, samples};

    fn open(status: &mut TopicStatus, severity: Severity) {
        status.open.push(samples::event("a", EventState::Opened, severity));
    }

    fn hold(status: &mut TopicStatus, through: i64) {
        let (incident, through) = ("a".to_owned(), [(0, through)].into());
        let (severity, kind) = (Severity::Page, Kind::TypeChanged);
        status.holds.push(Hold { incident, severity, kind, path: None, first_seen: None, through, in_backlog: false });
    }

    /// The exit code for a topic that retains offsets 20 to 99, all of them judged until `edit` says otherwise.
    fn exit(edit: fn(&mut TopicStatus), from: Option<i64>, least: Severity, wait: u64) -> u8 {
        let mut status = samples::status("orders", Phase::Watching, []);
        (status.judged_through, status.topic_id) = ([(0, 100), (1, 10)].into(), Some("ours".into()));
        let (now, held) = (status.updated_at, Retained::from([(0, 20..100), (1, 40..40)]));
        edit(&mut status);
        let starts = from.map(|offset| [(0, offset)].into());
        let load = Load::new("orders", held.clone(), Some("ours".into()), starts, least).ok();
        let patience = Patience { wait: Duration::from_secs(wait), max_age: Duration::from_secs(300) };
        let load = load.filter(|load| load.is_of_same_log(&status, &held));
        load.and_then(|load| load.verdict(&status, patience, now).ok()).map_or(2, |found| (!found.is_empty()).into())
    }

    #[test]
    fn only_records_that_were_judged_and_found_sound_pass() {
        type Case = (&'static str, fn(&mut TopicStatus), Option<i64>, [u8; 2]);
        let cases: [Case; 25] = [
            // name, the status, the range's start, the exit code after waiting and with --wait 0s
            ("sound", |_| {}, None, [0, 0]),
            ("an open page", |it| open(it, Severity::Page), None, [1, 1]),
            ("an open ticket", |it| open(it, Severity::Ticket), None, [0, 0]),
            ("an open page, in the range", |it| open(it, Severity::Page), Some(99), [1, 1]),
            ("an open page, and nothing to read", |it| open(it, Severity::Page), Some(100), [0, 0]),
            (
                "an open page that ends before the range",
                |it| (open(it, Severity::Page), hold(it, 50)).0,
                Some(50),
                [0, 0],
            ),
            ("a resolved page", |it| hold(it, 50), None, [1, 1]),
            ("a resolved page, whose last record is in the range", |it| hold(it, 50), Some(49), [1, 1]),
            ("a resolved page before the range", |it| hold(it, 50), Some(50), [0, 0]),
            ("a resolved page that has expired", |it| hold(it, 20), None, [0, 0]),
            ("one record short", |it| it.judged_through = [(0, 99)].into(), None, [2, 0]),
            ("short, with a page", |it| (it.judged_through = [(0, 99)].into(), hold(it, 50)).0, None, [1, 1]),
            ("none of the range judged", |it| it.judged_through = [(0, 60)].into(), Some(60), [2, 2]),
            ("short, and stopped", |it| (it.judged_through, it.stopped) = ([(0, 99)].into(), true), None, [2, 2]),
            (
                "short, and killed",
                |it| (it.judged_through = [(0, 99)].into(), it.updated_at.0 -= 60_000).0,
                None,
                [2, 2],
            ),
            ("stopped, with all judged", |it| it.stopped = true, None, [0, 0]),
            ("stale, with bad records", |it| (it.updated_at.0 -= 600_000, hold(it, 50)).0, None, [1, 1]),
            ("stale", |it| it.updated_at.0 -= 600_000, None, [2, 2]),
            ("lagging, though past our end", |it| it.state = Phase::Lagging, None, [0, 2]),
            ("opaque", |it| it.state = Phase::Opaque, Some(90), [2, 2]),
            ("sampled", |it| it.sample_rate = Some(0.5), None, [2, 2]),
            ("older than first sight", |it| it.judged_from = [(0, 30)].into(), None, [2, 2]),
            ("from first sight", |it| it.judged_from = [(0, 30)].into(), Some(30), [0, 0]),
            ("recreated with as many records", |it| it.topic_id = Some("earlier".into()), None, [2, 2]),
            ("a range past the end", |_| {}, Some(101), [2, 2]),
        ];
        for (name, edit, from, expected) in cases {
            assert_eq!([60, 0].map(|wait| exit(edit, from, Severity::Page, wait)), expected, "{name}");
        }
        assert_eq!(exit(|it| open(it, Severity::Ticket), None, Severity::Ticket, 60), 1);
        assert_eq!(
            exit(|it| (it.topic_id, it.judged_through) = (None, [(0, 900)].into()), None, Severity::Page, 60),
            2
        );
    }
}
