//! The other decisions: mutes, and replacing or purging a baseline.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Draft, Driving, Topic, name, pick, quote_price, rules};
use topicdrift_engine::{Input, TopicEngine, TopicState};
use topicdrift_model::{Action, Kind, Path, Phase, Selector, Severity, Timestamp};

fn path(text: &str) -> Path {
    text.parse().unwrap()
}

fn mute(selector: &Selector, until: i64) -> Action {
    Action::Mute { selector: selector.clone(), until: Timestamp(until) }
}

#[test]
fn a_muted_incident_opens_again_under_a_new_id_when_its_mute_ends_or_is_lifted() {
    let mut topic = Topic::steady("");
    let selector = Selector { incident: topic.run(1, quote_price).open_incidents().pop(), ..Selector::default() };
    topic.decide(mute(&selector, 100));
    topic.engine.handle(Input::Clock { now: Timestamp(99) });
    topic.events();
    topic.restart();
    topic.engine.handle(Input::Clock { now: Timestamp(100) });
    topic.decide(mute(&selector, 200));
    topic.decide(Action::Unmute { selector: selector.clone() });
    topic.events.extend(topic.engine.drain_events());
    let states: Vec<String> = topic.events.iter().map(|event| event.state.to_string()).collect();
    assert_eq!(states, ["opened", "muted", "opened", "muted", "opened"]);
    assert_eq!(topic.events.iter().map(|event| &event.id).collect::<std::collections::BTreeSet<_>>().len(), 5);
    assert!(topic.decide(Action::Unmute { selector: selector.clone() }).refusal.is_some());
    assert!(topic.decide(mute(&selector, 0)).refusal.unwrap().contains("before it arrived"));
}

#[test]
fn a_mute_by_selector_covers_later_pages_and_nothing_else() {
    let mut topic = Topic::steady("fields: {price: {arithmetic: true}}");
    let selector = Selector { kinds: vec![Kind::TypeChanged], path: Some(path("price")), ..Selector::default() };
    assert_eq!(topic.decide(mute(&selector, 100)).refusal, None);
    topic.run(1, |draft, random| {
        quote_price(draft, random);
        if random.bool() {
            draft.value["vat"] = 20.into();
        }
    });
    assert_eq!(topic.news(), ["muted page type_changed price", "opened ticket field_added vat"]);
    assert_eq!(topic.engine.status(Timestamp(0)).open[0].severity, Severity::Page);

    topic.run(8, |draft, random| {
        if random.bool() {
            draft.value["vat"] = 20.into()
        }
    });
    assert_eq!(topic.news(), ["resolved page type_changed price"]);
    assert_eq!(topic.run(1, quote_price).news().first().unwrap(), "muted page type_changed price");
    topic.engine.handle(Input::Clock { now: Timestamp(100) });
    assert_eq!(topic.news(), ["opened page type_changed price"]);
    assert_eq!(topic.engine.status(Timestamp(0)).mutes, []);
}

fn with_types(draft: &mut Draft, random: &mut Rng) {
    let kind = pick(random, &["sale", "sale", "return"]);
    draft.value["type"] = kind.into();
    draft.value[if kind == "sale" { "till" } else { "why" }] = random.u8(..4).into();
    draft.value["email"] = pick(random, &["ann@example.com", "bob@example.com"]).into();
}

fn exported(topic: &Topic) -> String {
    serde_json::to_string_pretty(&topic.engine.state().export().unwrap()).unwrap()
}

#[test]
fn an_imported_baseline_is_watching_at_once_under_another_salt() {
    for config in ["segment_by: type", "segment_by: type, values: none"] {
        let mut source = Topic::new(config);
        let baseline = exported(source.run(30, with_types));
        assert!(!baseline.contains("example.com") && baseline.contains("refunded") != config.contains("none"));
        let import = || {
            let mut topic = Topic { random: Rng::with_seed(5), ..Topic::new("") };
            topic.engine = TopicEngine::new(name(), rules(config), Default::default(), TopicState::new(99));
            (0..2).for_each(|partition| assert_eq!(topic.engine.open_partition(partition, 0), 0));
            let outcome = topic.decide(Action::Import { baseline: baseline.clone() });
            assert_eq!((outcome.refusal, outcome.decision.action), (None, Action::Import { baseline: String::new() }));
            assert_eq!(topic.engine.status(Timestamp(0)).state, Phase::Watching);
            topic
        };
        assert_eq!(exported(&import()), baseline);
        assert_eq!(import().run(25, with_types).loud(), [""; 0], "{config}");
        let mut drifting = import();
        drifting.run(4, |draft, random| {
            with_types(draft, random);
            draft.value["price"] = (draft.value["price"].as_f64().unwrap() * 100.0).into();
            if random.u8(..10) == 0 {
                draft.value["status"] = "held".into();
            }
        });
        let shown = ["opened ticket value_added status", "opened ticket unit_changed price"];
        assert_eq!(drifting.loud(), shown[..if config.contains("none") { 0 } else { 2 }], "{config}");
    }
}

