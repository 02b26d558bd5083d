//! Reads back the messages that an earlier run journalled after its last checkpoint.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::workspace::Workspace;
use crate::codec::{Batch, DecodePlan, FormatHint};
use crate::event::Nanos;
use crate::pipeline::StreamDecoder;
use crate::storage::run_state::journal::{Journal, read_file};

pub struct JournalReplay {
    files: Vec<(PathBuf, u64)>,
    /// The records that are wanted. This run's own follow them.
    numbers: std::ops::RangeInclusive<u64>,
}

impl JournalReplay {
    /// The checkpoint covers the records up to `covered`.
    pub fn new(journal: &Journal, covered: u64) -> JournalReplay {
        JournalReplay { files: journal.files(), numbers: covered + 1..=journal.last }
    }

    /// Gives `take` each batch with its number and its time of arrival. One of an input that is not among
    /// `input_names` goes to the first.
    pub fn run(
        self,
        plan: &Arc<DecodePlan>,
        input_names: &[String],
        mut take: impl FnMut(Box<Batch>, u64, Nanos),
    ) -> io::Result<()> {
        let Workspace { mut chunk, mut decoder } = Workspace::new(plan);
        let new_stream = |input| StreamDecoder::new(plan, input, FormatHint::UNNAMED);
        let mut streams: Vec<StreamDecoder> = (0..input_names.len() as u32).map(new_stream).collect();
        for (path, first) in self.files.iter().filter(|(_, first)| first <= self.numbers.end()) {
            read_file(path, *first, |number, record| {
                if !self.numbers.contains(&number) {
                    return;
                }
                let input = input_names.iter().position(|name| name == record.input).unwrap_or(0);
                let mut batch = Box::<Batch>::default();
                chunk.set(record.bytes);
                if let Err(unreadable) =
                    streams[input].decode(&mut chunk, true, &mut decoder, &mut batch, record.arrival)
                {
                    batch = Batch::of_problem(input as u32, unreadable.into());
                }
                take(batch, number, record.arrival);
            })?;
        }
        Ok(())
    }
}
