//! The hash key, withheld event types and purged keys: each hides text, and costs no finding.

use std::collections::BTreeMap;

use super::*;
use topicdrift_config::HashKey;
use topicdrift_detect::Rewrite;
use topicdrift_engine::diff;
use topicdrift_model::Action;
use topicdrift_profile::hash_of_text;

const WARDS: &str = "segment_by: ward, fields: {ward: {sensitive: true}}";

impl Topic {
    fn restart_with(&mut self, secret: Option<&str>) -> &mut Self {
        self.events();
        self.engine.handle(Input::EndOfInput);
        let mut rules = rules(&self.config);
        rules.hash_key = secret.map(HashKey::from_secret);
        self.engine = TopicEngine::new(name(), rules, Default::default(), self.reloaded());
        for partition in 0..2 {
            self.engine.open_partition(partition, 0);
        }
        self
    }

    fn has_stored(&self, word: u64) -> bool {
        memchr::memmem::find(&self.stored(), &word.to_be_bytes()).is_some()
    }

    fn segments(&self) -> Vec<&str> {
        self.engine.state().segments()
    }
}

/// Two names whose hashes agree in the 16 bits that version 1 kept.
fn colliding() -> [String; 2] {
    let mut seen = BTreeMap::new();
    let mut names = (0..).map(|index| format!("zq{index}"));
    names.find_map(|name| Some([seen.insert(hash_of_text(&name) >> 48, name.clone())?, name])).unwrap()
}

fn wards(draft: &mut Draft, random: &mut Rng) {
    let ward = pick(random, &["oncology", "maternity"]);
    (draft.value["ward"], draft.value[if ward == "oncology" { "dose" } else { "weeks" }]) = (ward.into(), 1.into());
}

fn quoted_in_oncology(draft: &mut Draft, random: &mut Rng) {
    wards(draft, random);
    if draft.value["ward"] == "oncology" {
        quote_price(draft, random);
    }
}

#[test]
fn withheld_event_types_are_numbered_and_never_collide() {
    let names = colliding();
    let mut topic = Topic::new(WARDS);
    topic.run(STEADY, |draft, random| draft.value["ward"] = names[random.usize(..2)].as_str().into());
    assert_eq!(topic.segments(), ["withheld-type-1", "withheld-type-2"]);
    let history = json!(topic.final_trail(Timestamp(START)).records).to_string();
    assert!(history.contains("withheld-type-2") && !history.contains("withheld-hash") && !history.contains("zq"));
}

#[test]
fn event_types_of_version_1_are_numbered_and_keep_their_baselines() {
    let mut topic = Topic::new("segment_by: ward");
    assert_eq!(topic.run(STEADY, wards).run(2, quoted_in_oncology).news(), ["opened ticket type_changed price"]);
    topic.engine.handle(Input::EndOfInput);
    let old = |name: &str| (name.to_owned(), format!("withheld-{:04x}", hash_of_text(name) >> 48));
    let (names, mut state) = (BTreeMap::from([old("oncology"), old("maternity")]), topic.reloaded());
    state.incidents.rewrite(&mut state.baseline, Rewrite::Segments(&names));
    state.trail.ledger.rename_segments(&names);
    topic.config = WARDS.to_owned();
    topic.engine = TopicEngine::new(name(), rules(WARDS), Default::default(), state);

    assert_eq!(topic.restart_with(Some("a")).run(6, quoted_in_oncology).news(), [""; 0]);
    assert_eq!(topic.segments(), ["withheld-type-1", "withheld-type-2"]);
    let stored = String::from_utf8_lossy(&topic.stored()).into_owned();
    assert!(names.iter().all(|(name, old)| !stored.contains(name) && !stored.contains(old)));
    assert_eq!(topic.run(12, wards).news(), ["resolved ticket type_changed price"]);

    topic.config = "segment_by: ward".to_owned();
    assert_eq!(topic.restart_with(Some("a")).run(2, wards).news(), [""; 0]);
    assert_eq!(topic.segments(), ["maternity", "oncology"]);
}

#[test]
fn diff_matches_withheld_event_types_without_their_hashes() {
    let data = |oncology: usize, is_broken: bool| {
        let record = move |index: usize| match index % 10 >= 10 - oncology || index == oncology % 2 {
            true => json!({"ward": "oncology", "dose": 1, "bed": if is_broken { json!("4") } else { json!(4) }}),
            false => json!({"ward": "maternity", "weeks": 1, "bed": 4}),
        };
        survey(WARDS, (0..1000).map(|index| record(index).to_string()))
    };
    let old = data(4, false).profile;
    assert!(!json!(old.report()).to_string().contains("withheld-hash"));
    for old in [saved(&old), old] {
        let events = diff(&name(), &rules(WARDS), &old, &data(5, true)).events;
        let found = Vec::from_iter(events.iter().map(|event| (brief(event), event.segment.as_deref())));
        assert_eq!(found, [("opened ticket type_changed bed".to_owned(), Some("withheld-type-1"))]);
    }
}

