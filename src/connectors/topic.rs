//! A subject or topic, some of whose levels are `{fields}`: read from it on the way in, written to it on the way out.

use serde_json::value::RawValue;

use super::{Address, Protocol, Trouble};
use crate::compile::settings::{Format, InputSettings};
use crate::event::{Path, Value, json};
use crate::syntax::parse_path;

/// A level made from a value is cut to this many bytes, since a server drops a client that sends a very long subject.
const LONGEST_LEVEL: usize = 200;
/// The most bytes that a topic's fields may add to one message. Every record in it gets a copy of them.
const MOST_ADDED: usize = 64 << 20;

impl Protocol {
    /// What parts levels, and the wildcards for one level and for all the rest.
    fn signs(self) -> [&'static str; 3] {
        match self {
            Protocol::Nats => [".", "*", ">"],
            Protocol::Mqtt => ["/", "+", "#"],
        }
    }

    fn allows(self, character: char) -> bool {
        let is_noncharacter = matches!(character, '\u{fdd0}'..='\u{fdef}') || u32::from(character) & 0xfffe == 0xfffe;
        let is_sign = self.signs().iter().any(|sign| sign.starts_with(character));
        !(is_sign || character.is_control() || is_noncharacter || (self == Protocol::Nats && character.is_whitespace()))
    }
}

/// Any text as exactly one level, with `_` for what cannot be in one.
fn level(text: &str, protocol: Protocol) -> String {
    let text = if text.is_empty() { "_" } else { &text[..text.floor_char_boundary(LONGEST_LEVEL)] };
    text.replace(|character| !protocol.allows(character), "_")
}

/// A type's name, in which dots still part a subject's levels.
#[cfg(feature = "nats")]
pub fn levels(name: &str, protocol: Protocol) -> String {
    let name = &name[..name.floor_char_boundary(LONGEST_LEVEL)];
    name.split('.').map(|part| level(part, protocol)).collect::<Vec<_>>().join(".")
}

enum Level {
    Fixed(String),
    Wildcard(&'static str),
    Field(Path),
}

fn parse(address: &Address) -> Result<Vec<Level>, Trouble> {
    let (protocol, [separator, one, rest]) = (address.protocol, address.protocol.signs());
    let refusal = |cause: String| {
        let example = ["sensors", "{room}", "{type}"].join(separator);
        Trouble::usage(format!("{address}: {cause}"), format!("after the host, write something like /{example}"))
    };
    if address.topic.is_empty() {
        return Err(refusal("it names no subject or topic".into()));
    }
    let mut in_braces = false;
    let parts = address.topic.split(|character| {
        in_braces = character == '{' || (in_braces && character != '}');
        separator.starts_with(character) && !in_braces
    });
    let parts: Vec<&str> = parts.collect();
    let level = |(at, &part): (usize, &&str)| match part.strip_prefix('{').and_then(|part| part.strip_suffix('}')) {
        Some(field) => parse_path(field).map(Level::Field).map_err(|_| refusal(format!("`{part}` is not a field"))),
        None if part == one => Ok(Level::Wildcard(one)),
        None if part == rest && at + 1 == parts.len() => Ok(Level::Wildcard(rest)),
        None if part.contains(|c| !protocol.allows(c) || "{}".contains(c))
            || (part.is_empty() && protocol == Protocol::Nats) =>
        {
            Err(refusal(format!("`{part}` cannot be a level; a wildcard or a field has to be a whole one")))
        }
        None => Ok(Level::Fixed(part.into())),
    };
    parts.iter().enumerate().map(level).collect()
}

/// Turns messages into lines for a decoder.
pub struct Unpacker {
    /// What to subscribe to.
    pub filter: String,
    separator: &'static str,
    /// The levels that are fields, each with its name as a JSON string.
    fields: Vec<(usize, String)>,
    /// The member that `?type=` gives.
    fixed: Option<String>,
    is_json: bool,
    lines: Vec<u8>,
    /// Kept to the end, where they cannot run into a good record.
    damaged: Vec<u8>,
    /// What the topic's fields have added to the message that is being read.
    added_bytes: usize,
    /// Why a message was rejected whole, if one was since this was last taken.
    pub refusal: Option<Trouble>,
}

fn quoted(text: &str) -> String {
    json::to_string(&Value::Text(text.into()))
}

impl Unpacker {
    pub fn new(address: &Address, settings: &InputSettings) -> Result<Unpacker, Trouble> {
        let (levels, [separator, one, _]) = (parse(address)?, address.protocol.signs());
        let type_field = Path::name("type");
        let key = |path: &Path| {
            quoted(&settings.type_field.as_ref().filter(|_| *path == type_field).unwrap_or(path).to_string())
        };
        // `$share/GROUP/` is a part of MQTT's filter, but not of any topic.
        let prefix = if address.protocol == Protocol::Mqtt && address.topic.starts_with("$share/") { 2 } else { 0 };
        let (mut filter, mut fields) = (Vec::new(), Vec::new());
        for (at, level) in levels.iter().enumerate() {
            filter.push(match level {
                Level::Fixed(text) => text,
                Level::Wildcard(sign) => *sign,
                Level::Field(path) => {
                    fields.push((at.saturating_sub(prefix), key(path)));
                    one
                }
            });
        }
        let fixed = address.option("type").map(|name| format!("{}:{}", key(&type_field), quoted(name)));
        let is_json = settings.line.is_none() && matches!(settings.format, None | Some(Format::Json | Format::Jsonl));
        if matches!(settings.format, Some(Format::Csv | Format::Tsv)) {
            return Err(Trouble::usage(format!("{address} cannot carry a table"), "read its lines with --line"));
        } else if !is_json && (fixed.is_some() || !fields.is_empty()) {
            return Err(Trouble::usage(format!("{address} can add fields only to JSON"), "use a wildcard"));
        }
        let (lines, damaged) = Default::default();
        Ok(Unpacker {
            filter: filter.join(separator),
            separator,
            fields,
            fixed,
            is_json,
            lines,
            damaged,
            added_bytes: 0,
            refusal: None,
        })
    }

