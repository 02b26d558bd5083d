//! Pushes your own values in, and reads detections into your own types: `cargo run --example detect`.

use std::time::{Duration, SystemTime};

use cantab::{Engine, Error, Rules};
use serde::{Deserialize, Serialize};

const RULES: &str = "
    rule Unpaid by order { match p: Placed -> not Paid for 30m  emit p.total }
    rule Short  by order { match p: Placed -> Paid(amount < p.total) within 30m  emit owed: p.total - amount }";

#[derive(Serialize)]
#[serde(tag = "type")]
enum Shop {
    Placed { time: SystemTime, order: u64, total: f64 },
    Paid { time: SystemTime, order: u64, amount: f64 },
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Alert {
    Unpaid { order: u64, total: f64 },
    Short { order: u64, owed: f64 },
}

fn main() -> Result<(), Error> {
    let mut engine = Engine::new(&Rules::compile(RULES)?);
    let opening = SystemTime::now();
    let minute = |count: u64| opening + Duration::from_secs(60 * count);
    let mut found = Vec::new();
    found.extend(engine.push(&Shop::Placed { time: minute(0), order: 1, total: 60.0 })?);
    found.extend(engine.push(&Shop::Placed { time: minute(2), order: 2, total: 25.0 })?);
    found.extend(engine.push(&Shop::Paid { time: minute(5), order: 1, amount: 45.0 })?);
    // Only the passing of time can show that something has not happened.
    found.extend(engine.advance_to(minute(60))?);

    for detection in found {
        match detection.parse()? {
            Alert::Unpaid { order, total } => println!("order {order}: {total} was never paid"),
            Alert::Short { order, owed } => println!("order {order}: {owed} short"),
        }
    }
    Ok(())
}
