//! An event that overflows.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};

use corescope_perfdata::{Attr, AttrFlags, RecordType, Sample, SampleType, Side};

use super::handler::{Loan, is_real_time};
use super::mailbox::Mailbox;
use super::routes::{Destination, Key, Route};
use super::{AlarmId, Delivery, Listener, Overflow};
use crate::api::error::failed_to;
use crate::api::opened::{Instance, Opened};
use crate::api::rings::{Rings, check_period};
use crate::api::{Counter, Error, Event, Result, Target};
use crate::count::Count;

/// 1,638 samples of 40 bytes.
const RING_SIZE: usize = 64 << 10;

fn unique_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, SeqCst)
}

/// Follows the kernel's count of the overflows that are left, which it does not show.
#[derive(Debug, Default)]
pub(super) struct Limit {
    /// 0 is no limit.
    left: AtomicU64,
    has_run_out: AtomicBool,
}

impl Limit {
    /// Takes in an overflow, and says whether it was the last. Async-signal-safe.
    pub fn spend(&self, kernels_word: Option<bool>) -> bool {
        let was_last = self
            .left
            .fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1))
            == Ok(1);
        let stopped = kernels_word.unwrap_or(was_last);
        if stopped {
            self.left.store(0, SeqCst);
            self.has_run_out.store(true, SeqCst);
        }
        stopped
    }
}

/// The overflows of [`Delivery::Descriptor`].
#[derive(Debug)]
pub(super) struct RingReader {
    alarm: AlarmId,
    attr: Attr,
    rings: Mutex<Rings>,
    /// By the kernel's ID of each instance.
    limits: HashMap<u64, Arc<Limit>>,
    mailbox: Arc<Mailbox>,
}

impl RingReader {
    pub fn drain(&self, mut visit: impl FnMut(Overflow)) {
        let spend = |id| {
            self.limits
                .get(&id)
                .is_some_and(|limit: &Arc<Limit>| limit.spend(None))
        };
        self.rings
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .drain(|record| {
                if let Some(Side::Lost { id, count }) = Side::parse(record) {
                    self.mailbox.lost.fetch_add(count, SeqCst);
                    (0..count).any(|_| spend(id));
                } else if let Some(sample) =
                    Sample::parse(record, &self.attr).filter(|_| record.kind == RecordType::SAMPLE)
                {
                    let (thread, stopped) = (
                        sample.task.map(|(_, thread)| thread),
                        sample.id.is_some_and(spend),
                    );
                    visit(Overflow {
                        alarm: self.alarm,
                        thread,
                        cpu: sample.cpu,
                        stopped,
                    });
                }
            });
    }

    /// Brings the limits up to date, and leaves the overflows for the listener.
    fn forward(&self) {
        self.drain(|overflow| self.mailbox.post(overflow));
    }
}

/// A counter that tells its [`Listener`] of the end of each period.
///
/// Dropping it stops the event, and then gives the signal back with none of it pending.
#[derive(Debug)]
pub struct Alarm {
    // The order of dropping: a descriptor's number must not be routed once it is free, and the
    // handler must outlive the event.
    routes: Vec<Route>,
    pub(super) reader: Option<Arc<RingReader>>,
    counter: Counter,
    _loans: Vec<Loan>,
    id: AlarmId,
    period: u64,
    is_enabled: AtomicBool,
    /// For each instance.
    limits: Vec<Arc<Limit>>,
    process: u32,
}

