//! Feeds in the lines of a raw log, and is called back with detections: `cargo run --example callback`.

use cantab::{Engine, Error, Rules};

fn main() -> Result<(), Error> {
    let mut engine = Engine::new(&Rules::compile(include_str!("ssh/ssh.cep"))?);
    engine.subscribe("*", |detection| println!("{detection}"))?;
    engine.subscribe("Escalation", |_| println!("  ^ wake somebody up"))?;
    for line in include_str!("ssh/ssh.log").lines() {
        if let Err(error) = engine.push_text(line) {
            eprintln!("skipped {line:?}: {error}");
        }
    }
    Ok(())
}