#[test]
fn a_hash_key_hides_stored_hashes_and_changes_no_event() {
    let story = |secret: Option<&str>| {
        let mut topic = Topic::new(WARDS);
        topic.run(STEADY, wards).restart_with(secret).run(3, wards).run(3, |draft, random| {
            wards(draft, random);
            if draft.value["client"] == "android" {
                draft.value["status"] = "held".into();
            }
            draft.value["shop"]["town"] = draft.value["shop"].as_object_mut().unwrap().remove("city").unwrap();
        });
        let fingerprint = |text: &str| topicdrift_detect::Salt::new(7).fingerprint(hash_of_text(text));
        let guesses = [fingerprint("oncology"), fingerprint("paid"), hash_of_text("paid")];
        let confirmed = guesses.map(|guess| topic.has_stored(guess));
        let profiles = json!(topic.final_trail(Timestamp(START)).profiles.last().unwrap().report.fields);
        let counted = ["status", "ward"].map(|field| profiles[field]["distinct"].clone());
        (confirmed, topic.events().to_vec(), counted, json!(topic.reloaded().export()))
    };
    let (plain, keyed) = (story(None), story(Some("a")));
    assert_eq!((plain.0, keyed.0), ([true; 3], [false; 3]));
    assert!(plain.1.iter().any(|event| event.cause.is_some()) && plain.1.len() >= 2, "{:?}", plain.1);
    assert_eq!((plain.1, plain.2, plain.3), (keyed.1, keyed.2, keyed.3));
}

#[test]
fn a_changed_or_missing_hash_key_raises_nothing_and_shown_values_stay_known() {
    for secret in [Some("b"), None] {
        let mut topic = Topic::new(WARDS);
        topic.restart_with(Some("a")).run(STEADY, wards).restart_with(secret);
        let held = |draft: &mut Draft, random: &mut Rng| {
            wards(draft, random);
            if random.u8(..10) == 0 {
                draft.value["status"] = "held".into();
            }
        };
        assert_eq!(topic.run(1, held).news(), ["opened ticket value_added status"], "{secret:?}");
        assert_eq!(topic.run(STEADY, held).news(), [""; 0], "{secret:?}");
        assert_eq!(topic.segments(), ["withheld-type-3", "withheld-type-4"]);
    }
}

#[test]
fn a_purged_key_stays_out_under_any_hash_key_and_a_new_field_is_still_named() {
    let with = |keys: &'static [&'static str]| {
        move |draft: &mut Draft, _: &mut Rng| keys.iter().for_each(|key| draft.value["shop"][key] = json!({"n": 1}))
    };
    let mut topic = Topic::steady("");
    topic.restart_with(Some("a")).run(2, with(&["cmiller"])).events();
    let mut published = std::mem::take(&mut topic.events);
    let first = topic.final_trail(Timestamp(START)).records;
    let outcome = topic.decide(Action::Purge { path: "shop.*".parse().unwrap(), keys: vec!["cmiller".to_owned()] });
    assert_eq!(outcome.incidents, [published[0].incident.clone()]);
    published.iter_mut().for_each(|event| topic.engine.state().purges().iter().for_each(|purge| purge.redact(event)));

    assert_eq!(topic.run(14, with(&["cmiller"])).restart_with(Some("a")).news(), [""; 0]);
    assert_eq!(topic.run(2, with(&["cmiller", "note"])).news(), ["opened ticket field_added shop.note"]);
    assert_eq!(topic.restart_with(None).run(6, with(&["cmiller", "note"])).news(), [""; 0]);
    let (trail, status) = (topic.final_trail(Timestamp(START)), topic.engine.status(Timestamp(START)));
    let reports = Vec::from_iter(trail.profiles.iter().map(|profile| &profile.report));
    let shown = json!([outcome, published, status, trail.records, reports]).to_string();
    assert!(!shown.contains("cmiller") && !String::from_utf8_lossy(&topic.stored()).contains("cmiller"), "{shown}");
    let mut signatures = first.iter().flat_map(|record| &record.signatures);
    let written = signatures.find(|entry| entry.path.as_str() == "shop.cmiller").unwrap();
    assert!(trail.records.iter().any(|record| record.withdrawn.contains(&written.number)));
}

#[test]
fn a_personal_key_that_was_stored_leaves_the_state_in_silence() {
    let with_address = |draft: &mut Draft, _: &mut Rng| draft.value["jo@corp.example"] = 1.into();
    // A config that names the key has it stored as version 1 did.
    let mut topic = Topic::steady(r#"fields: {'["jo@corp.example"]': {}}"#);
    assert_eq!(topic.run(3, with_address).news(), [r#"opened ticket field_added ["jo@corp.example"]"#]);
    topic.final_trail(Timestamp(START));
    topic.config.clear();
    assert_eq!(topic.restart_with(None).run(6, with_address).news(), [""; 0]);
    assert_eq!(topic.open_incidents().len(), 1);
    assert!(!String::from_utf8_lossy(&topic.stored()).contains("corp.example"));
}
