//! Carries out the decisions that wait for a shard. Each is applied once, since the checkpoint that holds its effects
//! also takes it out of the inbox.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::Shard;
use crate::{
    engine::TopicState,
    kafka::{Fault, shard_of, wall_clock},
    model::{Action, Decision},
    record::{Entry, Key, Lookup},
    service::{Step, watch::Occasion, workers::Order},
};

/// How long an inbox that cannot be read is left alone. Topics are judged meanwhile.
const INBOX_BACKOFF: Duration = Duration::from_secs(5);

impl Shard<'_> {
    pub(super) fn take_decisions(&mut self) -> Step {
        while self.signals.order() == Order::Run && self.inbox_failed_at.is_none_or(|at| at.elapsed() > INBOX_BACKOFF) {
            let inbox = match self.ledger.inbox() {
                Ok(inbox) => inbox,
                Err(why) if self.context.options.exit_at_end => return Err(Fault::Passing(why)),
                Err(why) => {
                    if self.inbox_failed_at.replace(Instant::now()).is_none() {
                        warn!("shard {} cannot take decisions: {why}; {}", self.number, why.help);
                    }
                    break;
                }
            };
            self.inbox_failed_at = None;
            if inbox.is_empty() {
                break;
            }
            for (number, decision) in inbox {
                match decision {
                    Some(decision) => self.carry_out(number, &decision)?,
                    None => self.applied.push(number),
                }
            }
            self.checkpoint(Occasion::Routine)?;
        }
        Ok(())
    }

    fn carry_out(&mut self, number: i64, decision: &Decision) -> Step {
        let (context, topic) = (self.context, decision.topic.as_str());
        info!(?topic, by = ?decision.by, "received a decision to {}", decision.action.name());
        let is_ours = shard_of(topic, context.shards) == self.number;
        let is_unopened = is_ours && !self.watches.contains_key(topic);
        let partitions = is_unopened.then(|| context.find(topic)).flatten();
        if let Some(partitions) = &partitions
            && !self.is_first_import(decision)?
        {
            self.follow_topic_if_able(topic, partitions)?;
        }
        if let Some(watch) = self.watches.get_mut(topic) {
            watch.decide(decision);
            self.applied.push(number);
            return Ok(());
        }
        // Earlier decisions first, since one number stands for all before it.
        self.checkpoint(Occasion::Routine)?;
        let cluster = Some(context.cluster_name().to_owned());
        // Values must be erasable even after their topic is gone.
        let entry = if partitions.is_some() || (is_ours && matches!(decision.action, Action::Purge { .. })) {
            let rules = partitions.map(|_| context.options.rules_for(topic));
            Entry::decided_at_rest(&self.ledger, decision, (cluster, rules), wall_clock()).map_err(Fault::Lasting)?
        } else {
            Entry::unwatched(cluster, decision, wall_clock())
        };
        self.ledger.commit(vec![entry], &[number])
    }

    /// Such a topic is opened only afterwards, or its backlog would be learned on top of the imported baseline.
    fn is_first_import(&self, decision: &Decision) -> Step<bool> {
        let state = || self.ledger.get::<TopicState>(Key::State(&decision.topic)).map_err(Fault::Lasting);
        Ok(matches!(decision.action, Action::Import { .. }) && state()?.is_none())
    }
}
