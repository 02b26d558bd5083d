//! Random pulls, settlements and crashes, against a list that is searched in full.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::broker::{Classes, Filter, Globs, Seq, Viewer};
use crate::codec::JsonEvent;
use crate::optimisations::Optimisations;

const ACK_WITHIN: Nanos = 10;
/// Numbers this far apart, so that the events fall into several stored blocks.
const SEQ_STEP: Seq = 100;

struct Job {
    key: Option<u8>,
    value: u8,
    json: String,
    loan: Option<Loan>,
    is_done: bool,
}

/// A template's text, and what it means.
type Condition = (String, Box<dyn Fn(&Job) -> bool>);

fn random_condition(random: &mut Rng) -> Option<Condition> {
    let (a, b) = (random.u8(..6), random.u8(..4));
    Some(match random.u8(..8) {
        0 => (format!("v == {a}"), Box::new(move |job| job.value == a)),
        1 => (format!("v > {a}"), Box::new(move |job| job.value > a)),
        2 => (format!("v == {a} and k == {b}"), Box::new(move |job| job.value == a && job.key == Some(b))),
        3 => (format!("v in [{a}, {b}]"), Box::new(move |job| job.value == a || job.value == b)),
        4 => (format!("k == {b} or v == {a}"), Box::new(move |job| job.key == Some(b) || job.value == a)),
        5 => (format!("k == '{b}' and v != {a}"), Box::new(move |job| job.key == Some(b) && job.value != a)),
        _ => return None,
    })
}

struct Rig {
    queue: Queue,
    terms: QueueTerms,
    optimisations: Optimisations,
    pool: MemoryPool,
    jobs: BTreeMap<Seq, Job>,
    /// The first event that the subscription has not read.
    next: Seq,
    now: Nanos,
    stored_blocks: BTreeMap<u64, Vec<Place>>,
}

fn record(json: &str) -> JsonEvent<'_> {
    JsonEvent { name: "Job", began: 0, time: 0, json }
}

