//! What stays exact in a busy window, how good its estimates are, and what must make no difference to either.

use fastrand::Rng;
use serde_json::{Value, json};
use topicdrift_config::{Config, TopicRules};
use topicdrift_decode::{Catalog, Number};
use topicdrift_model::{Message, Position, Timestamp};

use super::*;

const DAY: i64 = 86_400_000;
const START: i64 = 20_500 * DAY;

type Record = (Position, String);

fn rules(entry: &str) -> TopicRules {
    Config::parse(&format!("topics: [{{match: '*', {entry}}}]"), "test").unwrap().rules_for("orders", None)
}

fn position(index: i64) -> Position {
    Position { timestamp: Timestamp(START + index), partition: (index % 3) as i32, offset: index / 3 }
}

fn records(count: i64, mut document: impl FnMut(i64, &mut Rng) -> Value) -> Vec<Record> {
    let mut random = Rng::with_seed(count as u64);
    (0..count).map(|index| (position(index), document(index, &mut random).to_string())).collect()
}

fn order(index: i64, random: &mut Rng) -> Value {
    let mut order = json!({
        "type": if random.u8(..50) == 0 { "refund" } else { "sale" },
        "id": format!("o-{}", random.u64(..)),
        "price": (random.f64() * 9000.0).round() / 100.0,
        // Most values are common, so that the set overflows late, and at a point that depends on the order.
        "zone": if random.u8(..20) == 0 { random.u8(..100) } else { random.u8(..3) },
        "at": START + index - random.i64(..1000) % 1000,
        "tags": Vec::from_iter((0..random.u8(..3)).map(|_| "x".repeat(random.usize(..90)))),
    });
    if random.bool() {
        order["note"] = json!(random.bool().then(|| random.u16(..)));
    }
    order
}

fn profiler(rules: &TopicRules) -> Profiler {
    let layout = Layout::default().under(rules).segmented_by(&rules.segment_by);
    Profiler::new(layout, Catalog::default(), Precision::WINDOW)
}

fn add(profiler: &mut Profiler, records: &[Record]) {
    records.iter().for_each(|(at, value)| _ = profiler.add(&Message::new(*at, Some(value.as_bytes()))));
}

fn profile(entry: &str, records: &[Record]) -> Profile {
    let mut profiler = profiler(&rules(entry));
    add(&mut profiler, records);
    profiler.profile(&rules(entry))
}

fn field<'a>(fields: &'a Fields, path: &str) -> &'a FieldStats {
    &fields[&FieldId::value(path.parse().unwrap())]
}

#[track_caller]
fn assert_near(figure: f64, truth: f64, error: f64) {
    assert!((figure / truth - 1.0).abs() <= error, "{figure} for {truth}");
}

#[test]
fn order_compression_and_an_earlier_window_change_nothing() {
    for (count, entry) in [(300, ""), (6000, ""), (6000, "segment_by: type")] {
        let mut all = records(count, order);
        all.iter_mut().step_by(97).for_each(|(at, _)| at.timestamp.0 -= DAY);
        let expected = profile(entry, &all);
        assert_eq!(field(&expected.fields, "price").sample_size.is_some(), count > 2048);

        let mut used = profiler(&rules(entry));
        add(
            &mut used,
            &records(500, |index, _| json!({"type": "sale", "gone": index, "price": "1", "tags": [{"a": 1}]})),
        );
        used.clear(&used.layout().clone());
        Rng::with_seed(1).shuffle(&mut all);
        for some in all.chunks(250) {
            add(&mut used, some);
            used.rest();
        }
        let found = used.profile(&rules(entry));
        expected.fields.iter().for_each(|(id, stats)| assert_eq!(&found.fields[id], stats, "{id} of {count}"));
        assert!(found == expected, "{count} {entry}");
    }
}

#[test]
fn one_odd_value_in_a_busy_window_is_counted_with_its_position() {
    let all = records(40_000, |index, random| match index {
        12_345 => json!({"amount": "12.5", "code": "a"}),
        23_456 => json!({"amount": -1e9, "code": "new"}),
        34_567 => json!({"amount": null, "extra": 1}),
        _ => json!({"amount": random.u32(1..1_000_000), "code": "a"}),
    });
    let profile = profile("", &all);
    let [amount, code, extra] = ["amount", "code", "extra"].map(|path| field(&profile.fields, path));
    assert!(amount.sample_size.is_some_and(|size| size <= 2048));
    assert_eq!(amount.of_type(ValueType::String), Tally::one(position(12_345)));
    assert_eq!(amount.text.traits.select(|traits| traits & text::NUMERIC != 0).count, 1);
    assert_eq!(amount.numbers.range.unwrap().0, Number::Whole(-1_000_000_000));
    assert_eq!([amount.nulls, code.missing, extra.present()], [Tally::one(position(34_567)); 3]);
    assert_eq!(
        (code.values.common[1].label.as_deref(), code.values.common[1].tally),
        (Some("new"), Tally::one(position(23_456)))
    );
}

