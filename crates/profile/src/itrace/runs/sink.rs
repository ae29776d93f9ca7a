//! The step that each range and event of a decoder becomes.

use corescope_trace::{
    Code, Context, Event, Gap, GapCause, Power, Range, Sink, Space, Transaction,
};

use super::Runs;
use crate::itrace::flags::BranchFlags;
use crate::itrace::step::Step;
use crate::itrace::tracker::GUEST;

impl Runs<'_> {
    #[cold]
    fn switch_threads(&mut self, address: u64) {
        if !self.tracker.shows_switches {
            self.estimate_time();
        }
        // The branch that leads here is still the old thread's.
        self.push(Step::Reached(address));
        self.tracker.switch_threads();
        self.follow_owner();
    }
}

impl Code for Runs<'_> {
    fn space(&mut self, context: &Context) -> Space {
        self.tracker.space(context)
    }

    fn bytes(&mut self, space: Space, address: u64) -> Option<&[u8]> {
        let code = (space != GUEST).then(|| self.tracker.code(address))??;
        let may_be_switch = self.switch.is_none() && self.tracker.is_in_kernel;
        if may_be_switch && self.tracker.is_switch(address) {
            self.switch = Some(address);
        }
        self.follow_owner();
        Some(code)
    }

    fn is_traced(&mut self, _: Space, address: u64) -> bool {
        self.tracker.is_traced(self.tracker.owner.epoch, address)
    }
}

impl Sink for Runs<'_> {
    #[inline]
    fn range(&mut self, range: Range) {
        if self.switch == Some(range.start) {
            self.switch_threads(range.start);
        }
        self.has_user_code |= range.start < self.tracker.plan.kernel_start;
        self.stamp.instructions += u64::from(range.instructions);
        self.push(Step::Range(range));
    }

    fn event(&mut self, offset: u64, event: Event) {
        let (before, unit) = (self.tracker.now, &self.tracker.source.unit);
        self.tracker.observe(&event);
        match event {
            Event::PageTable { is_guest, .. } => self.has_told_of_guest &= is_guest,
            Event::Reached(_) if self.tracker.is_in_guest && !self.has_told_of_guest => {
                self.has_told_of_guest = true;
                self.push(Step::Guest);
            }
            // The host's names would be wrong for any of it.
            _ if self.tracker.is_in_guest => {}
            Event::Timestamp(counter) if unit.is_pt() => self.timestamp_of_pt(counter, before),
            Event::Timestamp(counter) => self.timestamp_of_coresight(counter),
            Event::TraceOn => {
                self.stamp.is_in_user_space = false;
                self.push(Step::Break);
            }
            Event::TraceOff { next, .. } => self.push(Step::Off(next)),
            Event::Reached(address) => {
                let is_user = !self.tracker.is_in_kernel;
                if !std::mem::replace(&mut self.stamp.is_in_user_space, is_user) && is_user {
                    self.estimate_time();
                }
                self.follow_owner();
                self.push(Step::Reached(address));
            }
            Event::Exception {
                number,
                return_address,
                ..
            } => self.push(Step::Exception {
                flags: unit.exception(number),
                resume: return_address,
            }),
            Event::Interrupt { address, .. } => self.push(Step::Exception {
                flags: BranchFlags::FAULT | BranchFlags::ASYNC,
                resume: Some(address),
            }),
            Event::ExceptionReturn => self.push(Step::ExceptionReturn),
            Event::Transaction(step) => {
                self.push(Step::Transaction(step));
                if step == Transaction::Failure && unit.is_pt() {
                    let flags = BranchFlags::BRANCH | BranchFlags::ABORT;
                    self.push(Step::Exception {
                        flags,
                        resume: None,
                    });
                }
            }
            Event::UnknownPath { .. } => self.push(Step::Unknown),
            Event::Operation(_) => {
                self.follow_owner();
                self.has_user_code = true;
                self.note(offset, event);
                if self.tracker.keeps_own_time() {
                    self.open.during.end = self.tracker.now;
                    self.date(self.tracker.now, self.tracker.now);
                }
            }
            Event::Sync
            | Event::Gap(Gap {
                cause: GapCause::Overflow,
                ..
            }) => {
                self.stamp.instructions = 0;
                self.note(offset, event);
            }
            Event::Power(power) => {
                if let Power::Frequency { ratio, .. } = power {
                    self.stamp.ratio = ratio;
                }
                self.note(offset, event);
            }
            Event::Gap(_) | Event::Skipped(_) | Event::Ptwrite { .. } => self.note(offset, event),
            Event::PebsField { .. } | Event::PebsEnd | Event::OffPath(_) => {
                self.note(offset, event)
            }
            _ => {}
        }
        self.follow_owner();
    }
}
