//! A subscriber's cursor in the rules' order. It tests each event itself, since the dispatcher lists hits by number.

use std::sync::Arc;

use crate::broker::{Gap, Overrun, Place, Reader, Seq};
use crate::codec::JsonEvent;
use crate::server::state::{EventLog, RulesOrder, Step};

/// A read stops after this much work, so that its caller can let others run.
const STEPS_IN_A_READ: u64 = 200_000;

pub struct OrderedCursor {
    /// The first turn that it has not passed.
    pub place: Place,
    /// The subscriber has had everything up to this event's turn.
    pub resumes_after: Option<Seq>,
}

/// Why a read stopped.
pub enum Stop {
    /// The caller has had enough, or should let others run.
    Paused,
    /// The cursor has passed it. It was at the place.
    Gap(Gap, Place),
    Overrun(Overrun),
    End,
}

impl OrderedCursor {
    pub fn at(place: Place) -> OrderedCursor {
        OrderedCursor { place, resumes_after: None }
    }

    /// Gives `take` the events before `end` that fit, for as long as it returns `true`.
    pub async fn read(
        &mut self,
        log: &Arc<EventLog>,
        end: Place,
        reader: &mut Reader,
        mut take: impl FnMut(Place, Seq, &JsonEvent<'_>) -> bool,
    ) -> Stop {
        let mut order = RulesOrder::new(Arc::clone(log), self.place, end);
        let mut steps = 0;
        while steps < STEPS_IN_A_READ {
            steps += 1;
            match order.next().await {
                Step::Event(turn, segment, row) if self.resumes_after.is_none() => {
                    let fitting = match reader.fitting(segment, row, &mut steps) {
                        Ok(fitting) => fitting,
                        Err(overrun) => return Stop::Overrun(overrun),
                    };
                    self.place = turn.place.next();
                    if fitting.is_some_and(|json| {
                        !take(turn.place, turn.seq, &JsonEvent { json: &json, ..segment.record(row) })
                    }) {
                        break;
                    }
                }
                Step::Event(turn, ..) | Step::NotGiven(turn) => {
                    self.place = turn.place.next();
                    self.resumes_after.take_if(|seq| *seq == turn.seq);
                }
                Step::Gap(gap, after) => {
                    let place = std::mem::replace(&mut self.place, after);
                    self.resumes_after.take_if(|seq| gap.seqs.contains(seq));
                    if self.resumes_after.is_none() {
                        return Stop::Gap(gap, place);
                    }
                }
                Step::End(place) => {
                    self.place = place;
                    return Stop::End;
                }
            }
        }
        Stop::Paused
    }
}
