//! `diff` with only a few new messages: what is plainly wrong fails, and what a person might write passes.

use super::*;
use topicdrift_engine::diff;

type Edit = fn(&mut Value, usize);

fn orders(count: usize, seed: u64, edit: Edit) -> topicdrift_engine::Surveyed {
    let mut random = Rng::with_seed(seed);
    let document = |index| {
        let mut order = order(&mut random);
        order["placed"] = json!(Timestamp(START + random.i64(0..99 * HOUR)).to_string());
        order["cents"] = json!((8.0 + 0.7 * normal(&mut random)).exp() as u64);
        order["token_hash"] = json!(format!("{:032x}", random.u128(..)));
        order["note"] = if random.u8(..3) == 0 { json!("gift") } else { Value::Null };
        if random.u8(..100) == 0 {
            order["coupon"] = json!(true);
        }
        edit(&mut order, index);
        order.to_string()
    };
    survey("", (0..count).map(document))
}

fn alerts(old: &Profile, seed: u64, edit: Edit) -> Vec<String> {
    let events = diff(&name(), &rules(""), old, &orders(10, seed, edit)).events;
    events.iter().filter(|event| event.severity > Severity::Log).map(brief).collect()
}

fn scaled(order: &mut Value, factor: f64) {
    order["cents"] = json!(order["cents"].as_f64().unwrap() * factor);
}

#[test]
fn ten_samples_that_are_plainly_wrong_fail() {
    let old = saved(&orders(2000, 0, |_, _| {}).profile);
    let faults: [(Edit, &str); 12] = [
        (|order, _| order["id"] = Value::Null, "id"),
        (|order, index| _ = (index < 4).then(|| order["id"] = Value::Null), "id"),
        (|order, index| _ = (index < 4).then(|| order.as_object_mut().unwrap().remove("id")), "id"),
        (|order, _| order["id"] = json!(""), "id"),
        (|order, _| order["id"] = json!(order["id"].as_str().unwrap().to_uppercase()), "id"),
        (|order, _| order["token_hash"] = json!(order["token_hash"].as_str().unwrap()[..8]), "token_hash"),
        (|order, _| order["placed"] = json!("12/29/2026"), "placed"),
        (|order, _| scaled(order, 0.001), "cents"),
        (|order, _| scaled(order, 100.0), "cents"),
        (|order, _| scaled(order, 10.0), "cents"),
        (|order, _| scaled(order, -1.0), "cents"),
        (|order, _| order["cents"] = json!(0), "cents"),
    ];
    for (case, (fault, path)) in faults.into_iter().enumerate() {
        for seed in 1..4 {
            let alerts = alerts(&old, seed, fault);
            assert!(matches!(&alerts[..], [only] if only.ends_with(path)), "case {case}, seed {seed}: {alerts:?}");
        }
    }
}

#[test]
fn ten_sound_samples_pass_however_they_were_picked() {
    let old = saved(&orders(2000, 0, |_, _| {}).profile);
    let picks: [Edit; 6] = [
        |_, _| {},
        |order, _| order["status"] = json!("refunded"),
        |order, _| order["placed"] = json!(Timestamp(START).to_string()),
        |order, _| order["cents"] = json!(1000),
        |order, _| order["coupon"] = json!(true),
        |order, _| order["note"] = json!("gift"),
    ];
    for (case, pick) in picks.into_iter().enumerate() {
        for seed in 1..12 {
            assert_eq!(alerts(&old, seed, pick), [""; 0], "case {case}, seed {seed}");
        }
    }
}
