//! Whether this user has each ACL that the manual lists for the service.

use std::collections::BTreeMap;

use super::{Checklist, Patient};
use crate::text::{counted, first_few, shell_words};
use topicdrift_kafka::{Cluster, Fault, Operation, Writer};
use topicdrift_model::error::{Error, Result};

/// Returns the watched topics that may be read.
pub fn check_watched<'a>(patient: &'a Patient, report: &mut Checklist) -> Result<Vec<&'a str>> {
    let topics: Vec<&str> = patient.watched.keys().map(String::as_str).collect();
    let rights = look_up(&patient.cluster, &topics, report)?;
    let (readable, denied): (Vec<&str>, Vec<&str>) =
        topics.iter().partition(|topic| rights.get(**topic).is_none_or(|allowed| allowed.contains(&Operation::Read)));
    if !denied.is_empty() {
        let help = "grant it, or leave them out with --exclude";
        report.fail("topics", Error::new(format!("this user lacks Read on {}", first_few(&denied)), help))?;
    } else if !topics.is_empty() {
        let partitions = counted(patient.watched.values().map(Vec::len).sum::<usize>() as u64, "partition");
        report.ok("topics", format!("{} to watch, with {partitions}", counted(topics.len() as u64, "topic")))?;
    }
    Ok(readable)
}

/// Why `-t` found nothing, if it is a plain name that the broker keeps from this user.
pub fn hidden(patient: &Patient, pattern: &str) -> Option<Error> {
    let is_name = !pattern.contains(['*', '?', '[', '{']);
    let is_hidden = is_name && patient.cluster.rights(&[pattern]).ok()?.get(pattern)?.is_empty();
    is_hidden.then(|| lacks(Operation::Read, "topic", pattern))
}

pub fn check_own(patient: &Patient, report: &mut Checklist) -> Result<()> {
    check_topics(patient, report)?;
    check_groups(patient, report)?;
    match Writer::try_out(patient.home().0.connection(), &patient.own) {
        Ok(()) => report.ok("transactions", format!("they work under ids that start with {}-", patient.own.prefix)),
        Err(Fault::Retriable(why) | Fault::Fatal(why)) => report.fail("transactions", why),
        Err(Fault::Cancelled) => Ok(()),
    }
}

fn check_topics(patient: &Patient, report: &mut Checklist) -> Result<()> {
    let (own, (home, listing)) = (&patient.own, patient.home());
    let mut needs = vec![
        (&own.events, Operation::Write),
        (&own.status, Operation::Write),
        (&own.history, Operation::Write),
        (&own.state, Operation::Read),
        (&own.state, Operation::Write),
        (&own.commands, Operation::Read),
    ];
    if patient.config.routing.in_use().next().is_some() {
        needs.extend([(&own.events, Operation::Read), (&own.status, Operation::Read)]);
    }
    let topics = own.names();
    let rights = look_up(home, &topics, report)?;
    for (topic, operation) in needs {
        if rights.get(topic).is_some_and(|allowed| !allowed.contains(&operation)) {
            report.fail("own topics", lacks(operation, "topic", topic))?;
        }
    }
    let missing: Vec<&str> = topics.into_iter().filter(|topic| !listing.contains_key(*topic)).collect();
    // One that is hidden may well exist.
    if missing.iter().any(|topic| rights.contains_key(*topic)) {
        return Ok(());
    }
    match own.rehearse(home) {
        Ok(shards) if missing.is_empty() => {
            report.ok("own topics", format!("{}.* exist, with {}", own.prefix, counted(shards as u64, "shard")))
        }
        Ok(_) => report.ok("own topics", format!("`run` can create {}", first_few(&missing))),
        Err(why) => report.fail("own topics", why),
    }
}

fn check_groups(patient: &Patient, report: &mut Checklist) -> Result<()> {
    let receivers = patient.config.routing.in_use().map(|(name, ..)| patient.own.receiver_group(name));
    let groups: Vec<String> = [patient.own.prefix.clone()].into_iter().chain(receivers).collect();
    let mut allowed = Vec::new();
    for group in &groups {
        match patient.home().0.group_rights(group) {
            Ok(Some(rights)) if !rights.contains(&Operation::Read) => {
                report.fail("groups", lacks(Operation::Read, "group", group))?;
            }
            Ok(_) => allowed.push(group.as_str()),
            Err(why) => report.warn("groups", why)?,
        }
    }
    if allowed.is_empty() {
        Ok(())
    } else {
        report.ok("groups", format!("nothing bars joining {}", first_few(&allowed)))
    }
}

fn lacks(operation: Operation, resource: &str, name: &str) -> Error {
    Error::new(
        format!("this user lacks {operation:?} on the {resource} {name}"),
        format!(
            "have an administrator run\nkafka-acls.sh --bootstrap-server HOST:PORT --add --allow-principal User:NAME \
             --operation {operation:?} --{resource} {}",
            shell_words([name])
        ),
    )
}

fn look_up(cluster: &Cluster, topics: &[&str], report: &mut Checklist) -> Result<BTreeMap<String, Vec<Operation>>> {
    cluster.rights(topics).or_else(|why| report.warn("access", why).map(|()| BTreeMap::new()))
}
