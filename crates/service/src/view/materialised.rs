//! Statuses and events in memory. Nobody asks for most of them, so they stay JSON until someone does.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use serde::{Deserialize, de::DeserializeOwned};

use super::follower::MaterialisedView;

pub const MAX_EVENTS: usize = 20_000;
const MAX_EVENT_BYTES: usize = 64 << 20;

type Json = Arc<[u8]>;

pub fn parsed<T: DeserializeOwned>(all: Vec<Json>) -> Vec<T> {
    all.iter().filter_map(|json| serde_json::from_slice(json).ok()).collect()
}

/// Each topic's latest status.
#[derive(Default)]
pub struct Statuses(pub BTreeMap<String, Json>);

impl MaterialisedView for Statuses {
    const BACKLOG: i64 = i64::MAX;

    fn keep(&mut self, key: &[u8], value: Option<&[u8]>) {
        let topic = String::from_utf8_lossy(key).into_owned();
        match value {
            Some(json) => self.0.insert(topic, json.into()),
            None => self.0.remove(&topic),
        };
    }
}

/// The newest events, oldest first.
#[derive(Default)]
pub struct RecentEvents {
    events: VecDeque<(Subject, Json)>,
    bytes: usize,
}

#[derive(Deserialize)]
pub struct Subject {
    pub topic: String,
    pub incident: String,
}

impl RecentEvents {
    /// The newest `limit` that are wanted, oldest first.
    pub fn select(&self, is_wanted: impl Fn(&Subject) -> bool, limit: usize) -> Vec<Json> {
        let wanted = self.events.iter().rev().filter(|(subject, _)| is_wanted(subject)).take(limit);
        let mut found: Vec<Json> = wanted.map(|(_, json)| json.clone()).collect();
        found.reverse();
        found
    }
}

impl MaterialisedView for RecentEvents {
    /// The marker that ends each transaction has an offset too.
    const BACKLOG: i64 = 2 * MAX_EVENTS as i64;

    fn keep(&mut self, _: &[u8], value: Option<&[u8]>) {
        let json = value.unwrap_or_default();
        let Ok(subject) = serde_json::from_slice(json) else { return };
        self.bytes += json.len();
        self.events.push_back((subject, json.into()));
        while self.events.len() > MAX_EVENTS || self.bytes > MAX_EVENT_BYTES {
            self.bytes -= self.events.pop_front().map_or(0, |(_, json)| json.len());
        }
    }
}
