//! Syslog in both framings, lines, and time stamps. An input is a choice of those, a size of piece, and the text.

use std::sync::LazyLock;

use super::decoding::Reading;
use super::{Example, join, split};
use crate::compile::settings::parse_time_zone;
use crate::event::time::{self, TimeFormat, Zone, format_time};

static SYSLOG: LazyLock<Reading> = LazyLock::new(|| Reading::new("format: syslog"));
static LINES: LazyLock<Reading> =
    LazyLock::new(|| Reading::new(r"line: '^(?<time>[^|]*)\|(?:(?<began>[^|]+)\|)?(?<v>\S*) ?(?<message>.*)'"));
static LONDON: LazyLock<Zone> = LazyLock::new(|| Zone::new(parse_time_zone("Europe/London").ok()));

const STAMPS: u8 = 2;

/// Makes inputs from an example.
pub fn seeds(example: &Example) -> Vec<Vec<u8>> {
    let seed = |choice: u8, text: &[u8]| [&[choice, 50], text].concat();
    let lines = || example.sample.lines().take(3);
    match example.extension.as_str() {
        "log" => {
            let counted: String = lines().map(|line| format!("{} {line}", line.len())).collect();
            vec![seed(0, lines().collect::<Vec<_>>().join("\n").as_bytes()), seed(0, counted.as_bytes())]
        }
        "stamp" => vec![
            seed(1, format!("{0}|1.5 Failed password for al\n{0}|{0}|true\n", example.sample).as_bytes()),
            seed(STAMPS, example.sample.as_bytes()),
            seed(STAMPS, &join(&[b"25/03/2024 14:05:09.5 +0100", example.sample.as_bytes()])),
        ],
        _ => Vec::new(),
    }
}

/// Tries one input.
pub fn run(input: &[u8]) {
    let [choice, piece, ref text @ ..] = *input else { return };
    match choice % 3 {
        STAMPS => read_stamp(text),
        0 => SYSLOG.check(text, piece),
        _ => LINES.check(text, piece),
    }
}

/// The parts are a stamp, and a `time_format` if it has one.
fn read_stamp(input: &[u8]) {
    let [Ok(stamp), Ok(format)] = split(input).map(str::from_utf8) else { return };
    let Ok(format) = (if format.is_empty() { Ok(TimeFormat::Any) } else { TimeFormat::new(format) }) else { return };
    let instant = match format.read(stamp, &LONDON) {
        Ok(time::Reading::Instant(instant)) => Some(instant),
        Ok(time::Reading::Stamp(stamp)) => LONDON.instants(&stamp, stamp.year.unwrap_or(2024)).ok().map(|both| both[0]),
        Err(_) => None,
    };
    if let Some(quick) = format.rfc3339(stamp, &LONDON) {
        assert_eq!(Some(quick), instant, "the quick reading differs");
    }
    instant.map(format_time);
}
