//! A sample of the log's latest events, as one subscriber may see them.

use crate::broker::{Class, Kind, Page, Segment, Seq, Viewer};
use crate::codec::JsonEvent;
use crate::server::state::Shared;

/// How far back from the end each stretch begins. Most questions are settled by the first.
const STRETCHES: [Seq; 3] = [8, 256, 10_000];
const MAX_BYTES: usize = 1 << 20;
/// Of the segments that are read from the store for it.
const MAX_FETCHED_BYTES: usize = 4 << 20;

/// Gives `visit` the events of the kinds that are `wanted`, roughly newest first, for as long as it returns `true`.
pub async fn visit_recent(
    shared: &Shared,
    viewer: &Viewer,
    wanted: impl Fn(&Kind) -> bool,
    mut visit: impl FnMut(&JsonEvent<'_>) -> bool,
) {
    let (kept, plan) = (shared.log.seqs(), shared.plan.get());
    let (mut bytes, mut fetched_bytes) = (0, 0);
    let mut visit_row = |segment: &Segment, row: usize| {
        let kind = segment.kind(row);
        if matches!(kind.class, Class::Match(_)) || !wanted(kind) || !viewer.types.permit(&kind.name) {
            return true;
        }
        let seen = viewer.view(&kind.name, &kind.class, segment.json(row), plan.program.input.type_field.as_ref());
        bytes += segment.json(row).len();
        seen.is_none_or(|json| visit(&JsonEvent { json: &json, ..segment.record(row) })) && bytes < MAX_BYTES
    };
    let mut end = kept.end;
    for back in STRETCHES {
        let start = kept.end.saturating_sub(back).max(kept.start);
        let mut next = start;
        while next < end {
            let mut page = shared.log.dispatcher().log.page(next..end);
            let is_fetched = matches!(page, Page::Stored(_));
            if let Page::Stored(seqs) = page {
                page = shared.log.fetch(seqs).await;
            }
            let Page::Scan { segments, seqs } = page else { return };
            for segment in &segments {
                fetched_bytes += if is_fetched { segment.size() } else { 0 };
                let rows = seqs.start.max(segment.first)..seqs.end.min(segment.seqs().end);
                next = rows.end;
                if !rows.rev().all(|seq| visit_row(segment, (seq - segment.first) as usize)) {
                    return;
                }
            }
            if fetched_bytes > MAX_FETCHED_BYTES {
                return;
            }
        }
        end = start;
    }
}
