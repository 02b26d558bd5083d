//! Finds in the log the events of which a queue has kept only the numbers.

use std::sync::Arc;

use super::subscription::NamedSubscription;
use crate::broker::{Gap, GapReason, Page, Place, Segment, Seq};
use crate::codec::JsonEvent;

impl NamedSubscription {
    /// Gives `take` each event as the owner sees it, for as long as that returns `true`. It fails at one that has gone.
    pub(super) async fn read_again(
        &self,
        events: &[(Place, Seq)],
        mut take: impl FnMut(Place, &JsonEvent<'_>) -> bool + Send,
    ) -> Result<(), (Place, Gap)> {
        let plan = self.shared.plan.get();
        let end = events.iter().map(|(_, seq)| seq + 1).max().unwrap_or(0);
        let mut segments: Vec<Arc<Segment>> = Vec::new();
        for &(place, seq) in events {
            let position_in = |segments: &[Arc<Segment>]| {
                let position = segments.partition_point(|segment| segment.seqs().end <= seq);
                segments.get(position).filter(|segment| segment.first <= seq).and(Some(position))
            };
            let position = loop {
                if let Some(position) = position_in(&segments) {
                    break position;
                }
                let mut page = self.shared.log.dispatcher().log.page(seq..end);
                if let Page::Stored(seqs) = page {
                    page = self.shared.log.fetch(seqs).await;
                }
                match page {
                    Page::Stored(_) => {}
                    Page::Gap(gap) => return Err((place, gap)),
                    Page::Scan { segments: found, .. } if position_in(&found).is_some() => segments = found,
                    _ => return Err((place, unreadable(seq))),
                }
            };
            let (segment, row) = (&segments[position], (seq - segments[position].first) as usize);
            let kind = segment.kind(row);
            let seen =
                self.viewer.view(&kind.name, &kind.class, segment.json(row), plan.program.input.type_field.as_ref());
            let json = seen.ok_or_else(|| (place, unreadable(seq)))?;
            if !take(place, &JsonEvent { json: &json, ..segment.record(row) }) {
                break;
            }
        }
        Ok(())
    }
}

fn unreadable(seq: Seq) -> Gap {
    Gap { seqs: seq..seq + 1, reason: GapReason::Damaged }
}
