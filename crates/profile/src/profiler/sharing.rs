//! Splits a profiler's work among threads, and merges it again.

use super::{Counted, Outcome, Profiler, Tries, empty_tries, merge};
use crate::{MAX_PATHS, trie::Node};
use topicdrift_decode::Decoded;
use topicdrift_model::Message;

impl Profiler {
    /// One of `count` empty profilers that know the paths and maps found so far.
    ///
    /// Near the limit on paths there is none, since which are admitted would then depend on the split.
    pub fn share(&self, count: usize) -> Option<Self> {
        let paths = Some(self.paths()).filter(|paths| *paths <= MAX_PATHS / 2)?;
        let outline = |tries: &Tries| tries.each_ref().map(Node::outline);
        let mut share = Self::new(self.layout.clone(), self.decoded.catalog().clone());
        share.counted = Counted {
            plain: outline(&self.counted.plain),
            segments: self.counted.segments.iter().map(|(name, tries)| (name.clone(), outline(tries))).collect(),
            snapshot: self.counted.snapshot.as_deref().map(outline).map(Box::new),
            text: self.counted.text.as_deref().map(outline).map(Box::new),
        };
        (share.visit.paths, share.most_paths) = (paths, paths + (MAX_PATHS - paths) / (2 * count));
        share.visit.is_share = true;
        Some(share)
    }

    /// Counts the record in a share, if that has room and the record `is_wanted`, which sees it if it decodes.
    #[inline]
    pub fn add_if(
        &mut self,
        message: &Message<'_>,
        is_wanted: impl FnOnce(Option<&Decoded>) -> bool,
    ) -> Option<Outcome> {
        let read = message.value.map(|value| self.decoded.read(value, message));
        let decoded = matches!(read, Some(Ok(()))).then_some(&self.decoded);
        (self.paths() <= self.most_paths && is_wanted(decoded)).then(|| self.count(read, message.position))
    }

    pub fn merge(&mut self, share: Self) {
        let (nodes, empty) = (self.counted.nodes(), || empty_tries(&self.layout));
        let (ours, theirs) = (&mut self.counted, share.counted);
        merge(&mut ours.plain, &theirs.plain);
        theirs.segments.iter().for_each(|(name, tries)| merge(ours.segment(name, empty), tries));
        for (ours, theirs) in [(&mut ours.snapshot, theirs.snapshot), (&mut ours.text, theirs.text)] {
            theirs.into_iter().for_each(|theirs| merge(ours.get_or_insert_with(|| Box::new(empty())), &theirs));
        }
        self.visit.paths = (self.visit.paths + self.counted.nodes()).saturating_sub(nodes);
        self.visit.merge(&share.visit);
        self.layout.split = self.layout.split.max(share.layout.split);
        self.messages += share.messages;
        self.tombstones += share.tombstones;
        self.rowless += share.rowless;
        self.scalars += share.scalars;
        self.texts.merge(share.texts);
        self.undecodable.merge(share.undecodable);
        if self.undecodable.first() == share.undecodable.first() {
            self.refusal = share.refusal;
        }
        self.wire.merge(share.wire);
    }
}

impl Counted {
    /// Roots aside.
    fn nodes(&self) -> usize {
        let others = self.segments.values().chain(self.snapshot.as_deref()).chain(self.text.as_deref());
        others.chain([&self.plain]).flatten().map(|trie| trie.size() - 1).sum()
    }
}
