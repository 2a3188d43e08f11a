//! Whether this user may do what the service does. The broker is asked, so nothing is written to find out.

use std::collections::BTreeMap;

use super::{Patient, Report, named};
use crate::{
    cli::text::counted,
    error::{Error, Result},
    kafka::{Fault, Operation, OwnTopics, Writer},
};

/// The rows of the manual's table of ACLs that are about our topics.
fn needs(own: &OwnTopics) -> [(&str, Operation); 6] {
    [
        (&own.events, Operation::Write),
        (&own.status, Operation::Write),
        (&own.state, Operation::Read),
        (&own.state, Operation::Write),
        (&own.history, Operation::Write),
        (&own.commands, Operation::Read),
    ]
}

/// Returns the watched topics that may be read.
pub fn check_watched<'a>(patient: &'a Patient, report: &mut Report) -> Result<Vec<&'a str>> {
    let topics: Vec<&str> = patient.watched.keys().map(String::as_str).collect();
    let rights = look_up(patient, &topics, report)?;
    let (readable, denied): (Vec<&str>, Vec<&str>) =
        topics.iter().partition(|topic| rights.get(**topic).is_none_or(|allowed| allowed.contains(&Operation::Read)));
    if !denied.is_empty() {
        let help = "grant this user Read on them, or leave them out with --exclude";
        report.fail("topics", Error::new(format!("this user may not read {}", named(&denied)), help))?;
    } else if !topics.is_empty() {
        let partitions = counted(patient.watched.values().map(Vec::len).sum::<usize>() as u64, "partition");
        report.ok("topics", format!("{} to watch, with {partitions}", counted(topics.len() as u64, "topic")))?;
    }
    Ok(readable)
}

pub fn check_own(patient: &Patient, report: &mut Report) -> Result<()> {
    let (own, needs) = (&patient.own, needs(&patient.own));
    let mut topics: Vec<&str> = needs.iter().map(|(topic, _)| *topic).collect();
    topics.dedup();
    let (present, missing): (Vec<&str>, Vec<&str>) =
        topics.iter().partition(|topic| patient.listing.contains_key(**topic));
    match own.rehearse(&patient.cluster) {
        Ok(shards) if missing.is_empty() => {
            report.ok("own topics", format!("{}.* exist, with {}", own.prefix, counted(shards as u64, "shard")))?;
        }
        Ok(_) => report.ok("own topics", format!("`run` can create {}", named(&missing)))?,
        Err(why) => report.fail("own topics", why)?,
    }
    let rights = look_up(patient, &present, report)?;
    for (topic, operation) in needs {
        if rights.get(topic).is_some_and(|allowed| !allowed.contains(&operation)) {
            let cause = format!("this user lacks {operation:?} on {topic}");
            report.fail("own topics", Error::new(cause, "grant it, or use --local, which writes nothing"))?;
        }
    }
    match Writer::try_out(patient.cluster.connection(), own) {
        Ok(()) => report.ok("transactions", format!("they work under ids that start with {}-", own.prefix)),
        Err(Fault::Passing(why) | Fault::Lasting(why)) => report.fail("transactions", why),
        Err(Fault::Cancelled) => Ok(()),
    }
}

fn look_up(patient: &Patient, topics: &[&str], report: &mut Report) -> Result<BTreeMap<String, Vec<Operation>>> {
    patient.cluster.rights(topics).or_else(|why| report.warn("access", why).map(|()| BTreeMap::new()))
}
