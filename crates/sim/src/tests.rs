use super::{
    outcome::{last_of, published, stored},
    world::Trouble,
    *,
};
use topicdrift_kafka::{Destination, Outgoing};
use topicdrift_model::{DriftEvent, Phase, TopicStatus, faults::Sabotage};
use topicdrift_service::internals::sleep;
use topicdrift_state::record::{FORMAT_VERSION, Key};

/// Without their ids.
fn events_of(outcome: &Outcome, topic: &str) -> Vec<String> {
    let own = outcome.events.iter().filter_map(|event| event.strip_prefix(topic)?.rsplit_once(' '));
    let mut events: Vec<String> = own.map(|(event, _)| event.trim().to_owned()).collect();
    events.sort();
    events
}

#[test]
fn an_undisturbed_story_gives_the_events_that_it_was_written_for() {
    for (story, has_gap) in [(6, false), (9, true), (10, true), (11, true)] {
        let expected = Stage::new(story).unwrap().expected;
        let mut orders = vec![
            "accepted ticket field_added new",
            "muted ticket field_added new",
            "opened page type_changed n",
            "opened ticket field_added new",
            "resolved page type_changed n",
        ];
        orders.extend(has_gap.then_some("opened ticket data_gap -"));
        orders.sort_unstable();
        assert_eq!(events_of(&expected, "orders"), orders, "story {story}");
        assert_eq!(events_of(&expected, "refunds"), ["opened page presence_shifted n"], "story {story}");
    }
}

fn strike_at_every_step(story: u64, injection: Injection) {
    let stage = Stage::new(story).unwrap();
    assert!(stage.steps > 50);
    (0..stage.steps).for_each(|step| stage.check(0, [(step, injection)].into()).unwrap());
}

#[test]
fn a_crash_at_any_step_loses_and_repeats_nothing() {
    strike_at_every_step(7, Injection::Crash);
}

#[test]
fn nor_does_a_replica_that_freezes_at_any_step_and_wakes_after_its_id_has_expired() {
    strike_at_every_step(6, Injection::LongFreeze);
}

#[test]
fn random_schedules_keep_every_promise() {
    simulate(0..5 * STORIES).unwrap_or_else(|why| panic!("{why}"));
}

#[test]
fn without_any_one_safeguard_a_schedule_fails_and_its_seed_replays() {
    for sabotage in [Sabotage::Fencing, Sabotage::Transaction, Sabotage::Refusal, Sabotage::Abort] {
        sabotage.choose_for_this_thread();
        let stage = Stage::new(0).unwrap();
        let mut seeds = (0..1_000).map(|index| index * STORIES);
        let found = seeds.find_map(|seed| Some((seed, stage.check(seed, stage.draw_injections(seed)).err()?)));
        let (seed, why) = found.unwrap_or_else(|| panic!("nothing fails without {sabotage:?}"));
        assert_eq!(simulate(seed..seed + 1), Err(format!("seed {seed} fails: {why}")));
    }
}

fn overwrite(log: &mut Log, key: Key<'_>, version: u32) {
    let (mut client, bytes) = (log.init("another"), [&version.to_be_bytes()[..], &1_u32.to_be_bytes(), b"?"].concat());
    log.send(&mut client, &Outgoing { to: Destination::State, key: &key.chunk(0), value: Some(&bytes), headers: &[] });
    log.commit(&mut client).unwrap();
}

#[test]
fn a_bad_topic_says_what_is_wrong_and_changes_nothing_for_its_neighbour() {
    let stage = Stage::new(6).unwrap();
    let cases = [
        (Trouble::Denied, Phase::Denied, "the broker denied access"),
        (Trouble::Stalled, Phase::Stalled, "has records, and gives none"),
        (Trouble::Panics, Phase::Stalled, "topicdrift crashed on it"),
        (Trouble::Damaged, Phase::Stalled, "state/refunds/0 is damaged"),
    ];
    for (trouble, phase, reason) in cases {
        let mut world = stage.world(1);
        world.trouble = Some(trouble);
        if trouble == Trouble::Damaged {
            overwrite(&mut world.log.borrow_mut(), Key::State("refunds"), FORMAT_VERSION);
        }
        world.play();
        (0..45).for_each(|_| world.work());
        world.abandon();
        assert_eq!(world.fatal.take(), None);
        let log = world.log.borrow();
        let status: TopicStatus = last_of(&log, "refunds").unwrap();
        assert!(status.state == phase && status.reason.as_ref().unwrap().contains(reason), "{status:?}");
        let outcome = Outcome::of(&log, &world.source.borrow()).unwrap();
        assert_eq!(events_of(&outcome, "orders"), events_of(&stage.expected, "orders"), "{trouble:?}");
    }
}

