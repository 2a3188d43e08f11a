//! `topicdrift baseline reset` and `topicdrift purge`: the decisions that erase something learned.

use std::collections::BTreeSet;

use super::{
    decide::{DecisionArgs, Proposal},
    incidents::ids,
    records::Records,
    select::{SelectorArgs, no_such_field},
};
use crate::{
    cli::{access_args::AccessArgs, output::Format},
    error::{Error, Result},
    model::{Action, Path, Purge, Selector, Timestamp, TopicStatus},
};

pub const EXAMPLES: &str = "\
Examples:
  topicdrift baseline export orders -b localhost:9092 > orders.baseline.json
  topicdrift baseline import orders.baseline.json -b staging:9092
  topicdrift baseline reset orders -b localhost:9092 --reason 'learned during an outage'";

const RESET_EXAMPLES: &str = "\
Examples:
  topicdrift baseline reset orders -b localhost:9092 --reason 'learned during an outage'
  topicdrift baseline reset --topic 'orders*' --path customer --dry-run -b localhost:9092

It closes the incidents that rest on what it forgets. Assertions are still checked while the topic learns.";

const PURGE_EXAMPLES: &str = "\
Examples:
  topicdrift purge orders customer.nickname -b localhost:9092 --reason 'holds real names'
  topicdrift purge --topic 'patients.*' --path '$' --dry-run -b localhost:9092

It cannot be undone. The field is still judged. docs/operating.md says when Kafka's own copies expire.";

#[derive(clap::Args)]
struct Target {
    /// A topic or a glob, as for --topic
    #[arg(value_name = "TOPIC")]
    topic: Option<String>,
    /// A field, as for --path
    #[arg(value_name = "PATH", conflicts_with = "path")]
    field: Option<Path>,
    #[command(flatten)]
    selectors: SelectorArgs,
    #[command(flatten)]
    decision: DecisionArgs,
    #[command(flatten)]
    access: AccessArgs,
}

#[derive(clap::Args)]
#[command(after_help = RESET_EXAMPLES)]
pub struct ResetArgs {
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[command(after_help = PURGE_EXAMPLES)]
pub struct PurgeArgs {
    #[command(flatten)]
    target: Target,
}

impl Target {
    fn selector(&self) -> Selector {
        let selector = self.selectors.selector();
        Selector { path: self.field.clone().or(selector.path), ..selector }
    }

    /// --kind and --since say nothing of a baseline, so they pick by way of the open incidents.
    fn is_by_incident(&self) -> bool {
        Selector { path: None, ..self.selector() } != Selector::default()
    }

    fn read(&self, verb: &str) -> Result<Records> {
        if self.topic.is_none() && self.selectors.topics.with(&[])?.patterns().is_empty() {
            return Err(Error::new(format!("no topic to {verb} is given"), "name one, or a glob; '*' is every topic"));
        }
        Records::read(self.access.open()?)
    }

    /// The selected topics that have the field, looking back through `days` of profiles.
    fn topics<'a>(&self, records: &'a Records, days: usize) -> Result<Vec<&'a TopicStatus>> {
        let selector = self.selector();
        let mut topics = records.select(&self.selectors.topics.with(self.topic.as_slice())?)?;
        if self.is_by_incident() {
            topics.retain(|status| status.open.iter().any(|event| selector.matches(event)));
        } else if let Some(path) = selector.path.filter(|path| !path.is_root()) {
            let (mut holders, mut known) = (Vec::new(), BTreeSet::new());
            for status in &topics {
                let fields = records.fields(&status.topic, days)?;
                holders.extend(fields.iter().any(|id| id.path == path).then_some(*status));
                known.extend(fields);
            }
            if holders.is_empty() {
                let place = if let [only] = topics[..] { &only.topic } else { "the selection" };
                return Err(no_such_field(place, &path, &Vec::from_iter(known)));
            }
            return Ok(holders);
        }
        Ok(topics)
    }

    fn submit(&self, records: &Records, proposals: Vec<Proposal>, format: Format) -> Result<()> {
        if proposals.is_empty() {
            return Err(Error::new(
                "no open incident matches the selectors",
                "`topicdrift events --open` lists them all",
            ));
        }
        self.decision.submit(records, proposals, format)
    }
}

pub fn reset(ResetArgs { target }: &ResetArgs, format: Format) -> Result<()> {
    let records = target.read("reset")?;
    let path = target.selector().path.filter(|path| !path.is_root());
    let closed = Selector { path: path.clone(), ..Selector::default() };
    let reset = |status: &TopicStatus| Proposal {
        topic: status.topic.clone(),
        action: Action::Reset { path: path.clone() },
        subject: path.as_ref().map_or("the whole baseline".to_owned(), |path| format!("the baseline of {path}")),
        incidents: ids(status, |event| closed.matches(event)),
    };
    target.submit(&records, target.topics(&records, 0)?.into_iter().map(reset).collect(), format)
}

pub fn purge(PurgeArgs { target }: &PurgeArgs, format: Format) -> Result<()> {
    let selector = target.selector();
    if selector.path.is_none() && !target.is_by_incident() {
        let help = "use `topicdrift purge TOPIC PATH`, where the path '$' is every field";
        return Err(Error::new("no field to purge is given", help));
    }
    let records = target.read("purge")?;
    let mut proposals = Vec::new();
    for status in target.topics(&records, usize::MAX)? {
        let drifting =
            status.open.iter().filter(|event| selector.matches(event)).filter_map(|event| event.path.clone());
        let paths: BTreeSet<Path> = selector.path.clone().map_or_else(|| drifting.collect(), |path| [path].into());
        for path in paths {
            let purge = Purge { path: path.clone(), through: Timestamp::LATEST, names_segments: false };
            let incidents = ids(status, |event| {
                let mut redacted = event.clone();
                purge.redact(&mut redacted);
                redacted != *event
            });
            let subject = format!("the values of {}", if path.is_root() { "every field" } else { path.as_str() });
            proposals.push(Proposal {
                topic: status.topic.clone(),
                action: Action::Purge { path },
                subject,
                incidents,
            });
        }
    }
    target.submit(&records, proposals, format)
}
