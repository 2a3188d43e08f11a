//! Shares a tick out among a shard's topics. Their windows end together, and judging and saving them all can take many
//! seconds, for which no page should wait.

use std::{collections::BTreeMap, time::Duration};

use crate::clock;

/// How long one round may spend on topics that are not urgent.
const BUDGET: Duration = Duration::from_millis(250);

/// Remembers where a round ran out of time, so that the next goes on from there and no topic is starved.
#[derive(Debug, Default)]
pub struct Rota {
    next: Option<String>,
}

impl Rota {
    /// Whether the last round left any topic out.
    pub fn is_behind(&self) -> bool {
        self.next.is_some()
    }

    /// Gives every urgent topic, and then the others: all if it `must_finish`, or else as many as time allows.
    pub fn round<'t, T>(
        &mut self,
        topics: &'t mut BTreeMap<String, T>,
        must_finish: bool,
        is_urgent: impl Fn(&T) -> bool,
    ) -> impl Iterator<Item = (&'t String, &'t mut T)> {
        let (urgent, mut others): (Vec<_>, Vec<_>) = topics.iter_mut().partition(|(_, topic)| is_urgent(topic));
        let first = self.next.take().map_or(0, |next| others.partition_point(|(name, _)| **name < next));
        others.rotate_left(first);
        let mut began = None;
        urgent.into_iter().chain(others.into_iter().take_while(move |(name, _)| {
            let is_in_time = must_finish || clock::since(*began.get_or_insert_with(clock::now)) < BUDGET;
            self.next = (!is_in_time).then(|| (*name).clone());
            is_in_time
        }))
    }
}

#[cfg(all(test, feature = "faults"))]
mod tests {
    use topicdrift_model::Timestamp;

    use super::*;
    use crate::clock::simulated;

    #[test]
    fn urgent_topics_come_first_in_every_round_and_the_others_take_turns() {
        simulated::start(Timestamp(0));
        let mut topics = BTreeMap::from_iter("abcdef".chars().map(|name| (name.to_string(), name == 'd')));
        let mut rota = Rota::default();
        let mut round = |must_finish: bool| {
            let served = rota.round(&mut topics, must_finish, |is_urgent| *is_urgent);
            let names = served.inspect(|_| simulated::advance(BUDGET / 2)).map(|(name, _)| name.as_str());
            (String::from_iter(names), rota.is_behind())
        };
        let rounds = [false, false, false, true].map(&mut round);
        let expected = [("dab", true), ("dce", true), ("dfa", true), ("dbcefa", false)];
        assert_eq!(rounds, expected.map(|(names, is_behind)| (names.to_owned(), is_behind)));
    }
}
