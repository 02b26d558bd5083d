//! Runs an engine by the wall clock in one task, and awaits its detections in another: `cargo run --example live`.

use std::time::{Duration, SystemTime};

use cantab::{Engine, Error, Rules};
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

#[derive(Serialize)]
#[serde(tag = "type")]
struct Heartbeat {
    host: &'static str,
}

/// Waits for the next event, but no longer than until the next timer.
async fn drive(mut engine: Engine, mut events: mpsc::Receiver<Heartbeat>) -> Result<(), Error> {
    loop {
        let until = |due: SystemTime| due.duration_since(SystemTime::now()).unwrap_or_default();
        let next = timeout(engine.next_deadline().map_or(Duration::MAX, until), events.recv()).await;
        engine.ready().await;
        match next {
            Ok(Some(event)) => engine.push_at(&event, SystemTime::now())?,
            Ok(None) => return Ok(()),
            Err(_) => engine.advance_to(SystemTime::now())?,
        };
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut engine =
        Engine::new(&Rules::compile("rule Silent by host { match Heartbeat -> not Heartbeat for 200ms }")?);
    let mut silences = engine.stream("Silent", 100)?;
    let (events, inbox) = mpsc::channel(100);
    let driver = tokio::spawn(drive(engine, inbox));

    for host in ["db", "web", "web", "web"] {
        events.send(Heartbeat { host }).await?;
        sleep(Duration::from_millis(100)).await;
    }
    for _ in 0..2 {
        println!("{}", silences.next().await.ok_or("the engine has stopped")?);
    }
    drop(events);
    Ok(driver.await??)
}
