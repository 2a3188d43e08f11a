//! Watches each record of a block for the type and length of every field, by the record's own day.

mod findings;
mod merging;

use std::sync::Arc;

pub use findings::{Caution, Seen, Shown, Standing};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Day;
use topicdrift_config::TopicRules;
use topicdrift_decode::{Encoding, Key, Token, Value};
use topicdrift_model::{Declaration, FieldId, Part, Path, Position, Step, Timestamp, personal};
use topicdrift_profile::{Layout, Profiler, ValueType, privacy, text};

/// Well over the paths that a topic may have, since each schema version in a block has its own. Each counts by its weight.
const MAX_NODES: usize = 50_000;
/// Fields times types times days, in one block.
const MAX_CELLS: usize = 2_000_000;
/// Records of further event types count as having none.
const MAX_NAMED_SHAPES: usize = 512;
const MAX_KEY_BYTES: usize = 1024;
/// At this many nodes, and at each doubling, it is time to ask which objects have turned out to be maps.
const CROWDED_NODES: usize = 2048;
const NONE: u32 = u32::MAX;
/// Follows the places of `ValueType`.
const NULL: usize = ValueType::ALL.len();

#[derive(Debug)]
pub struct Observer {
    layout: Layout,
    shapes: Vec<Shape>,
    shape_index: FxHashMap<u64, usize>,
    /// A parent comes before its children.
    nodes: Vec<Node>,
    /// Of the paths of all nodes.
    weight: usize,
    /// By a hash of the parent and the key.
    key_index: FxHashMap<u64, u32>,
    cells: Vec<Cell>,
    cell_index: FxHashMap<(u32, usize, Day), u32>,
    crowded_at: usize,
    /// The record being watched, at the time that it counts for.
    at: Position,
    day: Day,
}

/// The records of one event type and one set of writer schemas, or those that describe one table.
#[derive(Debug, Clone)]
struct Shape {
    segment: Option<String>,
    segment_by: Option<Path>,
    is_text: bool,
    declarations: Vec<(Part, Arc<Declaration>)>,
    /// A node for the record as a whole. The roots of its parts follow.
    whole: u32,
}

#[derive(Debug)]
struct Node {
    /// Empty unless it is a key.
    name: Key,
    /// The key that came after this one last time, which is the likeliest to again.
    next: u32,
    first_key: u32,
    /// The latest for each type.
    cells: [u32; NULL + 1],
    count: u64,
    objects: u64,
    elements: u32,
    entries: u32,
    is_map: bool,
    keys: u32,
    parent: u32,
    shape: usize,
    id: FieldId,
}

/// The values of one type that a node had on one day.
#[derive(Debug, Clone, Copy)]
struct Cell {
    day: Day,
    first: Position,
    last: Timestamp,
    shortest: u32,
    longest: u32,
    node: u32,
    kind: usize,
}

impl Observer {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            shapes: Vec::new(),
            shape_index: FxHashMap::default(),
            nodes: Vec::new(),
            weight: 0,
            key_index: FxHashMap::default(),
            cells: Vec::new(),
            cell_index: FxHashMap::default(),
            crowded_at: CROWDED_NODES,
            at: Position::default(),
            day: Day::default(),
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// `rules` withhold `path` already.
    pub fn purge(&mut self, path: &Path, rules: &TopicRules) {
        for shape in &mut self.shapes {
            let Some(by) = shape.segment_by.clone().filter(|by| by.is_within(path)) else { continue };
            if let Some(name) = shape.segment.take_if(|name| !privacy::is_withheld_segment(name)) {
                shape.segment = Some(privacy::segment_name(rules, &FieldId::value(by), name));
            }
        }
    }

    /// Passes each event type that a field names through `rename`, in order of their first records.
    pub fn rename_segments(&mut self, rename: &mut dyn FnMut(String) -> Option<String>) {
        let mut shapes = Vec::from_iter(self.shapes.iter_mut().filter(|shape| shape.segment_by.is_some()));
        let latest_cell = |shape: &Shape| self.nodes[shape.whole as usize].cells[ValueType::Object as usize];
        shapes.sort_by_key(|shape| self.cells.get(latest_cell(shape) as usize).map(|cell| cell.first));
        shapes.into_iter().for_each(|shape| shape.segment = shape.segment.take().and_then(&mut *rename));
    }