impl Alarm {
    pub(super) fn open(
        listener: &Listener,
        event: Event,
        period: u64,
        target: &Target,
    ) -> Result<Self> {
        let (delivery, period) = (listener.delivery, check_period(period)?);
        let is_own = target.is_in_this_process();
        let id = AlarmId(unique_number());
        let trap_key =
            |tid: Option<u32>| (id.0 << 22 | u64::from(tid.unwrap_or(0))) as usize as u64;
        if delivery == Delivery::SigTrap && !is_own {
            return Err(Error::misuse(
                "SIGTRAP goes to the thread that overflows, and would end another process; use another Delivery",
            ));
        }
        let opened = Opened::open(
            &[event],
            target,
            delivery == Delivery::Descriptor,
            |attr, site| {
                attr.sample_period = period;
                if delivery == Delivery::Descriptor {
                    (attr.sample_type, attr.wakeup) = (
                        SampleType::TID | SampleType::TIME | SampleType::ID | SampleType::CPU,
                        1,
                    );
                } else if delivery == Delivery::SigTrap {
                    // Neither a child process nor a new program expects the signal.
                    attr.flags |= AttrFlags::SIGTRAP | AttrFlags::REMOVE_ON_EXEC;
                    attr.flags.set(AttrFlags::INHERIT_THREAD, target.inherits());
                    attr.sig_data = trap_key(site.tid());
                }
            },
        )?;

        let mut loans = Vec::new();
        match delivery {
            Delivery::Descriptor => {}
            Delivery::SigTrap => loans.push(Loan::new(Some(libc::SIGTRAP))?),
            Delivery::Signal(signal) => loans.push(Loan::new(Some(signal))?),
            Delivery::RealTime => loans.push(Loan::new(None)?),
        }
        let signal = loans.first().map(|loan| loan.0);
        if signal.is_some_and(is_real_time) {
            // When its queue is full the kernel sends SIGIO, which would end the process.
            loans.push(Loan::new(Some(libc::SIGIO))?);
        }
        let limits = opened.instances.iter().map(|_| Arc::default()).collect();
        let (routes, is_enabled) = (Vec::new(), AtomicBool::new(false));
        let mut this = Self {
            routes,
            reader: None,
            counter: Counter::of(opened),
            _loans: loans,
            id,
            period,
            is_enabled,
            limits,
            process: std::process::id(),
        };

        let Some(signal) = signal else {
            this.reader = Some(Arc::new(this.ring_reader(listener)?));
            return Ok(this);
        };
        for (instance, limit) in this.counter.opened.instances.iter().zip(&this.limits) {
            let thread = instance.site.tid().filter(|_| !target.inherits());
            let local_thread = thread.filter(|_| is_own);
            let key = match delivery {
                Delivery::SigTrap => Key::Trap(trap_key(instance.site.tid())),
                _ => Key::Descriptor(instance.leader().as_fd().as_raw_fd()),
            };
            let is_local = delivery == Delivery::SigTrap || local_thread.is_some();
            let (mailbox, limit) = (Arc::clone(&listener.mailbox), Arc::clone(limit));
            this.routes.push(Route::new(
                key,
                Destination {
                    alarm: id,
                    mailbox,
                    limit,
                    thread,
                    cpu: instance.site.cpu,
                    is_local,
                },
            )?);
            if delivery != Delivery::SigTrap {
                instance
                    .leader()
                    .signal_overflows(signal, local_thread)
                    .map_err(failed_to("ask for signals"))?;
            }
        }
        Ok(this)
    }

    fn ring_reader(&self, listener: &Listener) -> Result<RingReader> {
        let opened = &self.counter.opened;
        let ids = opened.instances.iter().map(|instance| {
            instance
                .leader()
                .id()
                .map_err(failed_to("identify an event"))
        });
        Ok(RingReader {
            alarm: self.id,
            attr: opened.attr.clone(),
            limits: ids
                .zip(&self.limits)
                .map(|(id, limit)| Ok((id?, Arc::clone(limit))))
                .collect::<Result<_>>()?,
            rings: Mutex::new(Rings::map(
                opened,
                RING_SIZE.max(rustix::param::page_size()),
                &listener.waiter,
            )?),
            mailbox: Arc::clone(&listener.mailbox),
        })
    }

    fn instances(&self) -> impl Iterator<Item = (&Instance, &Limit)> {
        self.reader.iter().for_each(|reader| reader.forward());
        self.counter
            .opened
            .instances
            .iter()
            .zip(self.limits.iter().map(|limit| &**limit))
    }

