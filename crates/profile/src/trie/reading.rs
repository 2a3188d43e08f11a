//! Reads a trie out: for the paper trail as it stands, and for a profile once the sample has been laid over it.

use topicdrift_decode::{Token, Value};
use topicdrift_model::{Position, Step};

use super::Node;
use crate::{
    Copies, FieldStats, ValueType,
    column::{Column, Scalar},
    sketch::Tally,
};

impl Node {
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.tally.count > 0)
    }

    pub fn has_nulls(&self) -> bool {
        self.nulls.count > 0
    }

    /// Its values, null or not.
    pub fn present(&self) -> u64 {
        self.nulls.count + self.columns.iter().map(|column| column.tally.count).sum::<u64>()
    }

    pub(super) fn of_type(&self, kind: ValueType) -> Tally {
        self.columns().find(|column| column.kind == kind).map(|column| column.tally).unwrap_or_default()
    }

    /// The values that could have held a key.
    pub fn objects(&self) -> Tally {
        [self.of_type(ValueType::Object), self.documents()].into_iter().sum()
    }

    pub fn is_named(&self) -> bool {
        self.rules.is_named
    }

    pub fn keys(&self) -> impl Iterator<Item = (&str, &Self)> {
        let keys = self.children.iter().flat_map(|children| &children.keys);
        keys.filter(|(_, node)| node.records > 0).map(|(key, node)| (&**key, node))
    }

    pub fn element_node(&self) -> Option<&Self> {
        self.children.as_ref()?.elements.as_ref()
    }

    pub fn entry_node(&self) -> Option<&Self> {
        self.children.as_ref()?.entries.as_ref()
    }

    /// False only if each of its values leads by `steps` to one that is not null.
    pub(crate) fn may_lack(&self, steps: &[Step]) -> bool {
        let is_all = |holders: Tally| holders.count == self.present();
        match steps {
            _ if self.records == 0 => false,
            [] => self.has_nulls(),
            [Step::Key(wanted), rest @ ..] if is_all(self.objects()) => {
                let key = self.keys().find(|(key, _)| key == wanted);
                key.is_none_or(|(_, key)| key.missing.count > 0 || key.may_lack(rest))
            }
            [Step::Element, rest @ ..] if is_all(self.of_type(ValueType::Array)) => {
                self.element_node().is_some_and(|elements| elements.may_lack(rest))
            }
            _ => true,
        }
    }

    fn sum(&self, figure: &impl Fn(&Self) -> usize) -> usize {
        figure(self) + self.children.iter().flat_map(|it| it.nodes()).map(|node| node.sum(figure)).sum::<usize>()
    }

    /// The room that it and all below it take up under the limit on paths.
    pub(crate) fn size(&self) -> usize {
        self.sum(&|node| if node.records > 0 && !node.is_declared { node.id.path.weight() } else { 0 })
    }

    /// How many types, null among them, it and the paths below it have had between them.
    pub(crate) fn signatures(&self) -> usize {
        self.sum(&|node| node.columns().count() + usize::from(node.has_nulls()))
    }

    /// Takes a value of a sampled record, which was counted here before. `records` is how many will come.
    pub(crate) fn add_sampled(&mut self, value: Value<'_>, at: Position, records: usize) {
        let (kind, scalar) = match value.token() {
            Token::Number(number) => (ValueType::Number, Scalar::Number(number)),
            Token::Text(stored) if value.inspect(stored).bytes().is_empty() => return,
            Token::Text(stored) => {
                if self.children.is_some() {
                    self.add_sampled_text(value, at, records);
                }
                (ValueType::String, Scalar::Text(value.inspect(stored)))
            }
            Token::Boolean(truth) => (ValueType::Boolean, Scalar::Boolean(truth)),
            Token::Bytes(hash) => (ValueType::Bytes, Scalar::Bytes(hash)),
            Token::Array(length @ 1..) => {
                self.add_sampled_inside(value, at, records);
                (ValueType::Array, Scalar::Array(length))
            }
            Token::Object(_) => return self.add_sampled_keys(value, at, records),
            Token::Array(0) | Token::Null | Token::Filler => return,
        };
        if let Some(column) = self.columns.iter_mut().find(|column| column.kind == kind) {
            column.add_sampled(scalar, at, records);
        }
    }

    /// Returns whether it is an object or an array.
    pub(super) fn add_sampled_inside(&mut self, value: Value<'_>, at: Position, records: usize) -> bool {
        match value.token() {
            Token::Object(_) => self.add_sampled_keys(value, at, records),
            Token::Array(_) => {
                if let Some(elements) = self.children.as_mut().and_then(|it| it.elements.as_mut()) {
                    value.children().for_each(|element| elements.add_sampled(element, at, records));
                }
                self.add_sampled_picks(value, at, records);
            }
            _ => return false,
        }
        true
    }

    fn add_sampled_keys(&mut self, object: Value<'_>, at: Position, records: usize) {
        let Some(children) = &mut self.children else { return };
        // A key given twice was counted once. Counting never numbers an object this high.
        self.last_record = self.last_record.max(1 << 63) + 1;
        let mut expected = 0;
        for child in object.entries_backwards() {
            let is_expected = children.keys.get(expected).is_some_and(|(key, _)| child.is_named(key));
            if let Some(position) = if is_expected { Some(expected) } else { children.position(child.name()) } {
                let node = &mut children.keys[position].1;
                if std::mem::replace(&mut node.last_object, self.last_record) != self.last_record {
                    node.add_sampled(child, at, records);
                }
                expected = position + 1;
            } else if let Some(entries) = &mut children.entries {
                entries.add_sampled(child, at, records);
            }
        }
    }

    /// To be called after the last sampled record. `is_whole` says that every record was sampled.
    pub(crate) fn scale_up(&mut self, is_whole: bool, hash_slots: usize) {
        self.columns.iter_mut().for_each(|column| column.scale_up(is_whole, hash_slots));
        self.children.iter_mut().flat_map(|it| it.nodes_mut()).for_each(|node| node.scale_up(is_whole, hash_slots));
    }

    /// Lists this field and all inside it.
    pub(crate) fn list<'a>(&'a self, parent_records: u64, is_withheld_key: bool, into: &mut Vec<Listed<'a>>) {
        if self.records == 0 {
            return;
        }
        // Folding adds up the records of keys that may have shared one.
        let records = self.records.min(parent_records);
        into.push(Listed { node: self, parent_records, is_withheld_key });
        if let Some(children) = &self.children {
            let others = children.keys.iter().map(|(_, node)| node).chain(&children.elements);
            others.for_each(|node| node.list(records, false, into));
            children.entries.iter().for_each(|entries| entries.list(records, !children.is_map, into));
        }
        let Some(picks) = self.picks() else { return };
        for (step, node) in &picks.nodes {
            let start = into.len();
            node.list(records, false, into);
            // Under a name, the key that holds that name says nothing more.
            if let (Step::Name(_), Some(key)) = (step, picks.name_key()) {
                let name = node.id.child(&Step::Key(key.to_owned()));
                into.extract_if(start.., |listed| listed.node.id == name && !listed.node.is_named()).for_each(drop);
            }
        }
    }
}

/// A node, with what only its parent knows of it.
pub struct Listed<'a> {
    pub node: &'a Node,
    parent_records: u64,
    is_withheld_key: bool,
}

impl Listed<'_> {
    pub fn stats(&self, copies: Copies) -> FieldStats {
        let Self { node, parent_records, is_withheld_key } = *self;
        let mut stats = FieldStats {
            missing: node.missing,
            nulls: node.nulls,
            repeated: node.repeated.as_deref().copied().unwrap_or_default(),
            records: node.records.min(parent_records),
            parent_records,
            last_present: (node.present() > 0).then_some(node.last_present),
            values: Column::summarise(&node.columns),
            copies,
            is_withheld_key,
            name_hints: node.name_hints,
            ..FieldStats::default()
        };
        node.columns().for_each(|column| column.describe(&mut stats));
        node.describe_documents(&mut stats);
        stats
    }
}
