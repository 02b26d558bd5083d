//! The last event that has been taken from each origin. An origin's events come in its order, so any that is not after
//! that one has come before: through a broker that has forgotten its log, say, or by a link that has been moved.

use std::collections::BTreeMap;

use crate::broker::log::segment::Seq;
use crate::codec::Batch;
use crate::pipeline::admission;

/// Further origins are not remembered, so only their links' positions keep their events from coming twice.
const MAX_ORIGINS: usize = 65_536;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OriginMark {
    pub log: u64,
    pub seq: Seq,
}

/// By the origin's name and the token that its events came with, so that one token cannot keep out another's events.
#[derive(Default)]
pub struct Origins(pub BTreeMap<String, OriginMark>);

impl Origins {
    /// Gives the marks that have moved.
    pub fn drop_repeats(&mut self, batches: &mut [Box<Batch>], token: &str) -> Vec<(String, OriginMark)> {
        let mut moved = BTreeMap::new();
        for batch in batches {
            let (Some(link), Some(first), Some(last)) = (&batch.link, batch.rows.first(), batch.rows.last()) else {
                continue;
            };
            let key = format!("{} {token}", link.crossing.origin);
            let mark = OriginMark { log: link.crossing.origin_log, seq: last.line };
            let taken = self.0.get(&key).filter(|known| known.log == mark.log).map_or(0, |known| known.seq);
            if first.line <= taken {
                admission::drop_first_lines(batch, taken);
            }
            if mark.seq > taken && (self.0.len() < MAX_ORIGINS || self.0.contains_key(&key)) {
                self.0.insert(key.clone(), mark);
                moved.insert(key, mark);
            }
        }
        moved.into_iter().collect()
    }
}
