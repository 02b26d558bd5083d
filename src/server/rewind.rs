//! Sets the clock of a data folder back, while no broker is using it.

use std::path::Path;

use serde_json::json;

use crate::broker::{
    self, Broker, BrokerOptions, Class, MemoryPool, REWOUND, Recovery, Retention, TableReaders, Timing, Trimming,
};
use crate::clock::wall_clock;
use crate::codec::DecodeOptions;
use crate::compile::{CompileOptions, Program};
use crate::engine::EngineOptions;
use crate::event::Nanos;
use crate::event::time::format_time;
use crate::pipeline::{OrderOptions, Rewound};
use crate::storage::data_folder::{Commit, Spill, Store, StoreError, pack_checkpoint, pack_segment};

const KEEP_ALL: Trimming = Trimming { retention: Retention { bytes: u64::MAX, age: None }, spared: None };

/// `None` if the folder has nothing after `to`. Subscribers' patterns are left out of the new checkpoint, and so start
/// afresh.
pub fn rewind(path: &Path, to: Nanos) -> Result<Option<Rewound>, StoreError> {
    let mut store = Store::open(path)?;
    if store.is_new() {
        return Ok(None);
    }
    let now = wall_clock();
    let mut broker = recover(&store)?;
    // No rule may get it, since it would be at the old clock. It also follows the last releases, and so stores them.
    broker.log_notice(REWOUND, &json!({"to": format_time(to)}), now);
    let segments = broker.take_output(now).appended.segments;
    let mut checkpoint = broker.checkpoint();
    let mut position = store.position();
    position.trailing = 0;
    let Some(mut rewound) = Rewound::apply(&mut position.order, &mut checkpoint.held, &mut checkpoint.rules, to) else {
        return Ok(None);
    };
    count_in_log(&store, to, &mut rewound)?;
    let commit = Commit {
        spill: Spill::default(),
        segments: segments.iter().map(pack_segment).collect(),
        receipts: Vec::new(),
        receipt_count: store.receipts()?.len(),
        changes: Vec::new(),
        checkpoint: Some(pack_checkpoint(&checkpoint)),
        position,
    };
    store.commit(&[&commit], KEEP_ALL, now)?;
    store.tidy()?;
    Ok(Some(rewound))
}

fn recover(store: &Store) -> Result<Broker, StoreError> {
    let (checkpoint, _) = store.checkpoint()?;
    let options = CompileOptions { keep_events: checkpoint.rules.keeps_events(), ..CompileOptions::default() };
    let program = Program::new(checkpoint.sources.clone(), &options).ok();
    let plan = program.and_then(|program| broker::plan(program, DecodeOptions::default()).ok());
    let plan = plan.ok_or_else(|| StoreError::Io("its rules cannot be compiled".into()))?;
    // The broker's limits are not stored, and lower ones here would drop what it had kept.
    let engine = EngineOptions { max_attempts: i32::MAX as usize, max_rows: i32::MAX as usize };
    let order = OrderOptions::default();
    let options = BrokerOptions {
        links: Vec::new(),
        order,
        engine,
        pattern_engine: engine,
        max_patterns: 0,
        memory: MemoryPool::new(0),
        table_readers: TableReaders::default(),
    };
    let first = checkpoint.next;
    let mut recovery = Recovery::new(plan, options, checkpoint, store.seqs().end)?;
    store.replay(first, |segment| recovery.replay(segment))?;
    recovery.log_held(&store.unlogged_events()?);
    Ok(recovery.finish(&store.position(), Vec::new(), Nanos::MAX))
}

/// Counts from the last rewind on.
fn count_in_log(store: &Store, to: Nanos, rewound: &mut Rewound) -> Result<(), StoreError> {
    let mut has_leapt = false;
    store.replay(store.seqs().start, |segment| {
        for (row, entry) in segment.entries.iter().enumerate() {
            let kind = segment.kind(row);
            if kind.name == REWOUND {
                (has_leapt, rewound.detections, rewound.late) = (false, 0, 0);
            }
            has_leapt |= entry.time > to && kind.class != Class::Notice;
            rewound.detections += u64::from(entry.time > to && kind.class == Class::Derived);
            rewound.late += u64::from(has_leapt && kind.timing == Timing::Never);
        }
    })
}