    /// What its overflows say that they are of.
    pub fn id(&self) -> AlarmId {
        self.id
    }

    /// Starts counting. It goes on for ever, unless overflows of a [`refresh`](Self::refresh) are left.
    pub fn enable(&self) -> Result<()> {
        self.start(0)
    }

    /// Allows `overflows` more on each thread or CPU, and starts counting. After the last, the
    /// event stops there.
    ///
    /// The kernel has no limit for an [inherited](Target::inherit) event, and cannot start a
    /// breakpoint again once it has stopped at one.
    pub fn refresh(&self, overflows: u32) -> Result<()> {
        if !(1..=i32::MAX as u32).contains(&overflows) {
            return Err(Error::misuse(
                "a refresh is for 1 to 2^31 - 1 overflows; for no limit, use enable",
            ));
        }
        if self.counter.opened.attr.flags.contains(AttrFlags::INHERIT) {
            return Err(Error::misuse(
                "the kernel cannot limit the overflows of an inherited event; use Target::inherit(false), or enable",
            ));
        }
        self.start(overflows)
    }

    fn start(&self, overflows: u32) -> Result<()> {
        let is_breakpoint = self.counter.opened.attr.kind == Attr::TYPE_BREAKPOINT;
        if is_breakpoint
            && self
                .instances()
                .any(|(_, limit)| limit.has_run_out.load(SeqCst))
        {
            return Err(Error::misuse(
                "the kernel cannot start a breakpoint that has used up its overflows; open a new alarm",
            ));
        }
        self.is_enabled.store(true, SeqCst);
        self.instances().try_for_each(|(instance, limit)| {
            limit.left.fetch_add(overflows.into(), SeqCst);
            limit.has_run_out.store(false, SeqCst);
            let started = if overflows == 0 {
                instance.leader().enable()
            } else {
                instance.leader().refresh(overflows)
            };
            started.map_err(failed_to("start counting"))
        })
    }

    /// Stops counting. The count, the rest of the period and the overflows that are left all stay.
    pub fn disable(&self) -> Result<()> {
        self.is_enabled.store(false, SeqCst);
        self.counter.disable()
    }

    /// Begins a new period, of this length. An alarm that was running goes on.
    ///
    /// Only its last overflow tells that an alarm has stopped at its limit. While a thread blocks
    /// that signal, this and [`reset`](Self::reset) start the alarm again, without a limit.
    pub fn set_period(&mut self, period: u64) -> Result<()> {
        self.restart(check_period(period)?, false)
    }

    /// Makes the count start again from zero, and begins a new period.
    pub fn reset(&mut self) -> Result<()> {
        self.restart(self.period, true)
    }

    /// A running software event would overflow at once, so the change is made while it stands.
    fn restart(&mut self, period: u64, from_zero: bool) -> Result<()> {
        self.counter.disable()?;
        let changed = self
            .instances()
            .try_for_each(|(instance, _)| instance.leader().set_period(period));
        self.period = if changed.is_ok() { period } else { self.period };
        if from_zero {
            self.counter.reset()?;
        }
        let mut running = self
            .instances()
            .filter(|(_, limit)| self.is_enabled.load(SeqCst) && !limit.has_run_out.load(SeqCst));
        running
            .try_for_each(|(instance, _)| instance.leader().enable())
            .and(changed)
            .map_err(failed_to("change the period"))
    }

    /// The count so far.
    pub fn read(&self) -> Result<Count> {
        self.counter.read()
    }

    /// As [`Counter::notes`].
    pub fn notes(&self) -> &[String] {
        self.counter.notes()
    }
}

impl Drop for Alarm {
    /// A forked child may keep the event open, so closing it is not enough.
    fn drop(&mut self) {
        // In that child, the event is the parent's, and must go on.
        if self.process != std::process::id() {
            return;
        }
        let _ = self.counter.disable();
        for (instance, _) in self.instances() {
            let _ = instance.leader().stop_signals();
        }
    }
}
