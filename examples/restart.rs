//! Saves an engine's state, and carries on from it under edited rules: `cargo run --example restart`.

use cantab::{Engine, Error, Rules};
use serde_json::json;

const PAIR: &str = "rule Answered by id { match ask: Ask -> Reply within 1h  emit seconds: time - ask.time }";

fn main() -> Result<(), Error> {
    let mut engine = Engine::new(&Rules::compile(PAIR)?);
    engine.push(&json!({"type": "Ask", "time": "2025-01-06T09:00:00Z", "id": 7}))?;
    let saved: Vec<u8> = engine.save();
    drop(engine);

    let edited = Rules::compile(&format!("{PAIR} rule Slow {{ match Answered(seconds > 60) emit id }}"))?;
    let (mut engine, changes) = Engine::restore(&edited, &saved)?;
    println!("kept {:?}, added {:?}", changes.kept, changes.added);
    for detection in engine.push(&json!({"type": "Reply", "time": "2025-01-06T09:05:00Z", "id": 7}))? {
        println!("{detection}");
    }
    Ok(())
}
