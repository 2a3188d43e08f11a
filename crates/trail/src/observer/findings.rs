//! Reads out what an observer saw, once the block's profile has said which objects are maps.

use std::{borrow::Cow, ops::RangeFrom};

use super::{Cell, NONE, NULL, Node, Observer, Shape, is_named};
use crate::{
    Day,
    sighting::{First, Sighting},
};
use topicdrift_model::{Column, FieldId, Part, Path, Step};
use topicdrift_profile::{Layout, ValueType};

/// Fewer objects than this cannot show whether their keys are fixed.
const TELLING_OBJECTS: u64 = 3;

#[derive(Debug, Clone, Copy)]
pub enum Shown<'a> {
    Null,
    Observed(ValueType),
    Declared { column: &'a Column, of_table: bool },
}

/// One signature of one field, on one day.
#[derive(Debug)]
pub struct Seen<'a> {
    pub segment: Option<&'a str>,
    pub segment_by: Option<&'a Path>,
    pub field: Cow<'a, FieldId>,
    pub shown: Shown<'a>,
    pub day: Day,
    pub sighting: Sighting,
}

/// Which new keys to hold back while a block is open, since their object may yet prove to be a map.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Caution {
    /// Those of any object that has not shown its keys to be fixed.
    Full,
    /// Those of an object that is well on its way to being a map.
    Least,
}

/// How well the trail knows a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    New,
    /// Only from the open block.
    Provisional,
    Settled,
}

/// What an object's keys have shown so far.
#[derive(Clone, Copy, Default)]
struct KeyCounts {
    held: u64,
    seen_once: u32,
    /// Known from a closed block, or held by every object.
    fixed: u32,
}

impl Observer {
    /// Grows whenever a field shows another type or day.
    pub fn extent(&self) -> usize {
        self.cells.len()
    }

