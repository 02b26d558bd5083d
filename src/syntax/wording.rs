//! Pieces of messages: quoted text, and suggestions for misspelled names.

/// Users' text for a message: in backticks, on one line, and not too long.
pub fn quote(text: &str) -> String {
    let line = text.split('\n').next().unwrap_or_default();
    let shown = &line[..line.floor_char_boundary(80)];
    let rest = if shown.len() < text.len() { "…" } else { "" };
    if shown.contains('`') { format!("`` {shown}{rest} ``") } else { format!("`{shown}{rest}`") }
}

/// The candidate that `name` is most likely a misspelling of.
pub fn nearest<'c>(name: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<&'c str> {
    const MOST_TRIED: usize = 2000;
    if name.len() > 64 {
        return None;
    }
    let most_edits = name.chars().count() / 3;
    let name = name.to_lowercase();
    let (_, nearest) = candidates
        .into_iter()
        .take(MOST_TRIED)
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= 2 * most_edits)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|&(edits, _)| edits <= most_edits)
        .min()?;
    Some(nearest)
}

pub fn did_you_mean<'c>(name: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<String> {
    nearest(name, candidates).map(|near| format!("did you mean {}?", quote(near)))
}
