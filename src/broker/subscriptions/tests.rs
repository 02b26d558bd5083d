use std::sync::Arc;
use std::task::Waker;

use super::dispatcher::{Dispatcher, SubscriberId};
use crate::broker::log::tail::Tail;
use crate::broker::*;
use crate::codec::JsonEvent;
use crate::optimisations::Optimisations;

const TYPES: [&str; 5] = ["a", "a.x", "a.y", "b", "sys.Late"];
const GLOBS: [&str; 6] = ["*", "a", "a.*", "*.x,b", "a*,a.x", "sys.*"];
const CONDITIONS: [&str; 7] =
    ["", "n == 3", "n > 2 and n <= 7", "m in [1, 2] and n < 5", "n % 2 == 0", "k.deep == 1 or n == 1", "type == 'b'"];

struct Subscriber {
    id: SubscriberId,
    reader: Reader,
    /// Tests every event for itself, at once.
    oracle: Reader,
    expected: std::collections::VecDeque<Seq>,
    may_skip: bool,
}

impl Subscriber {
    /// Says whether there may be more.
    fn read(&mut self, dispatcher: &mut Dispatcher, mut room: usize) -> bool {
        let mut take = |seq, _: &crate::codec::JsonEvent<'_>| {
            assert_eq!(self.expected.pop_front(), Some(seq));
            room -= 1;
            room > 0
        };
        match dispatcher.page(self.id, self.reader.next) {
            Page::Hits { segments, runs } => self.reader.read(&segments, &runs, &mut take),
            Page::Scan { segments, seqs } => self.reader.scan(&segments, seqs, &mut take).unwrap(),
            Page::Gap(Gap { seqs, reason }) => {
                assert!(if reason == GapReason::Skipped {
                    self.may_skip
                } else {
                    seqs.end <= dispatcher.log.seqs().start
                });
                let lost = self.expected.iter().take_while(|seq| seqs.contains(seq)).count();
                self.expected.drain(..lost);
                self.reader.next = seqs.end;
            }
            Page::Stored(_) | Page::Overrun(_) => unreachable!("there is no store, and the conditions are cheap"),
            Page::End(end) => {
                assert_eq!(self.expected.front(), None);
                self.reader.next = end;
                return false;
            }
        }
        true
    }
}

#[test]
fn every_reader_gets_what_fits_or_a_gap_that_covers_it() {
    for seed in 0..6 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let optimisations = if seed == 0 { Optimisations::NONE } else { Optimisations::ALL };
        let (mut dispatcher, mut tail) = (Dispatcher::new(Log::new(1), optimisations), Tail::new(1));
        let (mut subscribers, mut history) = (Vec::<Subscriber>::new(), Vec::new());
        for _ in 0..400 {
            for _ in 0..random.u8(1..30) {
                let (name, [n, m, deep]) = (TYPES[random.usize(..5)], [10, 4, 3].map(|most| random.u8(..most)));
                let json = &format!(r#"{{"type":"{name}","n":{n},"m":{m},"k":{{"deep":{deep}}}}}"#);
                tail.add(&JsonEvent { name, began: 0, time: 0, json }, Class::Input);
            }
            history.extend(tail.take().segments.into_iter().map(Arc::new));
            dispatcher.append(Arc::clone(history.last().unwrap()), None, &mut Vec::new());
            let retention = Retention { bytes: if seed % 2 == 0 { 200_000 } else { u64::MAX }, age: None };
            dispatcher.log.trim(Trimming { retention, spared: None }, 0);
            let end = dispatcher.log.seqs().end;
            if random.u8(..12) == 0 {
                let filter = Filter::of_types(
                    Globs::parse(GLOBS[random.usize(..6)]).unwrap(),
                    Viewer::unlimited(),
                    Default::default(),
                );
                let filter = Arc::new(match CONDITIONS[random.usize(..7)] {
                    "" => filter,
                    condition => {
                        filter.with_condition(condition, &Default::default(), &mut Default::default()).unwrap()
                    }
                });
                let (next, may_skip) = (if random.bool() { end } else { random.u64(1..=end) }, random.u8(..4) == 0);
                let qos = if may_skip { Qos::BestEffort(20) } else { Qos::Reliable };
                let id = dispatcher.open(Arc::clone(&filter), next, qos, Waker::noop().clone());
                let [reader, oracle] = [(); 2].map(|()| Reader::new(Arc::clone(&filter), next));
                subscribers.push(Subscriber { id, reader, oracle, expected: Default::default(), may_skip });
            }
            for Subscriber { oracle, expected, .. } in &mut subscribers {
                let unread = history.partition_point(|segment| segment.seqs().end <= oracle.next);
                oracle
                    .scan(&history[unread..], oracle.next..end, &mut |seq, _| {
                        expected.push_back(seq);
                        true
                    })
                    .unwrap();
            }
            // Every third stays away to the end, so that its backlog overflows.
            for subscriber in subscribers.iter_mut().filter(|subscriber| subscriber.id.index() % 3 != 0) {
                _ = random.bool() && subscriber.read(&mut dispatcher, random.usize(1..40));
            }
            if random.u8(..30) == 0 && !subscribers.is_empty() {
                dispatcher.close(subscribers.swap_remove(random.usize(..subscribers.len())).id);
            }
        }
        for mut subscriber in subscribers {
            while subscriber.read(&mut dispatcher, 100) {}
            dispatcher.close(subscriber.id);
        }
    }
}