#[test]
fn estimates_are_close_and_add_up_to_the_exact_counts() {
    let all = records(30_000, |index, random| {
        let name =
            if random.u8(..5) == 0 { "popular".to_owned() } else { format!("{:x}", random.u64(..) >> random.u8(..20)) };
        json!({"size": random.u32(..1000), "name": name, "id": index - i64::from(index % 4 == 1)})
    });
    let profile = profile("", &all);
    let [size, name, id] = ["size", "name", "id"].map(|path| field(&profile.fields, path));
    assert_eq!(
        [size.numbers.histogram.total(), name.text.traits.total(), name.text.lengths.table.total()],
        [30_000; 3]
    );
    assert_near(size.numbers.histogram.quantile(0.5).unwrap(), 500.0, 0.07);
    assert_near(name.values.distinct as f64, 24_000.0, 0.14);
    assert_eq!(name.values.common[0].hash, hash_of_text("popular"));
    assert_near(name.values.common[0].tally.count as f64, 6000.0, 0.15);
    assert_near(id.values.repeats.0 as f64 / id.values.repeats.1 as f64, 0.25, 0.25);

    let lengths =
        || all.iter().map(|(_, it)| serde_json::from_str::<Value>(it).unwrap()["name"].as_str().unwrap().len());
    assert_eq!((name.text.lengths.sum, name.text.lengths.longest), (lengths().sum::<usize>() as u64, 16));
    assert_eq!(name.text.lengths.table.select(|it| it == 16).count, lengths().filter(|it| *it == 16).count() as u64);
    let estimates = |path: &str| profile.figures().fields[&path.parse().unwrap()].estimates.clone();
    assert_eq!(estimates("size"), ["distinct", "numeric.median"]);
    assert_eq!(estimates("name"), ["distinct", "text.numeric_rate"]);
}

#[test]
fn a_rare_event_type_is_not_crowded_out_and_weighs_its_true_share() {
    let all = records(30_000, |index, random| match index % 150 {
        0 => json!({"type": "rare", "size": -random.i32(1..100_000)}),
        _ => json!({"type": "common", "size": random.i32(1..100_000)}),
    });
    let profile = profile("segment_by: type", &all);
    let rare = field(&profile.segments["rare"], "size");
    assert_eq!((rare.sample_size, rare.values.common.len()), (None, 200));
    assert_eq!(field(&profile.fields, "size").numbers.histogram.select(|size| size < 0.0).count, 200);
}

#[test]
fn a_field_that_the_sample_misses_still_has_figures_and_says_how_little_they_rest_on() {
    let all =
        records(30_000, |index, _| if index % 400 == 0 { json!({"rare": format!("{index}")}) } else { json!({}) });
    let profile = profile("", &all);
    let rare = field(&profile.fields, "rare");
    assert_eq!((rare.text.traits.select(|traits| traits & text::NUMERIC != 0).count, rare.values.distinct), (75, 75));
    assert!(rare.evidence() < 12, "{}", rare.evidence());
}

#[test]
fn a_rule_sees_every_value() {
    let all = records(20_000, |index, random| {
        let length = match index {
            777 => 21,
            9999 => 30,
            _ => 20,
        };
        json!({"code": if index == 15_000 { 5000 } else { random.u32(..500) }, "name": format!("{index:0length$}")})
    });
    let entry = format!("fields: {{code: {{values: {:?}}}, name: {{max_length: 20}}}}", Vec::from_iter(0..500));
    let profile = profile(&entry, &all);
    let odd = field(&profile.fields, "code").values.common.last().unwrap();
    assert_eq!((odd.hash, odd.tally), (hash_of_number(Number::Whole(5000)), Tally::one(position(15_000))));
    let longer = field(&profile.fields, "name").text.lengths.table.select(|length| length > 20);
    assert_eq!(longer, Tally::one(position(777)).with_count(2));
}