    /// Whether anything seen since `extent` returned `since` passes `test`.
    pub fn any(&self, since: usize, mut test: impl FnMut(Seen<'_>) -> bool) -> bool {
        let mut found = false;
        self.read(since.., &|node| Some(&self.nodes[node].id), &mut |seen| found = found || test(seen));
        found
    }

    /// Gives all that was seen, with the maps of `layout` folded, but for the nodes that `held_back` marks.
    pub fn report(&self, layout: &Layout, held_back: &[bool], each: &mut dyn FnMut(Seen<'_>)) {
        let ids = (layout.maps != self.layout.maps || !layout.purged_keys.is_empty()).then(|| self.ids_under(layout));
        let id_of = |node: usize| ids.as_ref().map_or(&self.nodes[node].id, |ids| &ids[node]);
        // Plain text among other payloads is a broken message, and no signature of `$`.
        let is_sound = |node: usize| layout.is_text || !self.shapes[self.nodes[node].shape].is_text;
        self.read(0.., &|node| (is_sound(node) && held_back.get(node) != Some(&true)).then(|| id_of(node)), each);
    }

    /// For each node, whether to hold it back.
    pub fn doubts(&self, layout: &Layout, caution: Caution, standing_of: impl Fn(&FieldId) -> Standing) -> Vec<bool> {
        let ids = self.ids_under(layout);
        let standing = |(index, id): (usize, &FieldId)| {
            let node = &self.nodes[index];
            let is_certain = !self.is_key(index)
                || layout.maps.contains(&ids[node.parent as usize])
                || self.shapes[node.shape].column(id).is_some()
                || layout.named.iter().any(|named| named.is_within(id));
            if is_certain { Standing::Settled } else { standing_of(id) }
        };
        let standings: Vec<Standing> = ids.iter().enumerate().map(standing).collect();
        let mut counts = vec![KeyCounts::default(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().filter(|(index, _)| self.is_key(*index)) {
            let (counts, objects) = (&mut counts[node.parent as usize], self.nodes[node.parent as usize].objects);
            counts.held += node.count;
            counts.seen_once += u32::from(node.count == 1);
            counts.fixed +=
                u32::from(standings[index] == Standing::Settled || node.count >= objects.max(TELLING_OBJECTS));
        }
        let mut held_back: Vec<bool> = Vec::with_capacity(self.nodes.len());
        for (node, standing) in self.nodes.iter().zip(standings) {
            let at = node.parent as usize;
            held_back.push(
                node.parent != NONE
                    && (held_back[at] || standing == Standing::New && self.nodes[at].is_doubtful(counts[at], caution)),
            );
        }
        held_back
    }

    /// Each node's field, were the maps those of `layout`.
    pub(super) fn ids_under(&self, layout: &Layout) -> Vec<FieldId> {
        let mut ids: Vec<FieldId> = Vec::with_capacity(self.nodes.len());
        for (index, node) in self.nodes.iter().enumerate() {
            let Some(parent) = ids.get(node.parent as usize) else {
                ids.push(node.id.clone());
                continue;
            };
            let stays = || {
                (!layout.maps.contains(parent) || is_named(layout, parent, &node.name))
                    && !layout.is_purged(&parent.path, &node.name)
            };
            let step = match () {
                () if self.nodes[node.parent as usize].elements == index as u32 => Step::Element,
                () if self.is_key(index) && stays() => Step::Key(node.name.to_string()),
                () => Step::Entry,
            };
            ids.push(FieldId { part: parent.part, path: parent.path.child(&step) });
        }
        ids
    }

    fn is_key(&self, index: usize) -> bool {
        let parent = self.nodes.get(self.nodes[index].parent as usize);
        parent.is_some_and(|parent| ![parent.elements, parent.entries].contains(&(index as u32)))
    }

    fn read<'a>(
        &'a self,
        cells: RangeFrom<usize>,
        id_of: &dyn Fn(usize) -> Option<&'a FieldId>,
        each: &mut dyn FnMut(Seen<'_>),
    ) {
        for cell in &self.cells[cells] {
            let node = &self.nodes[cell.node as usize];
            let shape = &self.shapes[node.shape];
            let segment = shape.segment.as_deref();
            let segment_by = shape.segment_by.as_ref();
            let mut give = |segment, field, shown, sighting| {
                each(Seen { segment, segment_by, field, shown, day: cell.day, sighting })
            };
            if cell.node == shape.whole {
                // A declared column is seen in every record of its schema, whether or not it has a value there.
                for (part, declaration) in &shape.declarations {
                    let of_table = declaration.is_table;
                    let segment = if of_table { declaration.name.as_deref() } else { segment };
                    for (path, column) in &declaration.columns {
                        let field = Cow::Owned(FieldId { part: *part, path: path.clone() });
                        let sighting = cell.times(declaration.schema_id.as_deref());
                        give(segment, field, Shown::Declared { column, of_table }, sighting);
                    }
                }
            } else if let Some(column) = shape.column(&node.id) {
                if let lengths @ Sighting { longest: Some(_), .. } = cell.lengths() {
                    give(segment, Cow::Borrowed(&node.id), Shown::Declared { column, of_table: false }, lengths);
                }
            } else if let Some(id) = id_of(cell.node as usize).filter(|id| !is_container_only(id, cell)) {
                let (shown, sighting) = match ValueType::ALL.get(cell.kind) {
                    None => (Shown::Null, Sighting::default()),
                    Some(kind) => {
                        let Sighting { first, last, .. } = cell.times(shape.schema_id(id.part));
                        (Shown::Observed(*kind), Sighting { first, last, ..cell.lengths() })
                    }
                };
                give(segment, Cow::Borrowed(id), shown, sighting);
            }
        }
    }
}

/// Every record has a list of headers, and one without a key has nothing there.
fn is_container_only(id: &FieldId, cell: &Cell) -> bool {
    id.path.is_root() && (id.part == Part::Headers || (id.part == Part::Key && cell.kind == NULL))
}

impl Shape {
    fn column(&self, id: &FieldId) -> Option<&Column> {
        self.declarations.iter().find(|(part, _)| *part == id.part)?.1.columns.get(&id.path)
    }

    fn schema_id(&self, wanted: Part) -> Option<&str> {
        self.declarations.iter().find(|(part, _)| *part == wanted)?.1.schema_id.as_deref()
    }
}

impl Node {
    fn is_doubtful(&self, counts: KeyCounts, caution: Caution) -> bool {
        let presence = counts.held as f64 / (self.objects as f64 * f64::from(self.keys));
        counts.fixed * 2 < self.keys
            && match caution {
                Caution::Full if self.objects < TELLING_OBJECTS => self.parent != NONE,
                Caution::Full => presence < 0.6,
                Caution::Least => self.keys >= 8 && presence < 0.2 && counts.seen_once * 2 > self.keys,
            }
    }
}

impl Cell {
    fn times(&self, schema_id: Option<&str>) -> Sighting {
        let first = Some(First { at: self.first, schema_id: schema_id.map(Box::from) });
        Sighting { first, last: Some(self.last), ..Sighting::default() }
    }

    fn lengths(&self) -> Sighting {
        let has_length = self.kind == ValueType::String as usize || self.kind == ValueType::Array as usize;
        let (longest, shortest) = (has_length.then_some(self.longest), has_length.then_some(self.shortest));
        Sighting { longest, shortest, ..Sighting::default() }
    }
}
