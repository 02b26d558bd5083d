//! RFC 5424's structured data: `[id name="value" …]`.

use std::collections::BTreeMap;

use crate::event::json;

/// Visits each `[id name="value" …]` at the start of `text`, and says how long they are together.
pub fn read_data<'t>(text: &'t str, mut visit: impl FnMut(&'t str, &[(&'t str, &'t str)])) -> usize {
    let mut element = |text: &'t str| {
        let inside = text.strip_prefix('[')?;
        let (id, mut rest) = inside.split_at(inside.find([' ', ']'])?);
        let mut parameters = smallvec::SmallVec::<[_; 8]>::new();
        while !rest.starts_with(']') {
            let (name, value) = rest.trim_ascii_start().split_once("=\"")?;
            let mut escaped = false;
            let length = value.bytes().position(|byte| {
                let closes = !escaped && byte == b'"';
                escaped = !escaped && byte == b'\\';
                closes
            })?;
            parameters.push((name, &value[..length]));
            rest = value[length + 1..].trim_ascii_start();
        }
        visit(id, &parameters);
        Some(&rest[1..])
    };
    let mut rest = text;
    while let Some(after) = element(rest) {
        rest = after;
    }
    text.len() - rest.len()
}

/// Each name, with its values as they are written.
type Parameters<'t> = Vec<(&'t str, Vec<&'t str>)>;

/// An object for each id. A name that comes more than once has the list of its values.
pub fn data_as_json(data: &str) -> String {
    let mut elements: Vec<(&str, Parameters<'_>)> = Vec::new();
    let mut element_positions = BTreeMap::new();
    let mut parameter_positions = BTreeMap::new();
    read_data(data, |id, parameters| {
        let element = *element_positions.entry(id).or_insert_with(|| {
            elements.push((id, Vec::new()));
            elements.len() - 1
        });
        let (_, known) = &mut elements[element];
        for &(name, value) in parameters {
            let position = *parameter_positions.entry((element, name)).or_insert_with(|| {
                known.push((name, Vec::new()));
                known.len() - 1
            });
            known[position].1.push(value);
        }
    });
    let mut out = String::new();
    json::write_joined(['{', '}'], elements, &mut out, |(id, parameters), out| {
        json::write_text(id, out);
        out.push(':');
        json::write_joined(['{', '}'], parameters, out, |(name, values), out| {
            json::write_text(name, out);
            out.push(':');
            match values[..] {
                [only] => write_value(only, out),
                _ => json::write_joined(['[', ']'], values, out, write_value),
            }
        });
    });
    out
}

fn write_value(value: &str, out: &mut String) {
    let pieces: Vec<String> =
        value.split("\\\\").map(|piece| piece.replace("\\\"", "\"").replace("\\]", "]")).collect();
    json::write_text(&pieces.join("\\"), out);
}
