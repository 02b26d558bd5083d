//! The code that is written here against the library that could replace it:
//! `cargo bench --features _bench --bench libraries`.
//!
//! Cantab's decoders do all their work, up to events with types and times. The libraries only read three
//! fields.

use std::hash::BuildHasher;
use std::hint::black_box;

use cantab::internals::{Decoding, HashTable};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fastrand::Rng;
use serde::Deserialize;

const RECORDS: usize = 50_000;
const RULE: &str = "rule Login by user { match LoginFailed{3} -> LoginOk within 1m }";
const COLUMNS: usize = 7;

/// The keys that wait at once, as in the `orders` workload, and how many come and go.
const LIVE_KEYS: usize = 200_000;
const KEYS: usize = 1_000_000;
/// A waiting attempt takes about this much room.
const WORDS_PER_KEY: usize = 32;
/// How many events ahead the engine fetches a key's slot.
const FETCH_AHEAD: usize = 8;

/// Each record's type, time, user, address and latency.
fn records(spell: impl Fn(&str, u64, &str, &str, u16) -> String) -> String {
    let mut random = Rng::with_seed(1);
    let mut text = String::new();
    for number in 0..RECORDS as u64 {
        let kind = ["LoginOk", "LoginFailed", "Logout", "PageView"][random.usize(..4)];
        let user = format!("user{:05}", random.u16(..10_000));
        let address = format!("10.{}.{}.{}", random.u8(..), random.u8(..), random.u8(..));
        text += &spell(kind, 1_700_000_000_000 + 2 * number, &user, &address, random.u16(..1_000));
        text.push('\n');
    }
    text
}

/// The fields that [`RULE`] reads. Cantab learns them only at run time, so this favours the library.
#[derive(Deserialize)]
struct Login<'a> {
    r#type: &'a str,
    time: u64,
    user: &'a str,
}

