//! Reconciles what a topic's totals say with what each event type says.

use std::collections::BTreeMap;

use super::{
    Context, Detector, Finding,
    scope::{Scope, stats_of},
    statistic::Statistic,
};
use topicdrift_model::{FieldId, Kind};
use topicdrift_profile::Profile;

/// How far a statistic lies from its centre within one event type.
struct SegmentGap<'a> {
    segment: &'a str,
    gap: f64,
    weight: f64,
}

/// Drops a finding that only reflects a new mix of event types, and names the type to which one is confined.
pub fn reconcile(
    mut finding: Finding,
    segments: &BTreeMap<String, Scope>,
    profile: &Profile,
    context: &Context<'_>,
) -> Option<Finding> {
    let (Some(field), Some(predicate)) = (&finding.field, &finding.predicate) else { return Some(finding) };
    if profile.segments.is_empty() || profile.layout.discriminators().contains(field) {
        return Some(Finding { segment: None, ..finding });
    }
    if matches!(finding.kind, Kind::FieldAdded | Kind::FieldRenamed) {
        return reconcile_new_field(finding, segments, profile);
    }
    let Detector::Series { segment: found_in, statistic } = &finding.detector else { return Some(finding) };
    let direction = if predicate.rising { 1.0 } else { -1.0 };
    let gaps = gaps(field, *statistic, direction, segments, profile, context);
    let weight: f64 = gaps.iter().map(|each| each.weight).sum();
    let excess: f64 = gaps.iter().map(|each| each.gap * each.weight).sum();
    let Some(worst) = gaps.iter().max_by(|left, right| (left.gap * left.weight).total_cmp(&(right.gap * right.weight)))
    else {
        // No event type in this block has the field, so it has only gone with those that do.
        let is_of_others = *statistic == Statistic::Missing
            && predicate.rising
            && segments.values().any(|scope| scope.fields.contains_key(field));
        return (!is_of_others).then_some(finding);
    };
    // Duplicates can lie across event types, with none inside any.
    if found_in.is_none() && *statistic != Statistic::Repeats && excess <= 0.4 * weight * finding.overall_gap {
        return None;
    }
    let (others_weight, others_excess) = (weight - worst.weight, excess - worst.gap * worst.weight);
    let would_have_shown = others_weight * if statistic.is_rate() { worst.gap } else { 0.3 } >= 6.0;
    let is_confined =
        would_have_shown && others_excess < 0.15 * worst.gap * others_weight && others_excess < 0.3 * excess;
    let is_only_holder = gaps.len() == 1 && profile.segments.len() > 1;
    finding.centred_on = found_in.clone().or_else(|| (others_excess < 0.4 * excess).then(|| worst.segment.to_owned()));
    let is_where_found = found_in.as_ref().is_none_or(|name| name == worst.segment);
    finding.segment = (is_where_found && (is_confined || is_only_holder)).then(|| worst.segment.to_owned());
    // The figures are those of the scope that found it.
    if let Some(name) = found_in.as_ref().filter(|name| finding.segment.as_ref() != Some(name)) {
        finding.summary = format!("{}, measured in {name:?} events", finding.summary);
    } else if found_in.is_none() && finding.segment.is_some() && !is_only_holder && finding.kind != Kind::FieldRemoved {
        finding.summary += ", measured over all events";
    }
    Some(finding)
}

fn gaps<'a>(
    field: &FieldId,
    statistic: Statistic,
    direction: f64,
    segments: &BTreeMap<String, Scope>,
    profile: &'a Profile,
    context: &Context<'_>,
) -> Vec<SegmentGap<'a>> {
    let gap_in = |(segment, fields): (&'a String, _)| {
        let baseline = segments.get(segment)?.fields.get(field)?;
        let stats = stats_of(fields, field, baseline.parent.as_ref())?;
        let now = statistic.figure(&stats, &baseline.reference, context.salt.of(field))?;
        let gap = (now.get() - baseline.usual(statistic)?.get()) * direction;
        Some(SegmentGap { segment, gap, weight: now.weight.into() })
    };
    profile.segments.iter().filter_map(gap_in).collect()
}

fn reconcile_new_field(mut finding: Finding, segments: &BTreeMap<String, Scope>, profile: &Profile) -> Option<Finding> {
    let new = &finding.predicate.as_ref()?.field;
    let seen_before = |name: &String| {
        let here =
            profile.segments.get(name).and_then(|fields| fields.get(new)).map_or(0, |stats| stats.present().count);
        segments.get(name).and_then(|scope| scope.fields.get(new)).is_some_and(|field| field.present > here)
    };
    let holders = profile.segments.iter().filter_map(|(name, fields)| Some((name, fields.get(new)?)));
    let usually_lacks = |name: &String| {
        let usual = segments.get(name).and_then(|scope| scope.fields.get(new)?.usual(Statistic::Missing));
        usual.is_some_and(|usual| usual.value == 1.0)
    };
    let newly: Vec<_> = holders.filter(|(name, _)| !seen_before(name) || usually_lacks(name)).collect();
    let is_familiar = segments.keys().any(seen_before);
    let [(name, stats)] = newly[..] else {
        // A familiar field that spreads to several event types is a shift in its presence.
        return (!is_familiar || finding.kind == Kind::FieldRenamed).then_some(Finding { segment: None, ..finding });
    };
    // Only the event type's own baseline may report this, and it does not while the type is barely known.
    finding.segment.as_ref()?;
    let elsewhere = profile.fields.get(new)?.slots().saturating_sub(stats.slots());
    let would_have_shown =
        profile.copies.originals(elsewhere) as f64 * stats.present().count as f64 / stats.slots() as f64 >= 6.0;
    finding.segment =
        (is_familiar || would_have_shown || (elsewhere == 0 && profile.segments.len() > 1)).then(|| name.clone());
    Some(finding)
}
