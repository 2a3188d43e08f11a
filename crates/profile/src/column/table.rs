//! The distinct values of a column, each with its exact count.

use topicdrift_decode::{Number, Text};
use topicdrift_model::Position;

use crate::{
    field::hash_of_utf8,
    hash_of_boolean, hash_of_number,
    sketch::{SMALL_SET, Tally, scramble},
    text::TextLook,
};

/// A longer text is never spelled out, even in a small set.
const MAX_LABEL_BYTES: usize = 100;
const USUAL_LABEL_BYTES: usize = 32;

/// A value that is neither null, empty nor an object. An array is known by its length.
#[derive(Debug, Clone, Copy)]
pub enum Scalar<'a> {
    Boolean(bool),
    Number(Number),
    Text(Text<'a>),
    Bytes(u64),
    Array(u32),
}

/// All that the statistics need of a value, which is small and of a fixed size.
#[derive(Debug, Clone, Copy)]
pub enum Features {
    None,
    Number(f64),
    Text(TextLook, u32),
    Array(u32),
}

impl Scalar<'_> {
    #[inline(always)]
    pub fn hash(self) -> u64 {
        match self {
            Self::Boolean(truth) => hash_of_boolean(truth),
            Self::Number(number) => hash_of_number(number),
            Self::Text(text) => hash_of_utf8(text.bytes()),
            Self::Bytes(hash) => hash,
            Self::Array(length) => scramble(length.into()),
        }
    }

    pub fn features(self) -> Features {
        match self {
            Self::Boolean(_) | Self::Bytes(_) => Features::None,
            Self::Number(number) => Features::Number(number.as_float()),
            Self::Text(text) => Features::Text(TextLook::of(text), text.characters() as u32),
            Self::Array(length) => Features::Array(length),
        }
    }

    /// Its spelling, where that cannot be had from its features.
    fn spell(self, labels: &mut Vec<u8>) {
        match self {
            Self::Boolean(truth) => labels.extend_from_slice(if truth { b"true" } else { b"false" }),
            Self::Number(number) if Number::from_float(number.as_float()) != number => {
                labels.extend_from_slice(number.to_string().as_bytes());
            }
            Self::Text(text) if text.bytes().len() <= MAX_LABEL_BYTES => labels.extend_from_slice(text.bytes()),
            _ => {}
        }
    }
}

impl Features {
    pub fn length(self) -> Option<u32> {
        if let Self::Text(_, length) | Self::Array(length) = self { Some(length) } else { None }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub hash: u64,
    pub tally: Tally,
    pub features: Features,
    /// The part of an estimated count that is down to chance: a value that was sampled once need not have come twice.
    pub doubt: f32,
    /// Where its spelling lies in the table's `labels`.
    label: (u16, u16),
}

#[derive(Debug, Clone, Default)]
pub struct ValueTable {
    pub rows: Vec<Row>,
    /// Open addressing by hash. A slot holds a row's index, or `VACANT`.
    slots: Vec<u32>,
    /// Only the first `SMALL_SET` rows have one, since only a small set is ever spelled out.
    labels: Vec<u8>,
}

const VACANT: u32 = u32::MAX;

impl ValueTable {
    #[inline(always)]
    pub fn find(&mut self, hash: u64) -> Option<&mut Row> {
        let mut slot = hash as usize;
        loop {
            slot &= self.slots.len().wrapping_sub(1);
            let index = *self.slots.get(slot)? as usize;
            if self.rows.get(index)?.hash == hash {
                return Some(&mut self.rows[index]);
            }
            slot += 1;
        }
    }

    /// The hash must be new.
    pub fn insert(&mut self, hash: u64, tally: Tally, features: Features, spell: impl FnOnce(&mut Vec<u8>)) {
        let start = self.labels.len();
        if self.rows.len() < SMALL_SET {
            spell(&mut self.labels);
        }
        self.rows.push(Row { hash, tally, features, doubt: 0.0, label: (start as u16, self.labels.len() as u16) });
        self.reserve_slots(self.rows.len(), self.rows.len() - 1);
        self.link(self.rows.len() - 1);
    }

    pub fn insert_scalar(&mut self, hash: u64, at: Position, scalar: Scalar<'_>) {
        self.insert(hash, Tally::one(at), scalar.features(), |labels| scalar.spell(labels));
    }

    pub fn reserve(&mut self, more: usize) {
        self.rows.reserve(more);
        self.labels.reserve(more.min(SMALL_SET) * USUAL_LABEL_BYTES);
        self.reserve_slots(self.rows.len() + more, self.rows.len());
    }

    fn reserve_slots(&mut self, rows: usize, linked: usize) {
        // A small table is searched for every value, and each collision costs a mispredicted branch.
        let slots = if rows <= SMALL_SET { rows * 4 } else { rows * 2 };
        if slots > self.slots.len() {
            self.slots = vec![VACANT; slots.next_power_of_two().max(32)];
            (0..linked).for_each(|index| self.link(index));
        }
    }

    fn link(&mut self, index: usize) {
        let mask = self.slots.len() - 1;
        let mut slot = self.rows[index].hash as usize & mask;
        while self.slots[slot] != VACANT {
            slot = (slot + 1) & mask;
        }
        self.slots[slot] = index as u32;
    }

    fn spelling(&self, row: &Row) -> &[u8] {
        &self.labels[row.label.0.into()..row.label.1.into()]
    }

    pub fn label(&self, row: &Row) -> Option<Box<str>> {
        match (self.spelling(row), row.features) {
            ([], Features::Number(number)) => Some(Number::from_float(number).to_string().into()),
            ([], _) => None,
            (spelling, _) => Some(str::from_utf8(spelling).ok()?.into()),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for theirs in &other.rows {
            if let Some(ours) = self.find(theirs.hash) {
                ours.tally.merge(theirs.tally);
                ours.doubt += theirs.doubt;
            } else {
                let spell = |labels: &mut Vec<u8>| labels.extend_from_slice(other.spelling(theirs));
                self.insert(theirs.hash, theirs.tally, theirs.features, spell);
                self.rows.last_mut().into_iter().for_each(|ours| ours.doubt = theirs.doubt);
            }
        }
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.slots.fill(VACANT);
        self.labels.clear();
    }
}
