//! Chosen fields of the sampled records, side by side, for the detectors that compare one field with another.

use std::{collections::BTreeMap, ops::ControlFlow};

use rustc_hash::FxHashMap;
use topicdrift_decode::{Decoded, Key, Token, Value};
use topicdrift_model::{FieldId, Part, Position, Step};

use crate::{Sample, hash_of_boolean, hash_of_number, hash_of_text, meaning::numeral, text};

/// No further record is read once long arrays have given this many cells.
const MAX_CELLS: usize = 1 << 18;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Missing,
    Null,
    /// Empty text.
    Empty,
    Number,
    /// Text that spells a number.
    Numeral,
    Time,
    Text,
    Array,
    Other,
}

/// One value of a field.
#[derive(Debug, Clone, Copy)]
pub struct Cell {
    pub content: Content,
    /// As a profile has it. Zero unless it is a scalar.
    pub hash: u64,
    /// A number, a time in seconds since 1970, or an array's length. NaN for anything else.
    pub number: f64,
}

/// One field in every row.
#[derive(Debug, Clone, Default)]
pub struct Cells {
    cells: Vec<Cell>,
    /// Where each row's cells end.
    ends: Vec<u32>,
}

#[derive(Debug, Default)]
pub struct Rows {
    pub positions: Vec<Position>,
    /// Equal for the rows of one event type.
    pub strata: Vec<usize>,
    places: BTreeMap<FieldId, usize>,
    columns: Vec<Cells>,
}

/// A tree of the chosen paths.
#[derive(Default)]
struct Wanted {
    column: Option<usize>,
    keys: Vec<Wanted>,
    /// The place in `keys` of each key's hash.
    index: FxHashMap<u64, usize>,
    /// The keys of the first objects, wanted or not, with their places. Most others have the same in the same order.
    expected: Vec<(Key, Option<usize>)>,
    elements: Option<Box<Wanted>>,
    /// Numbers the objects, so that a key can tell whether the latest one had it.
    objects: u32,
    last_object: u32,
}

impl Cell {
    fn plain(content: Content) -> Self {
        Self { content, hash: 0, number: f64::NAN }
    }

    #[inline(always)]
    fn of(value: Value<'_>) -> Option<Self> {
        Some(match value.token() {
            Token::Filler => return None,
            Token::Null => Self::plain(Content::Null),
            Token::Object(_) => Self::plain(Content::Other),
            Token::Bytes(hash) => Self { hash, ..Self::plain(Content::Other) },
            Token::Boolean(truth) => Self { hash: hash_of_boolean(truth), ..Self::plain(Content::Other) },
            Token::Array(length) => Self { number: length.into(), ..Self::plain(Content::Array) },
            Token::Number(number) => {
                Self { content: Content::Number, hash: hash_of_number(number), number: number.as_float() }
            }
            Token::Text(stored) if stored.is_empty() => Self::plain(Content::Empty),
            Token::Text(stored) => {
                let text = value.text(stored);
                let as_time = text::time(text.as_bytes()).map(|time| (Content::Time, time.0 as f64 / 1000.0));
                let as_numeral = || numeral(text.as_bytes()).map(|number| (Content::Numeral, number.as_float()));
                let (content, number) = as_time.or_else(as_numeral).unwrap_or((Content::Text, f64::NAN));
                Self { content, hash: hash_of_text(text), number }
            }
        })
    }
}

impl Cells {
    /// None if the record lacks the object around the field, and one for each element if it lies in an array.
    #[inline]
    pub fn in_row(&self, row: usize) -> &[Cell] {
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.cells[start as usize..self.ends[row] as usize]
    }

    /// The hash of the row's first scalar.
    #[inline]
    pub fn hash(&self, row: usize) -> Option<u64> {
        self.in_row(row).first().map(|cell| cell.hash).filter(|hash| *hash != 0)
    }
}

impl Rows {
    /// Whether a field can be a column: its path has only keys and elements.
    pub fn can_hold(field: &FieldId) -> bool {
        field.path.steps().iter().all(|step| matches!(step, Step::Key(_) | Step::Element))
    }

