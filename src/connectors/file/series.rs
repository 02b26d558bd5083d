//! Finds, among a run's files, those that are rotations of one log.

use std::collections::BTreeMap;
use std::path::Path;

use crate::codec::{Age, Rotation};

/// For each log that has several of `paths`, their positions, oldest first.
pub fn rotated_logs(paths: &[Option<&Path>]) -> Vec<Vec<usize>> {
    let mut logs = BTreeMap::<String, Vec<(Age, bool, usize)>>::new();
    for (position, path) in paths.iter().enumerate() {
        let Some(path) = path.and_then(|path| std::path::absolute(path).ok()) else { continue };
        let Rotation { log, age, is_before_extension } = Rotation::of(&path.to_string_lossy());
        logs.entry(log).or_default().push((age, is_before_extension, position));
    }
    let in_order = |mut files: Vec<(Age, bool, usize)>| {
        // Without `app.log` beside them, `app.1.log` and `app.2.log` may as well count upwards.
        let has_current = files.iter().any(|(age, ..)| *age == Age::Current);
        files.retain(|(age, is_before_extension, _)| {
            has_current || !is_before_extension || matches!(age, Age::Dated(_))
        });
        files.sort();
        Vec::from_iter(files.into_iter().map(|(.., position)| position))
    };
    logs.into_values().map(in_order).filter(|positions| positions.len() > 1).collect()
}

/// Puts each log's files in order, in the places that they have. Events with equal times are taken in that order.
pub fn sort_oldest_first<T: Clone>(inputs: &mut [T], path_of: impl Fn(&T) -> Option<&Path>) {
    for oldest_first in rotated_logs(&Vec::from_iter(inputs.iter().map(path_of))) {
        let sorted: Vec<T> = oldest_first.iter().map(|position| inputs[*position].clone()).collect();
        let mut places = oldest_first;
        places.sort_unstable();
        for (place, input) in places.into_iter().zip(sorted) {
            inputs[place] = input;
        }
    }
}