    /// Takes the record that `profiler` has just counted.
    pub fn watch(&mut self, profiler: &Profiler, at: Position, rules: &TopicRules) {
        (self.at, self.day) = (at, Day::of(at.timestamp));
        let decoded = profiler.decoded();
        for table in decoded.declarations().filter(|(_, declaration)| declaration.is_table) {
            self.enter(None, false, || std::iter::once(table), |_| ());
        }
        // An insert and an update have the same columns, so no signature depends on the operation.
        let is_operation = decoded.operation().is_some() && self.layout.segment_by.is_none();
        let segment = profiler.segment().filter(|_| !is_operation);
        let is_text = decoded.formats()[0].is_some_and(|format| format.encoding == Encoding::Text);
        let own = || decoded.declarations().filter(|(_, declaration)| !declaration.is_table);
        let protect = |shape: &mut Shape| {
            if let Some((name, discriminator)) = shape.segment.clone().zip(profiler.layout().discriminator()) {
                shape.segment = Some(privacy::segment_name(rules, &discriminator, name));
                shape.segment_by = Some(discriminator.path);
            }
        };
        let Some(whole) = self.enter(segment, is_text, own, protect).filter(|_| decoded.has_row()) else { return };
        for (root, part) in (whole + 1..).zip(Part::ALL) {
            self.add(root, decoded.part(part).root());
        }
    }

    /// Whether `adopt_maps` is due, before the keys of a map use up the nodes.
    pub fn is_crowded(&self) -> bool {
        self.nodes.len() >= self.crowded_at
    }

    pub fn adopt_maps(&mut self, layout: &Layout) {
        self.crowded_at = self.nodes.len() * 2;
        let ids = self.ids_under(layout);
        // An object of few keys costs little, and may yet prove to be no map.
        for (node, id) in self.nodes.iter_mut().zip(ids).filter(|(node, _)| node.keys >= 32) {
            node.is_map |= layout.maps.contains(&id);
        }
    }