impl Rig {
    fn publish(&mut self, random: &mut Rng) {
        let (key, value) = (Some(random.u8(..5)).filter(|key| *key < 4), random.u8(..6));
        let json = format!(r#"{{{}"v":{value}}}"#, key.map(|key| format!(r#""k":{key},"#)).unwrap_or_default());
        let seq = (self.jobs.len() as Seq + 1) * SEQ_STEP;
        self.jobs.insert(seq, Job { key, value, json, loan: None, is_done: false });
    }

    /// As the server does it.
    fn pull(&mut self, max: usize, condition: Option<&str>) -> Vec<PulledEvent> {
        let template = condition.map(|text| {
            let filter = Filter::of_types(Globs::all(), Viewer::unlimited(), Classes::All);
            let filter = filter.with_condition(text, &Default::default(), &mut Default::default()).unwrap();
            Template::new(text, Arc::new(filter), self.optimisations)
        });
        let (now, memory) = (self.now, self.pool.reserve(0));
        let mut pull = Pull { max, template, now, due: now + ACK_WITHIN, events: Vec::new(), memory };
        self.queue.begin(&mut pull).unwrap();
        for steps in 0.. {
            match self.queue.next_step(&pull, steps) {
                NextStep::Stop => break,
                NextStep::Index(events) => {
                    events.iter().for_each(|(place, seq)| self.queue.index(*place, &record(&self.jobs[seq].json)));
                }
                NextStep::Try(events) => {
                    for (place, seq) in events {
                        if self.queue.can_lend_to(&pull) {
                            self.queue.offer_waiting(place, &record(&self.jobs[&seq].json), &mut pull).unwrap();
                        }
                    }
                }
                NextStep::ReadNew => {
                    let Some((&seq, job)) = self.jobs.range(self.next..).next() else { break };
                    self.queue.offer(Place::of_entry(seq), seq, &record(&job.json), &mut pull).unwrap();
                    self.next = seq + 1;
                    self.queue.advance_to(Place::before(self.next));
                }
            }
        }
        pull.events
    }

    fn can_be_lent(&self, seq: Seq) -> bool {
        let job = &self.jobs[&seq];
        let mut earlier = self.jobs.range(..seq).map(|(_, other)| other).filter(|other| !other.is_done);
        let is_held_back = self.terms.order_by.is_some() && job.key.is_some() && earlier.any(|it| it.key == job.key);
        let is_due = job.loan.is_none_or(|loan| loan.due <= self.now && !is_used_up(&loan, self.terms.max_deliveries));
        !job.is_done && !is_held_back && is_due
    }

    fn check_pull(&mut self, random: &mut Rng) {
        let (max, condition) = (random.usize(1..5), random_condition(random));
        let fits = |job| condition.as_ref().is_none_or(|(_, holds)| holds(job));
        let fitting = self.jobs.iter().filter(|(seq, job)| self.can_be_lent(**seq) && fits(job));
        let (again, first_time): (Vec<_>, Vec<_>) =
            fitting.map(|(seq, _)| *seq).partition(|seq| self.jobs[seq].loan.is_some());
        let pulled = self.pull(max, condition.as_ref().map(|(text, _)| text.as_str()));
        assert_eq!(pulled.len(), max.min(again.len() + first_time.len()));
        let (mut again, mut first_time) = (again.into_iter(), first_time.into_iter());
        for PulledEvent { event, deliveries } in pulled {
            let job = self.jobs.get_mut(&event.seq).unwrap();
            assert_eq!(Some(event.seq), if job.loan.is_some() { again.next() } else { first_time.next() });
            assert_eq!((deliveries, &*event.json), (job.loan.map_or(1, |loan| loan.deliveries + 1), &*job.json));
            job.loan = Some(Loan { seq: event.seq, deliveries, state: LoanState::Lent, due: self.now + ACK_WITHIN });
        }
    }

    fn settle(&mut self, random: &mut Rng) {
        let lent = self.jobs.iter_mut().filter(|(_, job)| !job.is_done && job.loan.is_some());
        let Some((&seq, job)) = random.choice(lent.collect::<Vec<_>>()) else { return };
        let (loan, due) = (job.loan.as_mut().unwrap(), self.now + random.i64(0..30));
        let is_with_puller = loan.state != LoanState::GivenBack;
        let (count, changed) = match random.u8(..4) {
            0 => (self.queue.extend(&[seq], None, due), Loan { state: LoanState::Extended, due, ..*loan }),
            1 => {
                let count = self.queue.give_back(&[seq], Some(loan.deliveries), due, None);
                let due = if is_used_up(loan, self.terms.max_deliveries) { 0 } else { due };
                (count, Loan { state: LoanState::GivenBack, due, ..*loan })
            }
            _ => {
                job.is_done = true;
                return assert_eq!(self.queue.acknowledge(&[seq], None), 1);
            }
        };
        assert_eq!(count, usize::from(is_with_puller));
        *loan = if is_with_puller { changed } else { *loan };
    }

    fn set_aside(&mut self) {
        let is_due = |loan: Loan| loan.due <= self.now && is_used_up(&loan, self.terms.max_deliveries);
        let mut wanted = self.jobs.iter_mut().filter(|(_, job)| !job.is_done && job.loan.is_some_and(is_due));
        for event in self.queue.due_to_be_set_aside(self.now) {
            let (seq, job) = wanted.next().unwrap();
            assert!(*seq == event.seq && self.queue.begin_setting_aside(event.place, self.now));
            self.queue.finish_setting_aside(event.place, true);
            job.is_done = true;
        }
        assert!(wanted.next().is_none());
    }

    fn store(&mut self) -> Progress {
        let changes = self.queue.changes();
        self.stored_blocks.extend(changes.blocks);
        self.queue.confirm_stored(changes.version);
        changes.progress
    }

    fn restart(&mut self) {
        let saved = SavedQueue {
            progress: self.store(),
            passed_over: self.stored_blocks.values().flatten().copied().collect(),
        };
        assert_eq!(saved, self.queue.save());
        self.next = saved.first_needed().seq;
        self.queue = Queue::new(saved, self.terms.clone(), &self.pool);
        for loan in self.jobs.values_mut().filter_map(|job| job.loan.as_mut()) {
            if loan.state == LoanState::Lent && !is_used_up(loan, self.terms.max_deliveries) {
                loan.due = 0;
            }
        }
    }
}

#[test]
fn each_pull_gets_the_oldest_events_that_fit_and_can_be_lent() {
    for seed in 0..120 {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let order_by = random.bool().then(|| Path::name("k"));
        let terms = QueueTerms { order_by, max_deliveries: random.bool().then_some(2), reads_turns: false };
        let pool = MemoryPool::new(1 << 30);
        let mut rig = Rig {
            queue: Queue::new(SavedQueue::starting_at(Place::before(1)), terms.clone(), &pool),
            terms,
            optimisations: if seed % 4 == 0 { Optimisations::NONE } else { Optimisations::ALL },
            pool,
            jobs: BTreeMap::new(),
            next: 1,
            now: 1,
            stored_blocks: BTreeMap::new(),
        };
        for _ in 0..500 {
            match random.u8(..40) {
                0 => rig.restart(),
                1 | 2 => _ = rig.store(),
                3 | 4 => rig.set_aside(),
                5..8 => rig.now += random.i64(0..8),
                8..19 => rig.publish(random),
                19..28 => rig.check_pull(random),
                _ => rig.settle(random),
            }
        }
    }
}
