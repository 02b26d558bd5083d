//! Reads the file of `properties=`. It may be the one that Kafka's own tools use.

use java_properties::{LineContent, PropertiesIter};
use rdkafka::ClientConfig;

use super::error::Fault;

/// What is promised of time and delivery rests on these, or the address gives them.
const RESERVED: [&str; 15] = [
    "acks",
    "auto.commit.enable",
    "auto.offset.reset",
    "bootstrap.servers",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "isolation.level",
    "partition.assignment.strategy",
    "transactional.id",
    "allow.auto.create.topics",
];

/// librdkafka's second names for settings that Cantab also sets. With both, it would take either.
const ALIASES: [(&str, &str); 7] = [
    ("compression.codec", "compression.type"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("message.timeout.ms", "delivery.timeout.ms"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

#[derive(Default)]
pub struct Properties {
    pub settings: Vec<(String, String)>,
    /// The names of those that Cantab sets itself.
    pub left_out: Vec<String>,
}

pub fn read(path: &str) -> Result<Properties, Fault> {
    let bytes = std::fs::read(path).map_err(|source| Fault::UnreadableFile { path: path.into(), source })?;
    parse(&bytes).map_err(|(line, cause)| Fault::BadProperty { path: path.into(), line, cause })
}

/// An error has its line. It never quotes one, which may have a secret.
fn parse(bytes: &[u8]) -> Result<Properties, (usize, String)> {
    let mut properties = Properties::default();
    for line in PropertiesIter::new_with_encoding(bytes, encoding_rs::UTF_8) {
        let line = line.map_err(|error| (error.line_number().unwrap_or(1), "it has a faulty `\\` escape".into()))?;
        if let LineContent::KVPair(name, value) = line.content() {
            properties.add(name, value.trim_end()).map_err(|cause| (line.line_number(), cause))?;
        }
    }
    Ok(properties)
}

impl Properties {
    fn add(&mut self, name: &str, value: &str) -> Result<(), String> {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, usual)| usual);
        if RESERVED.contains(&name) || name.ends_with("serializer") {
            self.left_out.push(name.into());
        } else if name == "sasl.jaas.config" {
            let login = jaas_option(value, "username").zip(jaas_option(value, "password"));
            let (user, password) = login.ok_or("`sasl.jaas.config` can give only a username and a password")?;
            self.settings.extend([("sasl.username".into(), user), ("sasl.password".into(), password)]);
        } else if value.is_empty() && !name.contains('.') {
            return Err("it is not NAME=VALUE".into());
        } else {
            match ClientConfig::new().set(name, value).create_native_config().map_err(Fault::from) {
                Ok(_) => self.settings.push((name.into(), value.into())),
                Err(Fault::BadSettings(cause)) => return Err(cause),
                Err(_) => return Err("it has a character that no setting can".into()),
            }
        }
        Ok(())
    }
}

/// From `Module required username="ann" password='secret';`.
fn jaas_option(entry: &str, wanted: &str) -> Option<String> {
    let mut rest = entry;
    loop {
        let (before, after) = rest.split_once('=')?;
        let mut characters = after.trim_start().chars();
        let first = characters.next()?;
        let is_quoted = matches!(first, '"' | '\'');
        let mut value = if is_quoted { String::new() } else { first.to_string() };
        while let Some(character) = characters.next() {
            match character {
                '\\' if is_quoted => value.extend(characters.next()),
                _ if is_quoted && character == first => break,
                ' ' | '\t' | ';' if !is_quoted => break,
                _ => value.push(character),
            }
        }
        if before.split_whitespace().next_back() == Some(wanted) {
            return Some(value);
        }
        rest = characters.as_str();
    }
}