    /// Counts the record in its shape, and returns the node for the whole of it.
    fn enter<'a, I: Iterator<Item = (Part, &'a Arc<Declaration>)>>(
        &mut self,
        segment: Option<&str>,
        is_text: bool,
        declarations: impl Fn() -> I,
        finish_new: impl FnOnce(&mut Shape),
    ) -> Option<u32> {
        let hash = |text: Option<&str>, seed: u64| xxh3_64_with_seed(text.unwrap_or_default().as_bytes(), seed);
        let key = declarations().fold(hash(segment, is_text.into()), |key, (part, declaration)| {
            hash(declaration.schema_id.as_deref(), (key ^ declaration.fingerprint).wrapping_add(part as u64))
        });
        let whole = match self.shape_index.get(&key) {
            Some(shape) => self.shapes[*shape].whole,
            None if segment.is_some() && self.shapes.len() >= MAX_NAMED_SHAPES => {
                return self.enter(None, is_text, declarations, finish_new);
            }
            None => {
                let declarations = declarations().map(|(part, declaration)| (part, declaration.clone())).collect();
                let segment = segment.map(str::to_owned);
                let mut shape = Shape { segment, segment_by: None, is_text, declarations, whole: NONE };
                finish_new(&mut shape);
                self.push_shape(key, shape)?
            }
        };
        self.mark(whole, ValueType::Object as usize, 0);
        Some(whole)
    }

    fn push_shape(&mut self, key: u64, shape: Shape) -> Option<u32> {
        if self.weight + 1 + Part::ALL.len() > MAX_NODES {
            return None;
        }
        let (index, whole) = (self.shapes.len(), self.nodes.len() as u32);
        for part in [Part::Value].into_iter().chain(Part::ALL) {
            self.push_node(NONE, index, "", FieldId { part, path: Path::root() });
        }
        self.shapes.push(Shape { whole, ..shape });
        self.shape_index.insert(key, index);
        Some(whole)
    }

    #[inline(always)]
    fn add(&mut self, node: u32, value: Value<'_>) {
        match value.token() {
            Token::Filler => {}
            Token::Null => self.mark(node, NULL, 0),
            Token::Boolean(_) => self.mark(node, ValueType::Boolean as usize, 0),
            Token::Number(_) => self.mark(node, ValueType::Number as usize, 0),
            Token::Bytes(_) => self.mark(node, ValueType::Bytes as usize, 0),
            Token::Text(stored) => {
                self.mark(node, ValueType::String as usize, value.inspect(stored).characters() as u32);
            }
            Token::Array(length) => self.add_array(node, value, length),
            Token::Object(_) => self.add_object(node, value),
        }
    }

    fn add_array(&mut self, node: u32, array: Value<'_>, length: u32) {
        self.mark(node, ValueType::Array as usize, length);
        let elements = self.elements(node);
        if elements != NONE {
            array.children().for_each(|element| self.add(elements, element));
        }
    }

    fn add_object(&mut self, node: u32, object: Value<'_>) {
        self.mark(node, ValueType::Object as usize, 0);
        let own = &mut self.nodes[node as usize];
        own.objects += 1;
        own.is_map |= object.is_map();
        let (mut previous, mut expected) = (NONE, own.first_key);
        for child in object.children() {
            let is_expected = self.nodes.get(expected as usize).is_some_and(|key| child.is_named(&key.name));
            let found = if is_expected { expected } else { self.find_key(node, previous, child.name()) };
            if found != NONE {
                self.add(found, child);
                (previous, expected) = (found, self.nodes[found as usize].next);
            }
        }
    }

    fn find_key(&mut self, parent: u32, previous: u32, name: &str) -> u32 {
        let hash = xxh3_64_with_seed(name.as_bytes(), parent.into());
        let found = match self.key_index.get(&hash) {
            Some(found) => *found,
            None => {
                let own = &self.nodes[parent as usize];
                if (own.is_map || is_identifier(name)) && !is_named(&self.layout, &own.id, name) {
                    return self.entries(parent);
                }
                if name.len() > MAX_KEY_BYTES || self.weight >= MAX_NODES {
                    return NONE;
                }
                let found = self.child(parent, &Step::Key(name.to_owned()));
                if found == NONE {
                    return NONE;
                }
                self.nodes[parent as usize].keys += 1;
                self.key_index.insert(hash, found);
                found
            }
        };
        match previous {
            NONE => self.nodes[parent as usize].first_key = found,
            _ => self.nodes[previous as usize].next = found,
        }
        found
    }

    fn elements(&mut self, array: u32) -> u32 {
        if self.nodes[array as usize].elements == NONE {
            self.nodes[array as usize].elements = self.child(array, &Step::Element);
        }
        self.nodes[array as usize].elements
    }

    fn entries(&mut self, map: u32) -> u32 {
        if self.nodes[map as usize].entries == NONE {
            self.nodes[map as usize].entries = self.child(map, &Step::Entry);
        }
        self.nodes[map as usize].entries
    }

    fn child(&mut self, parent: u32, step: &Step) -> u32 {
        if self.weight >= MAX_NODES {
            return NONE;
        }
        let Node { id, shape, .. } = &self.nodes[parent as usize];
        let id = FieldId { part: id.part, path: id.path.child(step) };
        if !id.path.length().is_watchable() {
            return NONE;
        }
        self.push_node(parent, *shape, if let Step::Key(name) = step { name } else { "" }, id)
    }

    fn push_node(&mut self, parent: u32, shape: usize, name: &str, id: FieldId) -> u32 {
        self.weight += id.path.weight();
        self.nodes.push(Node {
            name: name.into(),
            next: NONE,
            first_key: NONE,
            cells: [NONE; NULL + 1],
            count: 0,
            objects: 0,
            elements: NONE,
            entries: NONE,
            is_map: self.layout.maps.contains(&id),
            keys: 0,
            parent,
            shape,
            id,
        });
        self.nodes.len() as u32 - 1
    }

    #[inline(always)]
    fn mark(&mut self, node: u32, kind: usize, length: u32) {
        let own = &mut self.nodes[node as usize];
        own.count += 1;
        match self.cells.get_mut(own.cells[kind] as usize) {
            Some(cell) if cell.day == self.day => cell.widen(self.at, length),
            _ => self.mark_another_day(node, kind, length),
        }
    }

    #[cold]
    fn mark_another_day(&mut self, node: u32, kind: usize, length: u32) {
        let (first, day) = (self.at, self.day);
        self.take_cell(Cell { day, first, last: first.timestamp, shortest: length, longest: length, node, kind });
    }

    fn take_cell(&mut self, cell: Cell) {
        let Cell { node, kind, day, .. } = cell;
        let index = match self.cell_index.get(&(node, kind, day)) {
            Some(index) => *index,
            None if self.cells.len() >= MAX_CELLS => return,
            None => {
                self.cell_index.insert((node, kind, day), self.cells.len() as u32);
                self.cells.push(cell);
                self.cells.len() as u32 - 1
            }
        };
        let ours = &mut self.cells[index as usize];
        ours.widen(cell.first, cell.shortest);
        (ours.last, ours.longest) = (ours.last.max(cell.last), ours.longest.max(cell.longest));
        self.nodes[node as usize].cells[kind] = index;
    }
}

impl Cell {
    #[inline(always)]
    fn widen(&mut self, at: Position, length: u32) {
        if at.precedes(&self.first) {
            self.first = at;
        }
        self.last = self.last.max(at.timestamp);
        (self.shortest, self.longest) = (self.shortest.min(length), self.longest.max(length));
    }
}

/// The trail is kept for ever, so such a key stays out of it even where its object is no map.
fn is_identifier(key: &str) -> bool {
    text::is_uuid(key) || personal::is_personal_key(key)
}

/// A key that the config names stays itself, even in a map.
pub fn is_named(layout: &Layout, map: &FieldId, key: &str) -> bool {
    layout.named.iter().any(|named| named.is_within(map)) && {
        let id = FieldId { part: map.part, path: map.path.child(&Step::Key(key.to_owned())) };
        layout.named.iter().any(|named| named.is_within(&id))
    }
}
