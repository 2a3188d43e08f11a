//! `topicdrift gate`: tells a load job whether a page is open on a topic.

use std::{process::ExitCode, time::Duration};

use humantime::format_duration;
use serde::Serialize;

use super::{
    DRIFT_FOUND,
    access_args::AccessArgs,
    output::{self, Format},
    text::counted,
};
use crate::{
    access::Access,
    config::parse_duration,
    error::{Error, Result},
    files::Notice,
    kafka::{Retained, wall_clock},
    model::{DriftEvent, Offsets, Phase, Severity, Timestamp, TopicStatus},
};

const EXAMPLES: &str = "\
Examples:
  topicdrift gate orders -b localhost:9092 --wait 10m && ./load-orders.sh
  topicdrift gate orders --data-dir state -o json

Exits 0 if no page is open, 1 if one is, even a muted one, and 2 if it cannot tell.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct GateArgs {
    /// The topic that is about to be loaded
    topic: String,
    /// First wait, up to this long, until all that the topic now holds has been judged
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, num_args = 0..=1, default_missing_value = "10m")]
    wait: Option<Duration>,
    /// Fail if the topic's status is older than this; the service renews it every 30s
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "5m")]
    max_age: Duration,
    #[command(flatten)]
    access: AccessArgs,
}

#[derive(Serialize)]
struct Verdict<'a> {
    topic: &'a str,
    passed: bool,
    state: Phase,
    pages: Vec<&'a DriftEvent>,
    judged_through: &'a Offsets,
    updated_at: Timestamp,
}

pub fn run(args: GateArgs, format: Format) -> Result<ExitCode> {
    let (access, topic) = (args.access.open()?, args.topic.as_str());
    let (status, is_judged) = match args.wait {
        Some(wait) => await_judgement(&access, topic, wait)?,
        None => (access.status(topic)?, true),
    };
    let status = status.ok_or_else(|| {
        let help = "check the name, and that `topicdrift run` watches it; `topicdrift topics` lists those that it does";
        Error::new(format!("the topic {topic:?} has no status"), help)
    })?;
    check_fresh(&status, args.max_age, wall_clock())?;
    let pages: Vec<&DriftEvent> = status.open.iter().filter(|event| event.severity == Severity::Page).collect();
    let condition = status.reason.as_ref().map_or(status.state.to_string(), |why| format!("{} ({why})", status.state));
    if let Some(wait) = args.wait.filter(|_| !is_judged && pages.is_empty()) {
        return Err(Error::new(
            format!("not all of {topic:?} was judged within {}, and it is {condition}", format_duration(wait)),
            "check that the service is up; a busy topic is judged when its window closes, so --wait longer than that",
        ));
    }
    let is_behind = matches!(status.state, Phase::Lagging | Phase::Stalled | Phase::Denied) && args.wait.is_none();
    if is_behind {
        output::notify(Notice::Warning(format!("{topic} is {condition}, so it has unjudged records; use --wait")));
    } else if status.state == Phase::Opaque {
        output::notify(Notice::Warning(format!("{topic} is {condition}, so its fields are not checked")));
    }
    let passed = pages.is_empty();
    match format {
        Format::Json => {
            let TopicStatus { state, updated_at, ref judged_through, .. } = status;
            output::print_line(&Verdict { topic, passed, state, pages, judged_through, updated_at })?;
        }
        Format::Text if passed => output::conclude(&format!("No page is open on {topic}."), format)?,
        Format::Text => {
            pages.iter().try_for_each(|page| output::print_event(page, format))?;
            output::conclude(
                &format!("Hold the load: {topic} has {}.", counted(pages.len() as u64, "open page")),
                format,
            )?;
        }
    }
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::from(DRIFT_FOUND) })
}

fn await_judgement(access: &Access, topic: &str, wait: Duration) -> Result<(Option<TopicStatus>, bool)> {
    let held = access.holdings(topic)?;
    access.await_status(topic, wait, &mut |status| {
        let judged = &status.judged_through;
        // A later lookup, since the service may rightly have judged records that came after the first.
        Ok(covers(judged, &held) && (held.is_empty() || !is_from_before_recreation(judged, &access.holdings(topic)?)))
    })
}

fn covers(judged: &Offsets, held: &Retained) -> bool {
    held.iter().all(|(partition, held)| held.is_empty() || judged.get(partition).is_some_and(|next| *next >= held.end))
}

fn is_from_before_recreation(judged: &Offsets, held: &Retained) -> bool {
    judged.iter().any(|(partition, next)| held.get(partition).is_none_or(|held| *next > held.end))
}

fn check_fresh(status: &TopicStatus, max_age: Duration, now: Timestamp) -> Result<()> {
    let TopicStatus { topic, updated_at, .. } = status;
    if i128::from(now.0) - i128::from(updated_at.0) <= max_age.as_millis() as i128 {
        return Ok(());
    }
    Err(Error::new(
        format!("the status of {topic:?} is stale: it dates from {updated_at}, over {} ago", format_duration(max_age)),
        "check that `topicdrift run` is up and still watches the topic, or raise --max-age",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_vouches_only_for_what_it_has_judged() {
        let held = Retained::from([(0, 0..100), (1, 40..40), (2, 0..5)]);
        let cases = [
            ("all of it", &[(0, 100), (1, 40), (2, 5)][..], true),
            ("all but what expired", &[(0, 100), (1, 10), (2, 5)], true),
            ("one record short", &[(0, 99), (1, 40), (2, 5)], false),
            ("a partition that it has yet to find", &[(0, 100), (1, 40)], false),
            ("a longer topic of the same name", &[(0, 9_000), (1, 40), (2, 5)], false),
            ("a wider topic of the same name", &[(0, 100), (1, 40), (2, 5), (3, 1)], false),
        ];
        for (name, judged, passes) in cases {
            let judged: Offsets = judged.iter().copied().collect();
            assert_eq!(covers(&judged, &held) && !is_from_before_recreation(&judged, &held), passes, "{name}");
        }
    }
}
