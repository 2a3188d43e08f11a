//! The shop alone, in real time and for ever, as the producer in docker-compose.yml.

use std::{thread, time::Duration};

use super::{ORDERS_PER_WINDOW, SEED, shop::Shop, story::SCENES};
use crate::output;
use topicdrift_kafka::{Cluster, Connection, Feeder, wall_clock};
use topicdrift_model::{Timestamp, error::Result};
use topicdrift_service::Control;

/// It is never created here, so that made-up orders reach no cluster by mistake.
const TOPIC: &str = "demo.orders";
/// The demo's windows then last five seconds.
const MILLIS_PER_ORDER: i64 = 5_000 / ORDERS_PER_WINDOW;
const PAUSE: Duration = Duration::from_millis(200);

/// The first scene is dated in the past and sent at once. After a restart, the story goes on where it was.
pub fn produce(brokers: String, control: &Control) -> Result<()> {
    let connection = Connection::new([("bootstrap.servers".to_owned(), brokers)])?;
    let held = Cluster::connect(&connection)?.holdings(TOPIC)?;
    let feeder = Feeder::new(&connection)?;
    let mut number: i64 = held.values().map(|offsets| offsets.end).sum();
    let opening = wall_clock().0 - number.max(SCENES[0].windows * ORDERS_PER_WINDOW) * MILLIS_PER_ORDER;
    let (mut shop, mut random) = (Shop::STEADY, fastrand::Rng::with_seed(SEED + number as u64));
    let (mut scenes, mut next_scene_at) = (SCENES.iter(), 0);
    while !control.is_stopping() {
        while number >= next_scene_at
            && let Some(scene) = scenes.next()
        {
            output::print(&format!("{}. {}\n", scene.title, scene.text))?;
            (scene.change)(&mut shop);
            next_scene_at += scene.windows * ORDERS_PER_WINDOW;
        }
        let time = Timestamp(opening + number * MILLIS_PER_ORDER);
        if time > wall_clock() {
            feeder.flush()?;
            thread::sleep(PAUSE);
            continue;
        }
        let partition = random.i32(0..held.len() as i32);
        feeder.send(TOPIC, partition, time, &shop.order(number as u64, &mut random).to_string())?;
        number += 1;
    }
    feeder.flush()
}
