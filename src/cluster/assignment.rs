//! Which worker runs which task. Every worker works it out for itself from the list of leases.

/// The index of each task's worker. Loads differ by one at most, and few tasks move when a worker comes or goes.
///
/// It is rendezvous hashing with bounded loads: a task goes to the worker with the highest score that has room.
pub fn assign(tasks: usize, workers: &[String]) -> Vec<usize> {
    let even_load = tasks / workers.len();
    let mut loads = vec![0; workers.len()];
    let mut owners = Vec::new();
    for task in 0..tasks {
        let max_load = if task < even_load * workers.len() { even_load } else { even_load + 1 };
        let with_room = (0..workers.len()).filter(|&worker| loads[worker] < max_load);
        let owner = with_room.max_by_key(|&worker| score(task, &workers[worker])).expect("some worker has room");
        loads[owner] += 1;
        owners.push(owner);
    }
    owners
}

/// Workers of different versions have to agree on it.
fn score(task: usize, worker: &str) -> u64 {
    let pair = (u64::from(crc32fast::hash(worker.as_bytes())) << 32) | task as u64;
    let mixed = pair.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

#[cfg(test)]
mod tests {
    use super::assign;

    fn workers(count: usize) -> Vec<String> {
        (0..count).map(|number| format!("host-{number}")).collect()
    }

    #[test]
    fn loads_differ_by_one_at_most() {
        for (tasks, count) in (1..40).flat_map(|tasks| (1..12).map(move |count| (tasks, count))) {
            let owners = assign(tasks, &workers(count));
            let load = |worker| owners.iter().filter(|owner| **owner == worker).count();
            assert!((0..count).all(|worker| (tasks / count..=tasks.div_ceil(count)).contains(&load(worker))));
        }
    }

    #[test]
    fn most_tasks_stay_when_a_worker_joins() {
        let before = assign(66, &workers(10));
        let after = assign(66, &workers(11));
        let moved = before.iter().zip(&after).filter(|(before, after)| before != after).count();
        assert!((6..=22).contains(&moved), "{moved} tasks moved");
    }
}