    /// The bytes that it holds.
    #[cfg(feature = "nats")]
    pub fn size(&self) -> usize {
        self.lines.len() + self.damaged.len()
    }

    pub fn take(&mut self) -> Vec<u8> {
        self.lines.append(&mut self.damaged);
        std::mem::take(&mut self.lines)
    }

    pub fn add(&mut self, topic: &str, payload: &[u8]) {
        let start = self.lines.len();
        self.added_bytes = 0;
        self.add_records(topic, payload);
        if self.added_bytes > MOST_ADDED {
            self.lines.truncate(start);
            let cause = format!("a message is rejected: its topic's fields would add over {} MiB", MOST_ADDED >> 20);
            // As a line that is not JSON, it is counted like any other rejected record.
            one_line(cause.as_bytes(), b"", &mut self.damaged);
            self.refusal = Some(Trouble::new(cause, "put fewer records in a message, or shorten its topic"));
        }
    }

    fn add_records(&mut self, topic: &str, payload: &[u8]) {
        let payload = payload.strip_prefix("\u{feff}".as_bytes()).unwrap_or(payload);
        if !self.is_json {
            return self.lines.extend(payload.trim_ascii_end().iter().chain(b"\n"));
        }
        let levels: Vec<&str> = topic.split(self.separator).collect();
        let from_topic = self.fields.iter().filter_map(|(at, key)| Some(format!("{key}:{}", quoted(levels.get(*at)?))));
        let added = self.fixed.iter().cloned().chain(from_topic).collect::<Vec<_>>().join(",");
        // Devices written in C often send the end of their string too.
        let payload = payload.strip_suffix(b"\0").unwrap_or(payload).trim_ascii();
        // JSON behind a stray line is damaged, and not one long value.
        if !json::starts_as_json(payload) && memchr::memmem::find(payload, b"\n{").is_none() {
            let value = match (serde_json::from_slice::<&RawValue>(payload), str::from_utf8(payload)) {
                (Ok(value), _) => value.get().into(),
                (_, Ok("")) => "null".into(),
                (_, Ok(text)) => quoted(text),
                (_, Err(_)) => return one_line(payload, b"", &mut self.damaged),
            };
            return self.add_object(&format!("{{\"value\":{value}}}"), &added);
        }
        let mut documents = serde_json::Deserializer::from_slice(payload).into_iter::<&RawValue>();
        let mut good = 0;
        while let Some(Ok(document)) = documents.next() {
            good = documents.byte_offset();
            let items = document.get().starts_with('[').then(|| serde_json::from_str::<Vec<&RawValue>>(document.get()));
            for record in items.and_then(Result::ok).unwrap_or_else(|| vec![document]) {
                self.add_object(record.get(), &added);
            }
        }
        // After a damaged line of JSON Lines the others can still be read.
        let rest = payload[good..].trim_ascii();
        let is_lines = rest.split(|byte| *byte == b'\n').skip(1).all(|line| line.starts_with(b"{"));
        for line in rest.split(|byte| is_lines && *byte == b'\n').filter(|line| !line.is_empty()) {
            match serde_json::from_slice::<&RawValue>(line) {
                Ok(record) => self.add_object(record.get(), &added),
                Err(_) => one_line(line, b"", &mut self.damaged),
            }
        }
    }