#[test]
fn a_damaged_baseline_is_refused_and_changes_nothing() {
    let mut topic = Topic::steady("");
    topic.events();
    topic.engine.handle(Input::EndOfInput);
    let sound = exported(&topic);
    let damages: [(&str, Value, &str); 5] = [
        ("/fields", json!({"a.".repeat(200_000) + "a": {}}), "over 256 levels deep"),
        ("/fields/price/statistics/log_size/usual", json!(1e300), "price has a figure out of range"),
        ("/fields/price/never", json!("nul"), "unknown statistic \"nul\""),
        ("/fields/status/values/paid", json!(7), "status has a share out of range"),
        ("/fields", json!({"a.b": {}}), "a.b is there without the field around it"),
    ];
    for (pointer, damage, refusal) in damages {
        let mut baseline: Value = serde_json::from_str(&sound).unwrap();
        *baseline.pointer_mut(pointer).unwrap() = damage;
        let outcome = topic.decide(Action::Import { baseline: baseline.to_string() });
        assert!(outcome.refusal.as_ref().is_some_and(|why| why.contains(refusal)), "{outcome:?}");
    }
    assert_eq!(exported(&topic), sound);
}

#[test]
fn a_reset_closes_incidents_and_learns_again_in_silence() {
    for (path, phase) in [(None, Phase::Learning), (Some(path("price")), Phase::Watching)] {
        let mut topic = Topic::steady("");
        topic.run(2, quote_price).news();
        assert_eq!(topic.decide(Action::Reset { path }).incidents.len(), 1);
        assert_eq!(topic.engine.status(Timestamp(0)).state, phase);
        assert_eq!(topic.run(24, quote_price).news(), ["accepted ticket type_changed price"]);
        assert_eq!(topic.run(1, |_, _| {}).news(), ["opened ticket type_changed price"]);
    }
}

#[test]
fn purged_values_leave_the_state_and_stay_out() {
    let mut topic = Topic::new("segment_by: type");
    let drift = |status: &'static str| {
        move |draft: &mut Draft, random: &mut Rng| {
            with_types(draft, random);
            if draft.value["client"] == "ios-7.2" {
                quote_price(draft, random);
            }
            if random.u8(..10) == 0 {
                draft.value["status"] = status.into();
            }
        }
    };
    topic.run(24, with_types).run(2, drift("zq-held")).events();
    let values = ["zq-held", "zq-lost", "refunded", "ios-7.2", "return"];
    let held = |topic: &Topic| {
        values.map(|value| {
            memchr::memmem::find(&topic.stored(), &[&[0xa0 + value.len() as u8], value.as_bytes()].concat()).is_some()
        })
    };
    assert_eq!(held(&topic), [true, false, true, true, true]);

    for (field, touched) in [("status", 1), ("client", 1), ("type", 2)] {
        assert_eq!(
            topic.decide(Action::Purge { path: path(field), keys: Vec::new() }).incidents.len(),
            touched,
            "{field}"
        );
    }
    let mut published = std::mem::take(&mut topic.events);
    published.iter_mut().for_each(|event| topic.engine.state().purges().iter().for_each(|purge| purge.redact(event)));
    topic.engine.handle(Input::EndOfInput);
    topic.restart();
    assert_eq!(topic.run(3, drift("zq-lost")).loud(), ["opened ticket value_added status"]);
    assert_eq!(held(&topic), [false; 5]);
    let shown = json!([published, topic.events, topic.engine.status(Timestamp(0)), exported(&topic)]).to_string();
    assert_eq!(values.map(|value| shown.contains(value)), [false; 5], "{shown}");
}

#[test]
fn a_field_made_sensitive_leaves_open_incidents_and_no_later_restart_changes_them() {
    let hold = |status: &'static str| {
        move |draft: &mut Draft, random: &mut Rng| {
            if random.u8(..10) == 0 {
                draft.value["status"] = status.into();
            }
        }
    };
    let open = |topic: &Topic| json!(topic.engine.status(Timestamp(0)).open).to_string();
    for config in ["values: none", "fields: {status: {sensitive: true}}"] {
        let mut topic = Topic::steady("");
        topic.run(3, hold("zq-held")).events();
        assert!(open(&topic).contains("zq-held"));
        topic.engine.handle(Input::EndOfInput);
        topic.config = config.to_owned();
        topic.restart();
        assert!(open(&topic).contains("value_added") && !open(&topic).contains("zq-held"), "{config}");

        let mut topic = Topic::steady(config);
        topic.run(3, hold("zq-lost")).events();
        let before = open(&topic);
        topic.restart();
        assert!(before.contains("value_added") && open(&topic) == before, "{config}");
    }
}
