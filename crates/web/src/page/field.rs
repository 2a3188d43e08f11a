//! A field: its figures against the baseline, day by day, and its paper trail.

use maud::{Markup, html};

use super::{
    chart::{self, Line},
    parts::{capitalised, category_of, field_name, incident_list, tile, when},
    topic::types,
};
use crate::route::Route;
use topicdrift_detect::{Category, Share, Trend};
use topicdrift_model::Timestamp;
use topicdrift_profile::FieldReport;
use topicdrift_query::view::{
    Course, FieldView,
    words::{counted, decimal, percent, thousands},
};

const MAX_VALUES_SHOWN: usize = 12;
const MAX_TRAIL_ROWS: usize = 200;

pub fn render(view: &FieldView) -> Markup {
    let line = &view.line;
    html! {
        p.crumbs { a href="topics" { "Topics" } a href=(Route::Topic(view.topic.clone())) { (view.topic) } }
        h1 { code { (field_name(&line.field)) } }
        @match (&line.profile, &view.period) {
            (Some(profile), Some(period)) => {
                p.facts { span { "Seen " (counted(profile.count, "time")) " in the profile of " (period) } @if let Some(signature) = &line.signature { span { "declared as " code { (signature) } } } }
                (tiles(profile))
            }
            (None, Some(period)) => { p.facts { "Not seen in the profile of " (period) "." } }
            _ => {}
        }
        @if !view.incidents.is_empty() { h2 { "Incidents" } (incident_list(view.incidents.iter(), false)) }
        @for (category, title) in [(Category::Presence, "Presence"), (Category::Types, "Types"), (Category::Values, "Values")] {
            (section(view, category, title))
        }
        (days(view))
        (trail(view))
    }
}

fn tiles(profile: &FieldReport) -> Markup {
    html! {
        dl.tiles {
            (tile("Type", types(profile)))
            (tile("Presence", percent(profile.presence)))
            @if profile.null_rate > 0.0 { (tile("Null", percent(profile.null_rate))) }
            @if profile.distinct > 0 { (tile("Distinct values", thousands(profile.distinct))) }
            @if let Some(numeric) = &profile.numeric {
                @for (label, number) in [("Least", &numeric.min), ("Median", &numeric.median), ("Greatest", &numeric.max)] {
                    @if let Some(number) = number { (tile(label, number.to_string())) }
                }
            } @else if let Some(text) = &profile.text {
                (tile("Length", format!("{} to {}", text.min_length, text.max_length)))
            }
            @if let Some(array) = &profile.array {
                (tile("Mean length", decimal(array.mean_length)))
                (tile("Empty", percent(array.empty_rate)))
            }
        }
    }
}

/// The incidents that belong on the charts of one facet.
fn marks(view: &FieldView, category: Category) -> Vec<&Course> {
    view.incidents
        .iter()
        .filter(|course| course.kinds_on(&view.line.field).any(|kind| category_of(kind) == category))
        .collect()
}

fn section(view: &FieldView, category: Category, title: &str) -> Markup {
    let shares: Vec<&Share> = view.shares.iter().filter(|share| share.category == category).collect();
    let all = view.trends.iter().filter(|trend| trend.category == category);
    // The bars show each value's share, so only one that drifts gets a chart too.
    let is_telling = |trend: &&Trend| trend.is_drifting || !(category == Category::Values && trend.is_rate);
    let (charted, steady): (Vec<&Trend>, Vec<&Trend>) =
        all.filter(is_telling).partition(|trend| trend.recent.len() > 1);
    let steady = steady.into_iter().filter(|trend| trend.is_rate && trend.recent.is_empty());
    let mut remarks: Vec<String> =
        steady.map(|it| format!("{} has always been {}.", capitalised(&it.figure), percent(it.usual))).collect();
    if let ([only], Category::Types) = (&shares[..], category) {
        remarks.extend(only.name.as_ref().map(|name| format!("Every value has been of type {name}.")));
    }
    if category == Category::Values && view.line.sensitive {
        remarks.push("This field is sensitive. It is judged like any other, and its values are withheld.".into());
    }
    let has_bars = shares.len() > usize::from(category == Category::Types);
    html! {
        @if has_bars || !charted.is_empty() || !remarks.is_empty() {
            h2 { (title) @if !charted.is_empty() { small { "by window, against the baseline" } } }
            @if !remarks.is_empty() { p.quiet { (remarks.join(" ")) } }
            div.charts {
                @if has_bars { div.card { (against_baseline(&shares, &marks(view, category), MAX_VALUES_SHOWN)) } }
                @for trend in charted { (chart::line(&trend.into(), &marks(view, category))) }
            }
        }
    }
}

