//! Who runs what. Every worker works it out for itself from the list of leases.

/// The index of each task's worker. Loads differ by one at most, and few tasks move when a worker comes or goes.
pub fn share(tasks: usize, workers: &[String]) -> Vec<usize> {
    let mut loads = vec![0; workers.len()];
    let mut assign = |task: usize| {
        let even = tasks / workers.len();
        let most = if task < even * workers.len() { even } else { even + 1 };
        let free = (0..workers.len()).filter(|&worker| loads[worker] < most);
        let chosen = free.max_by_key(|&worker| affinity(task, &workers[worker])).expect("some worker has room");
        loads[chosen] += 1;
        chosen
    };
    (0..tasks).map(&mut assign).collect()
}

fn affinity(task: usize, worker: &str) -> u64 {
    let mixed = (u64::from(crc32fast::hash(worker.as_bytes())) << 32 | task as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

#[cfg(test)]
mod tests {
    use super::share;

    fn workers(count: usize) -> Vec<String> {
        (0..count).map(|number| format!("host-{number}")).collect()
    }

    #[test]
    fn loads_differ_by_one_at_most() {
        for (tasks, count) in (1..40).flat_map(|tasks| (1..12).map(move |count| (tasks, count))) {
            let owners = share(tasks, &workers(count));
            let load = |worker| owners.iter().filter(|owner| **owner == worker).count();
            assert!((0..count).all(|worker| (tasks / count..=tasks.div_ceil(count)).contains(&load(worker))));
        }
    }

    #[test]
    fn most_tasks_stay_when_a_worker_joins() {
        let (before, after) = (share(66, &workers(10)), share(66, &workers(11)));
        let moved = before.iter().zip(&after).filter(|(before, after)| before != after).count();
        assert!((6..=22).contains(&moved), "{moved} tasks moved");
    }
}
