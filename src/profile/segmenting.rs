//! Finds the field that names a record's event type: the one that predicts which other keys are present.

use std::collections::{BTreeMap, BTreeSet};

use super::{Sample, hash_of_text};
use crate::{
    config::TopicRules,
    decode::{Decoded, Token, Value},
    model::{Part, Path, Step, personal},
};

const MIN_RECORDS: usize = 50;
const MAX_RECORDS: usize = 400;
/// Keys deeper than this say little about the event type.
const MAX_DEPTH: usize = 3;
/// A value seen fewer times predicts anything by chance.
const MIN_GROUP: usize = 5;

/// Each path of one record, with the hash of its text if it has some.
type Outline = BTreeMap<Path, Option<u64>>;

pub fn find_discriminator(sample: &Sample, rules: &TopicRules) -> Option<Path> {
    let mut decoded = Decoded::new(sample.catalog().clone());
    let mut outlines: Vec<Outline> = Vec::new();
    for record in sample.records().take(MAX_RECORDS) {
        if record.value.as_deref().is_some_and(|value| decoded.read(value, &record.view()).is_ok()) {
            outline(decoded.part(Part::Value).root(), &Path::root(), MAX_DEPTH, outlines.push_mut(Outline::new()));
        }
    }
    if outlines.len() < MIN_RECORDS {
        return None;
    }
    let mut holders: BTreeMap<&Path, usize> = BTreeMap::new();
    outlines.iter().flat_map(Outline::keys).for_each(|path| *holders.entry(path).or_default() += 1);
    let is_purged =
        |object: &Path, key: &str| rules.purged_keys.iter().any(|it| it.object == *object && it.withholds(key));
    holders.retain(|path, _| personal::without_keys(path, is_purged).is_none());
    let everywhere = |path: &Path| {
        outlines.iter().filter(|outline| matches!(outline.get(path), Some(Some(_)))).count() * 100
            >= outlines.len() * 98
    };
    let named = |key: &str| Path::root().child(&Step::Key(key.to_owned()));
    if everywhere(&named("specversion")) && everywhere(&named("type")) {
        return Some(named("type"));
    }
    // A config that selects an event type by name shows which field carries it.
    let selected: Vec<Option<u64>> = rules.selected_segments().map(|name| Some(hash_of_text(name))).collect();
    let carries_selected =
        |path: &&&Path| outlines.iter().any(|outline| outline.get(**path).is_some_and(|hash| selected.contains(hash)));
    if let Some(path) =
        holders.keys().filter(carries_selected).filter(|path| everywhere(path)).min_by_key(|path| path.steps().len())
    {
        return Some((*path).clone());
    }
    let optional: Vec<&Path> = holders
        .iter()
        .filter(|(_, count)| (MIN_GROUP..=outlines.len() - MIN_GROUP).contains(count))
        .map(|(path, _)| *path)
        .collect();
    let scored = holders
        .keys()
        .filter(|path| everywhere(path))
        .filter_map(|path| Some((score(path, &outlines, &optional)?, *path)));
    // Of two fields that predict alike, the one with fewer values or nearer the top is the type.
    scored
        .max_by_key(|((predicted, values), path)| (*predicted, std::cmp::Reverse((*values, path.as_str().len()))))
        .map(|(_, path)| path.clone())
}

fn outline(value: Value<'_>, path: &Path, depth: usize, into: &mut Outline) {
    if depth == 0 || !matches!(value.token(), Token::Object(..=1000)) || value.is_map() {
        return;
    }
    for child in value
        .children()
        .filter(|child| !matches!(child.token(), Token::Null) && !personal::is_personal_key(child.name()))
    {
        let path = path.child(&Step::Key(child.name().to_owned()));
        outline(child, &path, depth - 1, into);
        into.insert(
            path,
            if let Token::Text(text) = child.token() { Some(hash_of_text(child.text(text))) } else { None },
        );
    }
}

/// How many optional keys the value of `candidate` settles, and how many values it has.
fn score(candidate: &Path, outlines: &[Outline], optional: &[&Path]) -> Option<(usize, usize)> {
    let mut groups: BTreeMap<Option<u64>, Vec<&Outline>> = BTreeMap::new();
    outlines
        .iter()
        .for_each(|outline| groups.entry(outline.get(candidate).copied().flatten()).or_default().push(outline));
    let values = groups.len();
    groups.retain(|value, group| value.is_some() && group.len() >= MIN_GROUP);
    if values * MIN_GROUP > outlines.len() || groups.values().map(Vec::len).sum::<usize>() * 10 < outlines.len() * 7 {
        return None;
    }
    let settles = |path: &&&Path| {
        let held = |group: &Vec<&Outline>| group.iter().filter(|outline| outline.contains_key(**path)).count();
        let verdicts: Option<BTreeSet<bool>> =
            groups.values().map(|group| (held(group) % group.len() == 0).then(|| held(group) > 0)).collect();
        verdicts.is_some_and(|verdicts| verdicts.len() == 2)
    };
    let predicted = optional.iter().filter(settles).count();
    // A field that only sways which keys come, such as the name of a source, is no event type.
    let sways = |path: &&&Path| {
        let share = |group: &[&Outline]| {
            group.iter().filter(|outline| outline.contains_key(**path)).count() as f64 / group.len() as f64
        };
        let shares = || groups.values().filter(|group| group.len() >= 2 * MIN_GROUP).map(|group| share(group));
        shares().fold(0.0, f64::max) - shares().fold(1.0, f64::min) > 0.6
    };
    let swayed = optional.iter().filter(|path| !settles(path)).filter(sways).count();
    (predicted > swayed).then_some((predicted, values))
}
