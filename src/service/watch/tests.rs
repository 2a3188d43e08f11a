use super::{opening::newest, *};
use crate::{
    config::Config,
    kafka::{OwnTopics, Retained},
    service::{Pace, Selection, Start},
};

fn options() -> Options {
    Options {
        config: Config::default(),
        window: None,
        selection: Selection::new(&[], &[]).unwrap(),
        own_topics: OwnTopics::new("test"),
        home: None,
        budget: Default::default(),
        start: Start::Beginning,
        exit_at_end: false,
        data_dir: None,
        local: None,
        pace: Pace::default(),
        registry: Default::default(),
        companions: Vec::new(),
    }
}

fn name() -> TopicName {
    TopicName { cluster: None, topic: "orders".into() }
}

fn log(retained: &Retained) -> Log<'_> {
    Log { retained, id: None, is_compacted: &|| false, is_revisited: false }
}

/// Reads up to `position` of a partition that ends at `end`, at a time in seconds, and gives the state published.
fn step(watch: &mut Watch<'_>, epoch: Instant, (seconds, position, end): (u64, i64, i64), was_denied: bool) -> Phase {
    let now = epoch + Duration::from_secs(seconds);
    watch.cursors.values_mut().for_each(|cursor| cursor.is_fetching = true);
    watch.advance(0, position);
    watch.tick(Some(&[(0, end)].into()), true, now);
    watch.status(now, was_denied).state
}

#[test]
fn a_topic_lags_until_it_reaches_where_its_end_was_half_a_minute_ago() {
    let options = options();
    let (mut watch, epoch) =
        (Watch::first_sight(name(), &options, &log(&[(0, 0..100)].into())).unwrap(), Instant::now());
    let steps = [
        ("in the backlog", (1, 50, 110), Phase::Lagging),
        ("past the backlog, though not at the end", (2, 105, 120), Phase::Learning),
        ("a little behind", (20, 110, 500), Phase::Learning),
        ("far behind", (40, 115, 900), Phase::Lagging),
        ("past an end that is itself old", (41, 130, 950), Phase::Lagging),
        ("caught up", (42, 950, 960), Phase::Learning),
    ];
    for (when, reading, expected) in steps {
        assert_eq!(step(&mut watch, epoch, reading, false), expected, "{when}");
    }
}

#[test]
fn a_partition_that_gives_nothing_is_stalled_or_denied() {
    for (was_denied, expected) in [(false, Phase::Stalled), (true, Phase::Denied)] {
        let options = options();
        let (mut watch, epoch) =
            (Watch::first_sight(name(), &options, &log(&[(0, 0..100)].into())).unwrap(), Instant::now());
        let states = [(1, 0, 100), (40, 0, 100), (41, 100, 100)].map(|at| step(&mut watch, epoch, at, was_denied));
        assert_eq!(states, [Phase::Lagging, expected, Phase::Learning]);
    }
}

#[test]
fn a_partition_that_waits_behind_others_lags_and_is_not_stalled() {
    let options = options();
    let (mut watch, epoch) =
        (Watch::first_sight(name(), &options, &log(&[(0, 0..100)].into())).unwrap(), Instant::now());
    step(&mut watch, epoch, (1, 0, 100), false);
    let later = epoch + Duration::from_secs(40);
    watch.tick(Some(&[(0, 100)].into()), false, later);
    assert_eq!(watch.status(later, false).state, Phase::Lagging);
}

#[test]
fn a_partition_is_idle_only_at_its_end_and_after_the_grace_period() {
    let options = options();
    let (mut watch, epoch) =
        (Watch::first_sight(name(), &options, &log(&[(0, 0..100)].into())).unwrap(), Instant::now());
    let idle = [(1, 50, 100), (20, 50, 100), (21, 100, 100), (24, 100, 100), (27, 100, 100)].map(|reading| {
        step(&mut watch, epoch, reading, false);
        watch.is_idle()
    });
    assert_eq!(idle, [false, false, false, false, true]);
}

#[test]
fn an_unchanged_topic_writes_only_its_heartbeat() {
    let options = options();
    let mut watch = Watch::first_sight(name(), &options, &log(&[(0, 0..0)].into())).unwrap();
    let written = [Occasion::Routine, Occasion::Routine, Occasion::Heartbeat, Occasion::Parting].map(|occasion| {
        watch.contribute(occasion, false, Instant::now()).map(|entry| (entry.status.is_some(), entry.state.is_some()))
    });
    assert_eq!(written, [Some((true, true)), None, Some((true, false)), Some((true, false))]);
}

#[test]
fn judged_through_does_not_go_back_when_the_checkpoint_is_older() {
    let (options, retained) = (options(), Retained::from([(0, 0..100)]));
    let state = Watch::first_sight(name(), &options, &log(&retained)).unwrap().engine.state().clone();
    let mut watch = Watch::resume(name(), &options, state, [(0, 80)].into(), &log(&retained)).unwrap().unwrap();
    assert_eq!(watch.status(Instant::now(), false).judged_through, [(0, 80)].into());
}

#[test]
fn a_large_backlog_is_cut_in_proportion() {
    let retained = Retained::from([(0, 1_000..10_000), (1, 0..1_000), (2, 5..5)]);
    assert_eq!(newest(&retained, 100), [(0, 9_910..10_000), (1, 990..1_000), (2, 5..5)].into());
    assert_eq!(newest(&retained, 1_000_000), retained);
}