#[test]
fn a_rule_sees_the_one_text_that_is_no_number_also_inside_its_path_or_under_its_glob() {
    let all = records(
        20_000,
        |index, _| json!({"sums": {"net": if index == 15_000 { "n/a".into() } else { format!("{index}.5") }}}),
    );
    for path in ["sums.net", "sums", "sums.n*", "s*s", "sums.*"] {
        let entry = &format!("fields: {{'{path}': {{arithmetic: true}}}}");
        let counted_at = if path == "sums.*" { path } else { "sums.net" };
        let others =
            field(&profile(entry, &all).fields, counted_at).text.traits.select(|traits| traits & text::NUMERIC == 0);
        assert_eq!(others, Tally::one(position(15_000)), "{entry}");
    }
}

#[test]
fn merging_the_groups_of_many_days_leaves_the_profile_as_it_was() {
    let mut all = records(5000, order);
    all.iter_mut().zip(0..).for_each(|((at, _), index)| at.timestamp.0 -= index * DAY);
    let (rules, mut profiler) = (rules(""), profiler(&rules("")));
    add(&mut profiler, &all);
    let before = profiler.profile(&rules);
    assert!(profiler.is_crowded());
    profiler.merge_groups();
    assert!(!profiler.is_crowded() && profiler.groups().len() == 1 && profiler.profile(&rules) == before);
}

#[test]
fn a_window_gives_the_same_profile_whenever_it_began_to_list_its_values() {
    let huge = "x".repeat(5 << 20);
    let kinds = json!([true, false, null, 1, 0.5, u64::MAX, "", "a", [], [true], {}, {"b": false}]);
    let kinds = kinds.as_array().unwrap();
    let cases = [
        records(300, order),
        records(2100, order),
        records(300, |index, random| if index == 200 { json!({"id": huge}) } else { order(index, random) }),
        records(300, |index, _| json!({"by_user": {format!("u{index}"): index % 7}, "type": "sale"})),
        records(300, |index, _| json!({"by_mail": {format!("u{}@example.com", index % 3): true, "all": index % 7}})),
        records(300, |index, _| json!({"any": kinds[index as usize % kinds.len()], "all": kinds})),
    ];
    for all in cases {
        let (rules, mut listing) = (rules("segment_by: type"), profiler(&rules("segment_by: type")));
        add(&mut listing, &records(2100, order));
        listing.clear(&listing.layout().clone());
        add(&mut listing, &all);
        let expected = listing.profile(&rules);
        assert!(profile("segment_by: type", &all) == expected, "{}", all.len());
        listing.rest();
        assert!(listing.profile(&rules) == expected, "{}", all.len());
    }
}

#[test]
fn the_time_of_a_batch_is_no_event_type_though_it_predicts_the_keys() {
    let found = |label: fn(i64) -> String| {
        let all = records(400, |index, _| json!({"label": label(index / 40), "note": (index % 80 < 40).then_some(1)}));
        let mut profiler = profiler(&rules(""));
        add(&mut profiler, &all);
        crate::find_discriminator(profiler.sample(), &rules(""), |_| false)
    };
    assert_eq!(found(|batch| format!("kind {batch}")), ["label".parse().unwrap()]);
    assert_eq!(found(|batch| format!("2026-03-04T00:0{batch}:00Z")), []);
}

#[test]
fn copies_are_measured_whether_or_not_the_window_fits_its_sample() {
    for (originals, times) in [(30_000, 1), (200, 2), (200, 100), (5000, 10)] {
        let originals = records(originals, order);
        let copies = originals.iter().cycle().take(originals.len() * times).zip(0..);
        let all = Vec::from_iter(copies.map(|((at, value), offset)| (Position { offset, ..*at }, value.clone())));
        let profile = profile("", &all);
        assert!((profile.copies.get() / times as f64 - 1.0).abs() < 0.15, "{times}: {:?}", profile.copies);
        let records = field(&profile.fields, "type");
        assert_eq!(records.records, all.len() as u64);
        assert_eq!(records.evidence(), profile.copies.originals(all.len() as u64));
    }
}

#[test]
fn equal_values_are_no_copies_at_different_times_or_in_one_batch() {
    let mut all = records(3000, |index, _| json!({"state": index % 3}));
    assert!(!profile("", &all).copies.are_many());
    all.iter_mut().for_each(|(at, _)| at.timestamp = Timestamp(START));
    assert!(!profile("", &all).copies.are_many());
}
