//! The first page, and the list of topics.

use maud::{Markup, html};

use super::parts::{ago, incident_list, state};
use crate::{
    answers::{TopicLine, is_stale},
    route::Route,
};
use topicdrift_model::{Phase, Severity};
use topicdrift_query::view::{
    Course,
    words::{counted, thousands},
};

const MAX_TOPICS_LISTED: usize = 2_000;
const MAX_TROUBLED_LISTED: usize = 20;

pub fn incidents(incidents: &[Course], topics: &[TopicLine]) -> Markup {
    let of = |severity| incidents.iter().filter(move |course| course.latest.severity == severity);
    let is_troubled =
        |line: &&TopicLine| matches!(line.state, Phase::Stalled | Phase::Denied) || is_stale(line.updated_at);
    let troubled: Vec<&TopicLine> = topics.iter().filter(is_troubled).collect();
    let [pages, tickets, logs] = [Severity::Page, Severity::Ticket, Severity::Log].map(|severity| of(severity).count());
    let count = |label: &str, count: usize, tone: &str| {
        html! { div.(if count > 0 { tone } else { "" }) { dt { (label) } dd { (thousands(count as u64)) } } }
    };
    html! {
        h1 { "Open incidents" }
        dl.tiles.large {
            (count("Pages", pages, "page"))
            (count("Tickets", tickets, "ticket"))
            (count("Topics", topics.len(), ""))
            (count("Topics not being read", troubled.len(), "page"))
        }
        @if pages + tickets == 0 {
            p.card.calm { "No page or ticket is open. " a href="topics" { "See the topics" } }
        }
        @if pages > 0 { h2 { "Pages" } (incident_list(of(Severity::Page), true)) }
        @if tickets > 0 { h2 { "Tickets" } (incident_list(of(Severity::Ticket), true)) }
        @if !troubled.is_empty() { h2 { "Topics not being read" } (table(&troubled, MAX_TROUBLED_LISTED)) }
        @if logs > 0 {
            details { summary { (counted(logs as u64, "small move")) ", only logged" } (incident_list(of(Severity::Log), true)) }
        }
    }
}

pub fn topics(topics: &[TopicLine], search: &str) -> Markup {
    let count = counted(topics.len() as u64, "topic");
    html! {
        h1 { "Topics" }
        p.quiet {
            @if search.is_empty() { (count) ". Search by a part of the name, or by a state such as " code { "stalled" } "." }
            @else { (count) " for “" (search) "”. " a href="topics" { "Show all" } }
        }
        @if !topics.is_empty() { (table(&topics.iter().collect::<Vec<_>>(), MAX_TOPICS_LISTED)) }
    }
}

fn table(topics: &[&TopicLine], limit: usize) -> Markup {
    let count = |count: usize, tone: &str| html! { td.number { @if count > 0 { span.badge.(tone) { (count) } } } };
    html! {
        div.card.flush { table {
            thead { tr { th { "Topic" } th { "State" } th.number { "Pages" } th.number { "Tickets" } th.number.wide { "Updated" } } }
            tbody { @for line in topics.iter().take(limit) { tr {
                td.name {
                    a href=(Route::Topic(line.topic.clone())) { (line.topic) }
                    @if let Some(reason) = &line.reason { small { (reason) } }
                }
                td { (state(line.state, line.updated_at)) }
                (count(line.pages, "page"))
                (count(line.tickets, "ticket"))
                td.number.wide.quiet { (ago(line.updated_at)) }
            } } }
        } }
        @if topics.len() > limit { p.quiet { "And " (thousands((topics.len() - limit) as u64)) " more, which a search finds." } }
    }
}
