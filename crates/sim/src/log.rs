//! One shard of our own topics in memory, with Kafka's transactions: it fences, aborts, forgets ids and compacts.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use topicdrift_kafka::{Destination, Outgoing};

#[derive(Clone)]
pub struct Stored {
    pub key: Rc<str>,
    pub value: Option<Rc<[u8]>>,
    transaction: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    Open,
    Committed,
    Aborted,
}

/// What the coordinator knows of a transactional id.
#[derive(Clone)]
struct Session {
    producer: u64,
    epoch: u64,
    open: Option<usize>,
}

/// What a producer knows of itself.
pub struct Client {
    id: String,
    producer: u64,
    epoch: u64,
    has_sent: bool,
    state_offset: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Fenced,
    /// The broker has forgotten the id. An abort mends this, even for a producer that had been fenced.
    UnknownProducer,
}

#[derive(Clone, Default)]
pub struct Log {
    /// By `Destination`. A marker, or what compaction has dropped, is `None`.
    topics: [Vec<Option<Stored>>; 4],
    fates: Vec<Fate>,
    sessions: BTreeMap<String, Session>,
    producers: u64,
    pub empty_commits: u32,
}

impl Log {
    pub fn init(&mut self, id: &str) -> Client {
        self.end(id, Fate::Aborted);
        self.producers += 1;
        let session =
            self.sessions.entry(id.into()).or_insert(Session { producer: self.producers, epoch: 0, open: None });
        session.epoch += 1;
        Client { id: id.into(), producer: session.producer, epoch: session.epoch, has_sent: false, state_offset: None }
    }

    fn check(&self, client: &Client) -> Result<(), Refusal> {
        let session = self.sessions.get(&client.id).filter(|session| session.producer == client.producer);
        (session.ok_or(Refusal::UnknownProducer)?.epoch == client.epoch).then_some(()).ok_or(Refusal::Fenced)
    }

    /// Sending is asynchronous, so only the commit finds out that the broker would not have it.
    pub fn send(&mut self, client: &mut Client, record: &Outgoing<'_>) {
        client.has_sent = true;
        let is_accepted = self.check(client).is_ok();
        let Some(session) = self.sessions.get_mut(&client.id).filter(|_| is_accepted) else { return };
        let transaction = *session.open.get_or_insert_with(|| {
            self.fates.push(Fate::Open);
            self.fates.len() - 1
        });
        let topic = &mut self.topics[record.to as usize];
        if matches!(record.to, Destination::State) {
            client.state_offset = Some(topic.len() as i64);
        }
        topic.push(Some(Stored { key: record.key.into(), value: record.value.map(Rc::from), transaction }));
    }

    pub fn commit(&mut self, client: &mut Client) -> Result<Option<i64>, Refusal> {
        if !std::mem::take(&mut client.has_sent) {
            // The client does not even ask the broker.
            self.empty_commits += 1;
            return Ok(None);
        }
        self.check(client)?;
        self.end(&client.id, Fate::Committed);
        Ok(client.state_offset.take())
    }

    pub fn abort(&mut self, client: &mut Client) -> Result<(), Refusal> {
        match self.check(client) {
            Err(Refusal::Fenced) => return Err(Refusal::Fenced),
            Ok(()) | Err(Refusal::UnknownProducer) => *client = self.init(&client.id),
        }
        Ok(())
    }

    fn end(&mut self, id: &str, fate: Fate) {
        if let Some(transaction) = self.sessions.get_mut(id).and_then(|session| session.open.take()) {
            self.fates[transaction] = fate;
            self.topics[Destination::State as usize].push(None);
        }
    }

    /// Aborts what is open, and fences its producer though it has no successor.
    pub fn time_out(&mut self) {
        let open = self.sessions.iter().filter(|(_, session)| session.open.is_some());
        for id in Vec::from_iter(open.map(|(id, _)| id.clone())) {
            self.init(&id);
        }
    }

    pub fn expire_ids(&mut self) {
        self.time_out();
        self.sessions.clear();
    }

    /// Keeps only the last committed record of each key of the state topic.
    pub fn compact(&mut self) {
        let (stable, mut seen) = (self.stable_end(Destination::State), BTreeSet::new());
        for slot in self.topics[Destination::State as usize][..stable].iter_mut().rev() {
            slot.take_if(|record| self.fates[record.transaction] == Fate::Aborted || !seen.insert(record.key.clone()));
        }
    }

    /// An open transaction hides all that comes after its first record.
    fn stable_end(&self, topic: Destination) -> usize {
        let is_open = |slot: &Option<Stored>| slot.as_ref().is_some_and(|it| self.fates[it.transaction] == Fate::Open);
        let slots = &self.topics[topic as usize];
        slots.iter().position(is_open).unwrap_or(slots.len())
    }

    /// What a `read_committed` consumer sees from an offset on.
    pub fn read(&self, topic: Destination, from: i64) -> impl Iterator<Item = (i64, &Stored)> {
        let slots = (0..).zip(&self.topics[topic as usize][..self.stable_end(topic)]).skip(from as usize);
        let records = slots.filter_map(|(offset, slot)| Some((offset, slot.as_ref()?)));
        records.filter(|(_, record)| self.fates[record.transaction] == Fate::Committed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send(log: &mut Log, client: &mut Client, key: &str) {
        log.send(client, &Outgoing { to: Destination::State, key, value: Some(b""), headers: &[] });
    }

    fn keys(log: &Log) -> Vec<&str> {
        log.read(Destination::State, 0).map(|(_, record)| &*record.key).collect()
    }

    #[test]
    fn a_successor_aborts_and_fences_but_an_empty_transaction_still_commits() {
        let mut log = Log::default();
        let mut old = log.init("shard");
        send(&mut log, &mut old, "old");
        let mut new = log.init("shard");
        send(&mut log, &mut new, "new");
        assert_eq!(keys(&log), [""; 0]);
        assert_eq!([log.commit(&mut old), log.commit(&mut new)], [Err(Refusal::Fenced), Ok(Some(2))]);
        assert_eq!((log.abort(&mut old), log.commit(&mut old)), (Err(Refusal::Fenced), Ok(None)));
        assert_eq!(keys(&log), ["new"]);
    }

    #[test]
    fn once_its_id_has_expired_an_abort_lets_a_fenced_producer_write_again() {
        let mut log = Log::default();
        let [mut old, _] = ["shard"; 2].map(|id| log.init(id));
        log.expire_ids();
        send(&mut log, &mut old, "lost");
        assert_eq!((log.commit(&mut old), log.abort(&mut old)), (Err(Refusal::UnknownProducer), Ok(())));
        send(&mut log, &mut old, "stale");
        assert_eq!((log.commit(&mut old).is_ok(), keys(&log)), (true, vec!["stale"]));
    }
}