/// Each share as it usually is, and in the latest window. Those past `limit` are added up.
pub fn against_baseline(shares: &[&Share], incidents: &[&Course], limit: usize) -> Markup {
    let added = incidents.iter().filter(|course| course.is_open).filter_map(|it| it.latest.observed.get("new_values"));
    let is_known = |name: &&str| shares.iter().any(|share| share.name.as_deref() == Some(name));
    let added: Vec<&str> = added
        .filter_map(|names| names.as_array())
        .flatten()
        .filter_map(|name| name.as_str())
        .filter(|it| !is_known(it))
        .collect();
    let mut named: Vec<&Share> = shares.iter().copied().filter(|share| share.name.is_some()).collect();
    named.sort_by(|one, other| other.usual.max(other.latest).total_cmp(&one.usual.max(one.latest)));
    let mut rest = named.split_off(named.len().min(limit));
    rest.extend(shares.iter().filter(|share| share.name.is_none()));
    let row =
        |share: &Share| (html! { code { (share.name.as_deref().unwrap_or_default()) } }, [share.usual, share.latest]);
    let mut rows: Vec<_> = named.into_iter().map(row).collect();
    if !rest.is_empty() {
        let name =
            html! { em { "all others" } @for name in added.iter().take(2) { small { "new: " code { (name) } } } };
        rows.push((name, [rest.iter().map(|it| it.usual).sum(), rest.iter().map(|it| it.latest).sum()]));
    }
    chart::pairs(["Baseline", "Latest window"], &rows)
}

fn days(view: &FieldView) -> Markup {
    type Figure = fn(Option<&FieldReport>) -> Option<f64>;
    let figures: [(&str, bool, Figure); 4] = [
        ("Presence", true, |day| Some(day.map_or(0.0, |day| day.presence))),
        ("Null rate", true, |day| Some(day?.null_rate)),
        ("Median", false, |day| day?.numeric.as_ref()?.median.as_ref()?.as_f64()),
        ("Mean length", false, |day| {
            day?.text.as_ref().map(|it| it.mean_length).or(day?.array.as_ref().map(|it| it.mean_length))
        }),
    ];
    let chart = |(title, is_rate, figure): (&str, bool, Figure)| {
        let (times, values): (Vec<Timestamp>, Vec<f64>) =
            view.days.iter().filter_map(|day| Some((day.end, figure(day.profile.as_ref())?))).unzip();
        let line = Line { title: title.into(), is_rate, usual: None, values: &values, times: &times };
        values
            .iter()
            .any(|value| *value != values[0])
            .then(|| chart::line(&line, &marks(view, if is_rate { Category::Presence } else { Category::Values })))
    };
    let charts: Vec<Markup> = figures.into_iter().filter_map(chart).collect();
    html! {
        @if !charts.is_empty() {
            h2 { "Day by day" small { "the figures that moved" } }
            div.charts { @for chart in charts { (chart) } }
        }
    }
}

fn trail(view: &FieldView) -> Markup {
    let has_segments = view.history.iter().any(|signed| signed.segment.is_some());
    let has_lengths = view.history.iter().any(|signed| signed.observed_max_length.is_some());
    let left_out = view.history.len().saturating_sub(MAX_TRAIL_ROWS);
    html! {
        @if !view.history.is_empty() {
            h2 { "Paper trail" @if left_out > 0 { small { "after " (left_out) " earlier rows" } } }
            div.card.flush { table {
                thead { tr {
                    th { "Signature" }
                    @if has_segments { th { "Event type" } }
                    th.wide { "Source" }
                    @if has_lengths { th.number.wide { "Longest" } }
                    th { "First seen" }
                    th { "Last seen" }
                } }
                tbody { @for signed in &view.history[left_out..] { tr {
                    td { code { (signed.signature) } @if signed.has_ended { " " span.badge.over { "ended" } } }
                    @if has_segments { td.name { (signed.segment.as_deref().unwrap_or_default()) } }
                    td.wide.quiet { (signed.source) }
                    @if has_lengths { td.number.wide { @if let Some(length) = signed.observed_max_length { (length) } } }
                    td { (when(signed.first_seen)) }
                    td { (when(signed.last_seen)) }
                } } }
            } }
        }
    }
}