    /// Reads `fields` from up to `most` of the sampled records.
    pub fn of<'a>(sample: &Sample, most: usize, fields: impl IntoIterator<Item = &'a FieldId>) -> Self {
        let (mut rows, mut parts) = (Self::default(), <[Wanted; 3]>::default());
        let expected = sample.count().min(most);
        for field in fields {
            let node = field.path.steps().iter().try_fold(&mut parts[field.part as usize], Wanted::child);
            if let Some(column) = node.map(|node| &mut node.column).filter(|column| column.is_none()) {
                rows.places.insert(field.clone(), *column.insert(rows.columns.len()));
                rows.columns.push(Cells { cells: Vec::with_capacity(expected), ends: Vec::with_capacity(expected) });
            }
        }
        if !rows.columns.is_empty() {
            sample.decode_rows(most, |stratum, position, decoded| rows.push(&mut parts, stratum, position, decoded));
        }
        rows
    }

    fn push(&mut self, parts: &mut [Wanted; 3], stratum: usize, at: Position, decoded: &Decoded) -> ControlFlow<()> {
        for (wanted, part) in parts.iter_mut().zip(Part::ALL) {
            wanted.read(decoded.part(part).root(), &mut self.columns);
        }
        self.positions.push(at);
        self.strata.push(stratum);
        let mut cells = 0;
        for column in &mut self.columns {
            column.ends.push(column.cells.len() as u32);
            cells += column.cells.len();
        }
        if cells > MAX_CELLS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub fn count(&self) -> usize {
        self.positions.len()
    }

    pub fn column(&self, field: &FieldId) -> Option<&Cells> {
        self.places.get(field).map(|place| &self.columns[*place])
    }
}

impl Wanted {
    fn child(&mut self, step: &Step) -> Option<&mut Self> {
        match step {
            Step::Key(key) => {
                let place = *self.index.entry(hash_of_text(key)).or_insert_with(|| {
                    self.keys.push(Self::default());
                    self.keys.len() - 1
                });
                Some(&mut self.keys[place])
            }
            Step::Element => Some(self.elements.get_or_insert_default()),
            _ => None,
        }
    }

    #[inline(always)]
    fn read(&mut self, value: Value<'_>, columns: &mut [Cells]) {
        if let Some(column) = self.column
            && let Some(cell) = Cell::of(value)
        {
            columns[column].cells.push(cell);
        }
        if !self.keys.is_empty() || self.elements.is_some() {
            self.read_inside(value, columns);
        }
    }

    fn read_inside(&mut self, value: Value<'_>, columns: &mut [Cells]) {
        let value = value.opened();
        match (value.token(), &mut self.elements) {
            (Token::Array(_), Some(elements)) => value.children().for_each(|element| elements.read(element, columns)),
            (Token::Object(_), _) if !self.keys.is_empty() => self.read_keys(value, columns),
            _ => {}
        }
    }

    fn read_keys(&mut self, object: Value<'_>, columns: &mut [Cells]) {
        self.objects += 1;
        let mut found = 0;
        for (turn, child) in object.entries_backwards().enumerate() {
            let look_up = || self.index.get(&hash_of_text(child.name())).copied();
            let place = match self.expected.get(turn) {
                Some((key, place)) if child.is_named(key) => *place,
                Some(_) => look_up(),
                None => {
                    self.expected.push((child.name().into(), look_up()));
                    self.expected[turn].1
                }
            };
            // A key given twice counts as its last copy.
            if let Some(key) = place.map(|place| &mut self.keys[place]).filter(|it| it.last_object != self.objects) {
                (key.last_object, found) = (self.objects, found + 1);
                key.read(child, columns);
            }
        }
        if found < self.keys.len() {
            let absent = self.keys.iter().filter(|key| key.last_object != self.objects).filter_map(|key| key.column);
            absent.for_each(|column| columns[column].cells.push(Cell::plain(Content::Missing)));
        }
    }
}
