//! Takes in what another thread's observer saw of the same block.

use super::{Cell, NONE, Observer};
use topicdrift_model::Part;

impl Observer {
    pub fn merge(&mut self, other: Self) {
        // Our node for each of theirs.
        let mut ours = vec![NONE; other.nodes.len()];
        let mut shapes = Vec::from_iter(other.shape_index);
        shapes.sort_unstable_by_key(|(_, index)| *index);
        for (key, index) in shapes {
            let theirs = &other.shapes[index];
            let known = self.shape_index.get(&key).map(|index| self.shapes[*index].whole);
            if let Some(whole) = known.or_else(|| self.push_shape(key, theirs.clone())) {
                let roots = &mut ours[theirs.whole as usize..][..=Part::ALL.len()];
                roots.iter_mut().zip(whole..).for_each(|(root, node)| *root = node);
            }
        }
        for (index, theirs) in other.nodes.iter().enumerate() {
            if let Some(parent) = ours.get(theirs.parent as usize).copied().filter(|parent| *parent != NONE) {
                ours[index] = match &other.nodes[theirs.parent as usize] {
                    array if array.elements == index as u32 => self.elements(parent),
                    map if map.entries == index as u32 => self.entries(parent),
                    _ => self.find_key(parent, NONE, &theirs.name),
                };
            }
            if let Some(node) = self.nodes.get_mut(ours[index] as usize) {
                node.count += theirs.count;
                node.objects += theirs.objects;
                node.is_map |= theirs.is_map;
            }
        }
        let cells = other.cells.into_iter().map(|cell| Cell { node: ours[cell.node as usize], ..cell });
        cells.filter(|cell| cell.node != NONE).for_each(|cell| self.take_cell(cell));
    }
}
