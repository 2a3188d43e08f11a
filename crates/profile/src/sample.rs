//! A few whole records of the open window, held in memory only, to find what offenders have in common.

use std::collections::BTreeMap;

use super::{Fields, Layout, Outcome, Profiler, hash_of_number, hash_of_text, profiler::lot};
use topicdrift_decode::{Catalog, Decoded, Token};
use topicdrift_model::{FieldId, Message, OwnedMessage, Position};

const MAX_BYTES: usize = 2 << 20;

/// The records with the smallest lots, so that their order of arrival does not matter.
#[derive(Debug, Default)]
pub struct Sample {
    catalog: Catalog,
    records: BTreeMap<u64, OwnedMessage>,
    bytes: usize,
    lowest_dropped: Option<u64>,
}

/// One sampled record, profiled alone.
#[derive(Debug)]
pub struct Specimen {
    pub position: Position,
    /// Empty when the record is undecodable.
    pub fields: Fields,
}

impl Sample {
    pub const MAX_RECORDS: usize = 1024;

    pub fn new(catalog: Catalog) -> Self {
        Self { catalog, ..Self::default() }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn offer(&mut self, message: &Message<'_>) {
        let lot = lot(message.position);
        if message.value.is_none()
            || message.size() > MAX_BYTES / 4
            || self.lowest_dropped.is_some_and(|dropped| lot >= dropped)
        {
            return;
        }
        self.bytes += message.size();
        if let Some(replaced) = self.records.insert(lot, message.into()) {
            self.bytes -= replaced.view().size();
        }
        while (self.records.len() > Self::MAX_RECORDS || self.bytes > MAX_BYTES)
            && let Some((dropped, record)) = self.records.pop_last()
        {
            self.bytes -= record.view().size();
            self.lowest_dropped = Some(dropped);
        }
    }

    pub fn records(&self) -> impl ExactSizeIterator<Item = &OwnedMessage> {
        self.records.values()
    }

    /// One at a time, since a record's profile is hundreds of times its size.
    pub fn specimens(&self, layout: &Layout) -> impl Iterator<Item = Specimen> {
        let layout = Layout { segment_by: None, ..layout.clone() };
        self.records().filter_map(move |record| {
            let mut profiler = Profiler::new(layout.clone(), self.catalog.clone());
            let has_fields = profiler.add(&record.view()) != Outcome::Rowless;
            has_fields.then(|| Specimen { position: record.position, fields: profiler.finish_unprotected() })
        })
    }

    /// Spells out the value of `field` that has this hash, if a record here has it. The caller decides whether it may be shown.
    pub fn spell(&self, field: &FieldId, hash: u64) -> Option<String> {
        let (mut decoded, steps) = (Decoded::new(self.catalog.clone()), field.path.steps());
        self.records().find_map(|record| {
            decoded.read(record.value.as_deref()?, &record.view()).ok()?;
            let value = decoded.part(field.part).root().find(&steps)?;
            let found = match value.token() {
                Token::Text(text) => hash_of_text(value.text(text)),
                Token::Number(number) => hash_of_number(number),
                _ => return None,
            };
            Some(value.spelled().filter(|_| found == hash)?.into_owned())
        })
    }
}