#[test]
fn state_from_a_newer_version_is_refused_and_left_as_it_is() {
    let stage = Stage::new(0).unwrap();
    let world = stage.world(1);
    overwrite(&mut world.log.borrow_mut(), Key::Rules("not even watched"), FORMAT_VERSION + 1);
    let contents = || {
        let (log, mut records) = (world.log.borrow(), stored(&world.log.borrow()));
        records.remove(Key::Claim);
        (records, [Destination::Events, Destination::Status, Destination::History].map(|to| log.read(to, 0).count()))
    };
    let before = contents();
    world.play();
    let expected =
        format!("has format version {}, and this topicdrift reads up to {FORMAT_VERSION}", FORMAT_VERSION + 1);
    assert!(world.fatal.take().unwrap().contains(&expected));
    assert_eq!(contents(), before);
}

#[test]
fn a_topic_that_vanishes_resumes_if_it_returns_and_has_its_incidents_closed_after_a_day() {
    let stage = Stage::new(0).unwrap();
    let world = stage.world(1);
    world.play();
    let after = |hidden, seconds| {
        world.hidden.set(hidden);
        world.abandon();
        sleep(Duration::from_secs(seconds));
        (0..20).for_each(|_| world.work());
        let status: TopicStatus = last_of(&world.log.borrow(), "refunds").unwrap();
        (status.state, status.open.len(), status.updated_at)
    };
    assert!(matches!(after(Some("refunds"), 0), (Phase::Stalled, 1, _)));
    let statuses = || published::<TopicStatus>(&world.log.borrow(), Destination::Status, 0).collect::<Vec<_>>();
    let written = || statuses().iter().filter(|(_, status)| status.topic == "refunds").count();
    let before = written();
    for _ in 0..10 {
        sleep(Duration::from_secs(31));
        world.work();
    }
    assert_eq!(written(), before, "a topic that is gone has no heartbeat");
    assert!(matches!(after(None, 0), (Phase::Learning, 1, _)));
    assert!(matches!(after(Some("refunds"), 80_000), (Phase::Stalled, 1, _)));
    assert!(matches!(after(Some("refunds"), 80_000), (Phase::Stalled, 1, _)));
    let last = after(Some("refunds"), 10_000);
    assert!(matches!(last, (Phase::Stalled, 0, _)));
    assert_eq!(after(Some("refunds"), 100), last, "its status is no longer renewed");

    // Its state has left the shard's memory, and is read back rather than begun afresh.
    world.hidden.set(None);
    (0..20).for_each(|_| world.work());
    world.abandon();
    let log = world.log.borrow();
    assert_eq!(last_of::<TopicStatus>(&log, "refunds").unwrap().state, Phase::Learning);
    let events = published::<DriftEvent>(&log, Destination::Events, 0).filter(|(_, event)| event.topic == "refunds");
    let events: Vec<DriftEvent> = events.map(|(_, event)| event).collect();
    let [opened, given_up, reopened] = events.as_slice() else { panic!("{events:?}") };
    assert!(given_up.summary.starts_with("no longer followed"), "{given_up:?}");
    assert_ne!(opened.incident, reopened.incident, "ids go on counting");
}

/// A replica read on into a longer log of the same name, and was revoked before its next tick.
#[test]
fn a_last_checkpoint_publishes_nothing_from_a_recreated_topic() {
    [2_975, 63_479].into_iter().for_each(|seed| simulate(seed..seed + 1).unwrap());
}