    /// Of equal keys the last counts, so a payload cannot contradict the topic that a broker has let it use.
    fn add_object(&mut self, record: &str, added: &str) {
        self.added_bytes += added.len();
        if self.added_bytes > MOST_ADDED {
            return;
        }
        match record.strip_suffix('}').map(str::trim_ascii_end) {
            Some(open) => {
                let comma = if open == "{" || added.is_empty() { "" } else { "," };
                one_line(open.as_bytes(), format!("{comma}{added}}}").as_bytes(), &mut self.lines);
            }
            None => one_line(record.as_bytes(), b"", &mut self.damaged),
        }
    }
}

fn one_line(start: &[u8], end: &[u8], out: &mut Vec<u8>) {
    out.extend(start.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
    out.extend(end.iter().chain(b"\n"));
}

/// Gives each event its subject or topic.
pub struct Addresser {
    protocol: Protocol,
    levels: Vec<Level>,
}

impl Addresser {
    pub fn new(address: &Address) -> Result<Addresser, Trouble> {
        let levels = parse(address)?;
        if levels.iter().any(|level| matches!(level, Level::Wildcard(_))) {
            return Err(Trouble::usage(
                format!("{address}: an output cannot have a wildcard"),
                "use a field, such as {type}",
            ));
        }
        Ok(Addresser { protocol: address.protocol, levels })
    }

    pub fn topic(&self, event: &str) -> String {
        let event = Value::Json(event.into());
        let text = |part: &Level| match part {
            Level::Fixed(text) => text.clone(),
            Level::Wildcard(sign) => (*sign).into(),
            Level::Field(path) => match json::find(&event, &path.0) {
                Value::Missing => level("", self.protocol),
                value => level(&value.identity(), self.protocol),
            },
        };
        self.levels.iter().map(text).collect::<Vec<_>>().join(self.protocol.signs()[0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpacked(address: &str, topic: &str, payload: &[u8]) -> String {
        let mut unpacker = Unpacker::new(&Address::parse(address).unwrap(), &InputSettings::default()).unwrap();
        unpacker.add(topic, payload);
        String::from_utf8_lossy(&unpacker.take()).into()
    }

    #[test]
    fn a_topic_gives_its_fields_to_every_form_of_payload() {
        let cases: [(&[u8], &str); 13] = [
            (b"{\"v\":1}", "{\"v\":1,+}\n"),
            (b"{ }", "{+}\n"),
            (b"\xef\xbb\xbf{\r\n \"v\": 1\r\n}\r\n", "{   \"v\": 1,+}\n"),
            (b"[{\"v\":1},{\"v\":2}]", "{\"v\":1,+}\n{\"v\":2,+}\n"),
            (b"{\"v\":1}\n{\"v\":\n{\"v\":3}", "{\"v\":1,+}\n{\"v\":3,+}\n{\"v\":\n"),
            (b"{\n\"v\":,\n}", "{ \"v\":, }\n"),
            (b"// note\n{\"v\":1}", "{\"v\":1,+}\n// note\n"),
            (b"21.50\0", "{\"value\":21.50,+}\n"),
            (b"[1,2]", "{\"value\":[1,2],+}\n"),
            (b"ON", "{\"value\":\"ON\",+}\n"),
            (b"a \"b\"\nc", "{\"value\":\"a \\\"b\\\"\\nc\",+}\n"),
            (b"", "{\"value\":null,+}\n"),
            (b"\xff", "\u{fffd}\n"),
        ];
        for (payload, lines) in cases {
            let expected = lines.replace('+', r#""room":"hall","type":"Temp""#);
            assert_eq!(unpacked("mqtt://h/home/{room}/{type}/#", "home/hall/Temp/x", payload), expected);
        }
        assert_eq!(unpacked("mqtt://h/$share/g/home/{room}", "home/hall", b"{}"), "{\"room\":\"hall\"}\n");
        assert_eq!(unpacked("nats://h/{a.b}.*?type=T", "x.y", b"{}"), "{\"type\":\"T\",\"a.b\":\"x\"}\n");
    }

    #[test]
    fn a_message_that_its_topic_would_make_huge_is_rejected_alone() {
        let mut unpacker = Unpacker::new(&Address::parse("mqtt://h/{a}").unwrap(), &InputSettings::default()).unwrap();
        unpacker.add("x", b"{}");
        unpacker.add(&"y".repeat(60_000), &b"{}\n".repeat(100_000));
        unpacker.add("z", b"{}");
        let cause = unpacker.refusal.take().unwrap().cause;
        assert_eq!(String::from_utf8(unpacker.take()).unwrap(), format!("{{\"a\":\"x\"}}\n{{\"a\":\"z\"}}\n{cause}\n"));
    }

    #[test]
    fn a_field_stays_one_level() {
        let topic = |address| Addresser::new(&Address::parse(address).unwrap()).unwrap();
        let event = r#"{"type":"Hot","who":{"name":"a.b >/#\n"},"n":7}"#;
        assert_eq!(topic("nats://h/out.{type}.{who.name}.{n}.{none}").topic(event), "out.Hot.a_b__/#_.7._");
        assert_eq!(topic("mqtt://h/out/{who.name}").topic(event), "out/a.b >___");
        assert_eq!(levels("order.is late", Protocol::Nats), "order.is_late");
    }

    #[test]
    fn a_bad_topic_is_refused() {
        for address in ["nats://h", "nats://h/a..b", "nats://h/>.a", "mqtt://h/a+", "mqtt://h/x{a}", "mqtt://h/{}"] {
            assert!(parse(&Address::parse(address).unwrap()).is_err(), "{address}");
        }
        assert!(Addresser::new(&Address::parse("mqtt://h/a/#").unwrap()).is_err());
    }
}
