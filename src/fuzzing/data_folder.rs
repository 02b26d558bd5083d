//! The records of a broker's data folder. An input is a byte that says which kind, and the record before it is
//! compressed, or the compressed block.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use rusqlite::{Connection, OpenFlags};

use super::Example;
use super::support::{NOW, Runner, with_sound_snapshots};
use crate::broker::{self, Checkpoint, Class, Entry, Kind, Place, Segment, Timing};
use crate::codec::{DecodeOptions, DecodePlan, Projector};
use crate::compile::{CompileOptions, Program};
use crate::pipeline::{Consumer, HeldEvent, InputKind, OrderOptions, OrderState, Sequencer};
use crate::storage::data_folder::format::{self, Packed, SavedState, SavedSubscription};
use crate::syntax::Sources;

const STATE: u8 = 0;
const CHECKPOINT: u8 = 1;
const SEGMENT: u8 = 2;
const HELD: u8 = 3;
const RECEIPT: u8 = 4;
const SUBSCRIPTION: u8 = 5;
const PROGRESS: u8 = 6;
const BLOCK: u8 = 7;

static PLAN: LazyLock<Arc<DecodePlan>> = LazyLock::new(|| {
    let rules = "rule R by k { match a: any -> not B for 5s emit a.v, a.order, a.source.ip, kind: a.type }";
    plan(Sources::one("rules", rules)).expect("the rules are valid")
});

fn plan(sources: Sources) -> Option<Arc<DecodePlan>> {
    broker::plan(Program::new(sources, &CompileOptions::default()).ok()?, DecodeOptions::default()).ok()
}

fn seed(kind: u8, body: &[u8]) -> Vec<u8> {
    let plain = lz4_flex::block::decompress_size_prepended(&body[4..]).expect("a stored record is sound");
    [&[kind], &plain[..]].concat()
}

/// Makes inputs from an example.
pub fn seeds(example: &Example) -> Vec<Vec<u8>> {
    let sources = Sources::one("rules", &example.rules);
    let (Some(plan), Some([first, _])) = (plan(sources.clone()), example.halves()) else { return Vec::new() };
    let mut runner = Runner::fresh(&plan);
    runner.feed(&plan, first.as_bytes());
    let checkpoint = Checkpoint {
        next: 1,
        trailing: Vec::new(),
        held: Vec::new(),
        sources,
        rules: runner.engine.save(),
        patterns: Vec::new(),
    };
    let json = first.lines().next().unwrap_or_default();
    let segment = Segment {
        first: 1,
        kinds: vec![Kind { name: "A".into(), class: Class::Input, timing: Timing::Held, crossing: None }],
        origin_seqs: Vec::new(),
        clock: None,
        entries: vec![Entry { end: json.len() as u32, kind: 0, began: 0, time: 0 }],
        text: json.into(),
        ..Segment::default()
    };
    vec![seed(CHECKPOINT, &format::pack_checkpoint(&checkpoint).1), seed(SEGMENT, &format::pack_segment(&segment).body)]
}

/// Makes an input of each record in a stored database.
pub fn seeds_of_database(path: &Path) -> Vec<Vec<u8>> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let database = Connection::open_with_flags(format!("file:{}?immutable=1", path.display()), flags);
    let database = database.expect("the database opens");
    let columns = [
        (STATE, "body FROM state"),
        (CHECKPOINT, "body FROM checkpoint"),
        (SEGMENT, "body FROM log"),
        (HELD, "body FROM held"),
        (RECEIPT, "body FROM receipts"),
        (SUBSCRIPTION, "body FROM subscriptions"),
        (PROGRESS, "progress FROM subscriptions"),
    ];
    let mut seeds = Vec::new();
    for (kind, column) in columns {
        // Only version 1 has the table `held`.
        let Ok(mut query) = database.prepare(&format!("SELECT {column}")) else { continue };
        for body in query.query_map([], |row| row.get::<_, Vec<u8>>(0)).expect("it can be read").flatten() {
            seeds.extend([seed(kind, &body), [&[BLOCK], &body[4..]].concat()]);
        }
    }
    seeds
}

/// Tries one input.
pub fn run(input: &[u8]) {
    let [kind, ref record @ ..] = *input else { return };
    let plain = with_sound_snapshots(record);
    let block = if kind == BLOCK { record.to_vec() } else { lz4_flex::block::compress_prepend_size(&plain) };
    let body = [&crc32fast::hash(&block).to_le_bytes()[..], &block].concat();
    match kind {
        STATE | BLOCK => {
            if let Ok(state) = SavedState::unpack(&body) {
                resume(&state.position().order, &[]);
            }
        }
        CHECKPOINT => read_checkpoint(&body),
        SEGMENT => read_segment(&plain, body),
        HELD => {
            let mut held: Vec<HeldEvent> = format::unpack_held(&body).into_iter().flatten().collect();
            // Each copy takes a call.
            held.retain(|held| held.copies <= 1_000);
            held.sort_by_key(|held| held.time);
            resume(&SavedState::new(1).position().order, &held);
        }
        RECEIPT => _ = format::unpack_receipt(&body),
        SUBSCRIPTION => _ = SavedSubscription::unpack(&body),
        PROGRESS => _ = format::unpack_progress(&body),
        _ => {}
    }
}

fn resume(position: &OrderState, held: &[HeldEvent]) {
    let (mut sequencer, mut runner) =
        (Sequencer::new(Arc::clone(&PLAN), OrderOptions::default()), Runner::fresh(&PLAN));
    sequencer.add_input("", InputKind::Live);
    if let Some(grace) = sequencer.resume(position, held, NOW) {
        sequencer.end_grace(&grace, NOW);
        sequencer.next_step_of(&grace);
    }
    sequencer.release(NOW, &mut runner);
    sequencer.wall_time_of_next(runner.engine.next_deadline());
    sequencer.flush(NOW, &mut runner);
    runner.finish();
}

fn read_checkpoint(body: &[u8]) {
    let Ok(Checkpoint { sources, rules, .. }) = format::unpack_checkpoint(body) else { return };
    if let Some(runner) = plan(sources).and_then(|plan| Runner::restore(&plan, &rules)) {
        runner.finish();
    }
}

fn read_segment(plain: &[u8], body: Vec<u8>) {
    // Its row gives its first event, as it does itself, and how many there are.
    let Ok((first, _)) = postcard::take_from_bytes::<u64>(plain) else { return };
    let mut packed = Packed { seqs: first..first, sealed: 0, body };
    let segment = (0..8).find_map(|count| {
        packed.seqs.end = first.wrapping_add(count);
        format::unpack_segment(&packed).ok()
    });
    let Some(segment) = segment else { return };
    assert!(segment.turns(Place::before(0)).take(1_000).is_sorted_by_key(|turn| turn.place));
    let (schema, mut runner) = (&PLAN.program.schema, Runner::fresh(&PLAN));
    let mut projector = Projector::new(schema.paths(), None);
    for record in (0..segment.entries.len()).map(|row| segment.record(row)) {
        runner.event(&projector.event(&record, schema.type_id(record.name), false));
    }
    runner.finish();
}
