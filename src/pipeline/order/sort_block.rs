//! A batch as bytes in a sort's temporary file. It never outlives the process, so it has no version.

use crate::codec::{Batch, Role, Row};
use crate::event::{Cell, Nanos, TextRange, TypeId};

const ROLES: [Role; 4] = [Role::Typed, Role::Untyped, Role::Heartbeat, Role::Report];

/// A block is its length, then 64-bit words, then its text.
pub fn encode(block: &Batch, out: &mut Vec<u8>) {
    out.clear();
    let mut put = |words: &[u64]| {
        for word in words {
            out.extend(word.to_le_bytes());
        }
    };
    let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    put(&[0, block.input.into(), block.width as u64, block.len() as u64]);
    for row in &block.rows {
        let labels = pair(row.source.into(), row.role as u32);
        put(&[row.time as u64, row.began as u64, row.line, pair(row.kind.0, row.copies), labels]);
    }
    for cell in &block.cells {
        match *cell {
            Cell::Missing => put(&[0]),
            Cell::Bool(truth) => put(&[1, truth.into()]),
            Cell::Int(integer) => put(&[2, integer as u64]),
            Cell::Float(float) => put(&[3, float.to_bits()]),
            Cell::Spelled(near, digits) => put(&[4, near.to_bits(), pair(digits.start, digits.end)]),
            Cell::Text(text) => put(&[5, pair(text.start, text.end)]),
            Cell::Time(time) => put(&[6, time as u64]),
            Cell::Json(text) => put(&[7, pair(text.start, text.end)]),
        }
    }
    out.extend(block.text.as_bytes());
    let length = out.len() as u64 - 8;
    out[..8].copy_from_slice(&length.to_le_bytes());
}

/// `bytes` are a block without its length.
pub fn decode(mut bytes: &[u8], block: &mut Batch) -> Option<()> {
    let mut word = || Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?));
    let halves = |word: u64| ((word >> 32) as u32, word as u32);
    let range = |word: u64| TextRange { start: halves(word).0, end: halves(word).1 };
    block.reset(word()? as u32, word()? as usize);
    for _ in 0..word()? {
        let time = word()? as Nanos;
        let began = word()? as Nanos;
        let line = word()?;
        let (kind, copies) = halves(word()?);
        let (source, role) = halves(word()?);
        let role = *ROLES.get(role as usize)?;
        block.rows.push(Row {
            time,
            began,
            line,
            kind: TypeId(kind),
            copies,
            source: source as u16,
            role,
            stamped: false,
        });
    }
    for _ in 0..block.len() * block.width {
        block.cells.push(match word()? {
            0 => Cell::Missing,
            1 => Cell::Bool(word()? == 1),
            2 => Cell::Int(word()? as i64),
            3 => Cell::Float(f64::from_bits(word()?)),
            4 => Cell::Spelled(f64::from_bits(word()?), range(word()?)),
            5 => Cell::Text(range(word()?)),
            6 => Cell::Time(word()? as Nanos),
            _ => Cell::Json(range(word()?)),
        });
    }
    block.text.push_str(str::from_utf8(bytes).ok()?);
    Some(())
}
