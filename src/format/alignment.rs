//! Lines up the one-line items that follow one another, and the comments at the ends of lines.

use unicode_width::UnicodeWidthStr;

use super::WIDTH;
use super::layout::Line;

/// Lining up is worth passing the usual width by a little.
const WIDEST: usize = WIDTH + WIDTH / 10;

pub fn align(lines: &mut [Line<'_>]) {
    let kind = |line: &Line<'_>| line.anchor.map(|(kind, _)| kind);
    for run in lines.chunk_by_mut(|above, below| kind(above) == kind(below)) {
        align_keys(run);
        align_anchors(run);
    }
    let ends_in_comment = |line: &Line<'_>| line.has_code() && line.comment.is_some() && !line.code.contains('\n');
    for run in lines.chunk_by_mut(|above, below| ends_in_comment(above) && ends_in_comment(below)) {
        align_comments(run);
    }
}

fn align_keys(run: &mut [Line<'_>]) {
    if let Some(offsets) = run.iter().map(|line| line.key).collect() {
        pad_before(run, offsets);
    }
}

fn align_anchors(run: &mut [Line<'_>]) {
    if let Some(offsets) = run.iter().map(|line| line.anchor.map(|(_, offset)| offset)).collect() {
        pad_before(run, offsets);
    }
}

/// Brings the offsets, one for each line, to one column, unless a line would then be too long.
fn pad_before(run: &mut [Line<'_>], offsets: Vec<usize>) {
    let columns: Vec<usize> = run.iter().zip(&offsets).map(|(line, &offset)| line.code[..offset].width()).collect();
    let furthest = columns.iter().copied().max().unwrap_or(0);
    if run.iter().zip(&columns).any(|(line, column)| line.code.width() + furthest - column > WIDEST) {
        return;
    }
    for ((line, offset), column) in run.iter_mut().zip(offsets).zip(columns) {
        line.code.insert_str(offset, &" ".repeat(furthest - column));
        if let Some((_, anchor)) = &mut line.anchor {
            *anchor += furthest - column;
        }
    }
}

fn align_comments(run: &mut [Line<'_>]) {
    let furthest = run.iter().map(|line| line.code.width()).max().unwrap_or(0);
    if run.iter().all(|line| furthest + 1 + line.comment.unwrap_or_default().width() <= WIDEST) {
        for line in run {
            line.comment_padding = furthest - line.code.width();
        }
    }
}
