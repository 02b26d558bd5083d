//! JSON lines and documents, and connectors' payloads. An input is a choice of those, a size of piece, and the text.

use std::sync::LazyLock;

use super::Example;
use super::decoding::Reading;
use crate::compile::settings::InputSettings;
use crate::connectors::Address;
use crate::connectors::nats::SUBJECTS;
use crate::connectors::topic::Unpacker;

static LINES: LazyLock<Reading> = LazyLock::new(|| Reading::new("format: jsonl"));
static DOCUMENTS: LazyLock<Reading> = LazyLock::new(|| Reading::new("format: json"));

/// Makes inputs from an example.
pub fn seeds(example: &Example) -> Vec<Vec<u8>> {
    let lines: Vec<&str> = example.sample.lines().filter(|line| line.starts_with('{')).take(4).collect();
    let texts = [lines.join("\n"), format!("[{}]", lines.join(",\n ")), lines.join("\n")];
    (0..).zip(texts).map(|(choice, text)| [&[choice, 50], text.as_bytes()].concat()).collect()
}

/// Tries one input.
pub fn run(input: &[u8]) {
    let [choice, piece, ref text @ ..] = *input else { return };
    match choice % 3 {
        0 => LINES.check(text, piece),
        1 => DOCUMENTS.check(text, piece),
        _ => LINES.check(&unpack(text), piece),
    }
}

/// It only parses the address, and connects to nothing.
fn unpack(payload: &[u8]) -> Vec<u8> {
    let Ok(address) = Address::parse("nats://localhost/rooms.{k}.{type}") else { panic!("the address is valid") };
    let Ok(mut unpacker) = Unpacker::new(&address, &SUBJECTS, &InputSettings::default()) else {
        panic!("the subject is valid")
    };
    unpacker.add("rooms.7.Temp", payload);
    unpacker.take()
}