fn read_with_sonic(text: &str) -> usize {
    let mut count = 0;
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text.as_bytes()) {
        let login: Login<'_> = sonic_rs::from_str(&text[start..end]).expect("it is valid");
        black_box((login.r#type, login.time, login.user));
        start = end + 1;
        count += 1;
    }
    count
}

fn json(criterion: &mut Criterion) {
    let text = records(|kind, time, user, ip, latency| {
        format!(
            r#"{{"type":"{kind}","time":{time},"user":"{user}","ip":"{ip}","country":"GB","agent":"Firefox/128.0","latency_ms":{latency}}}"#
        )
    });
    let mut decoding = Decoding::new(RULE, "");
    assert_eq!([decoding.count(text.as_bytes()), read_with_sonic(&text)], [RECORDS; 2]);
    let mut group = criterion.benchmark_group("json");
    group.throughput(Throughput::Elements(RECORDS as u64));
    group.bench_function("cantab", |bencher| bencher.iter(|| decoding.count(text.as_bytes())));
    group.bench_function("sonic-rs", |bencher| bencher.iter(|| read_with_sonic(&text)));
}

fn read_with_csv_core(mut bytes: &[u8]) -> usize {
    let mut reader = csv_core::Reader::new();
    let mut cells = [0; 256];
    let mut ends = [0; COLUMNS];
    let mut count = 0;
    while let (csv_core::ReadRecordResult::Record, read, ..) = reader.read_record(bytes, &mut cells, &mut ends) {
        let cell = |start: usize, end: usize| std::str::from_utf8(&cells[start..end]).expect("it is text");
        let time: u64 = cell(ends[0], ends[1]).parse().expect("it is a number");
        black_box((cell(0, ends[0]), time, cell(ends[1], ends[2])));
        bytes = &bytes[read..];
        count += 1;
    }
    count
}

fn csv(criterion: &mut Criterion) {
    let rows = records(|kind, time, user, ip, latency| format!("{kind},{time},{user},{ip},GB,Firefox/128.0,{latency}"));
    let text = format!("type,time,user,ip,country,agent,latency_ms\n{rows}");
    let mut decoding = Decoding::new(&format!("input {{ format: csv }} {RULE}"), "");
    assert_eq!([decoding.count(text.as_bytes()), read_with_csv_core(rows.as_bytes())], [RECORDS; 2]);
    let mut group = criterion.benchmark_group("csv");
    group.throughput(Throughput::Elements(RECORDS as u64));
    group.bench_function("cantab", |bencher| bencher.iter(|| decoding.count(text.as_bytes())));
    group.bench_function("csv-core", |bencher| bencher.iter(|| read_with_csv_core(rows.as_bytes())));
}

/// The records that a table's ids stand for. They push the table out of the processor's cache, as they do in the engine.
type KeyRecords = [[u64; WORDS_PER_KEY]];

fn write_record(records: &mut KeyRecords, id: u32) {
    for word in &mut records[id as usize % LIVE_KEYS] {
        *word = black_box(word.wrapping_add(u64::from(id)));
    }
}

fn churn_with_no_table(records: &mut KeyRecords) {
    for id in 0..KEYS as u32 {
        write_record(records, id);
    }
}

/// Each new key is looked for and added, and the oldest is found and removed. Gives how many were removed.
fn churn_with_cantab(hashes: &[u32], records: &mut KeyRecords) -> usize {
    let mut table = HashTable::default();
    let mut removed = 0;
    for (id, &hash) in (0..).zip(hashes) {
        let later = id as usize + FETCH_AHEAD;
        if later < hashes.len() {
            table.fetch_slot(hashes[later]);
            table.fetch_slot(hashes[later.saturating_sub(LIVE_KEYS)]);
        }
        if table.find(hash, |other| other == id).is_none() {
            table.insert(hash, id);
        }
        write_record(records, id);
        if let Some(oldest) = id.checked_sub(LIVE_KEYS as u32) {
            let hash = hashes[oldest as usize];
            let found = table.find(hash, |other| other == oldest);
            removed += usize::from(found.is_some_and(|id| table.remove(hash, id)));
        }
    }
    removed
}

fn churn_with_hashbrown(hashes: &[u32], records: &mut KeyRecords) -> usize {
    // It takes the slot from a hash's low bits and a tag from its high ones.
    let widen = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
    let mut table = hashbrown::HashTable::<(u32, u32)>::new();
    let mut removed = 0;
    for (id, &hash) in (0..).zip(hashes) {
        if table.find(widen(hash), |entry| *entry == (hash, id)).is_none() {
            table.insert_unique(widen(hash), (hash, id), |(hash, _)| widen(*hash));
        }
        write_record(records, id);
        if let Some(oldest) = id.checked_sub(LIVE_KEYS as u32) {
            let hash = hashes[oldest as usize];
            if let Ok(entry) = table.find_entry(widen(hash), |entry| *entry == (hash, oldest)) {
                entry.remove();
                removed += 1;
            }
        }
    }
    removed
}

fn hash_table(criterion: &mut Criterion) {
    let hashes: Vec<u32> = (0..KEYS).map(|key| foldhash::quality::FixedState::default().hash_one(key) as u32).collect();
    let mut records = vec![[0; WORDS_PER_KEY]; LIVE_KEYS];
    assert_eq!(churn_with_cantab(&hashes, &mut records), KEYS - LIVE_KEYS);
    assert_eq!(churn_with_hashbrown(&hashes, &mut records), KEYS - LIVE_KEYS);
    let mut group = criterion.benchmark_group("hash table");
    group.throughput(Throughput::Elements(KEYS as u64)).sample_size(20);
    group.bench_function("cantab", |bencher| bencher.iter(|| churn_with_cantab(&hashes, &mut records)));
    group.bench_function("hashbrown", |bencher| bencher.iter(|| churn_with_hashbrown(&hashes, &mut records)));
    group.bench_function("no table", |bencher| bencher.iter(|| churn_with_no_table(&mut records)));
}

criterion_group!(benches, json, csv, hash_table);
criterion_main!(benches);
