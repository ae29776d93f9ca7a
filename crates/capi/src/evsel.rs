//! `perf/evsel.h`: one event, opened on every pair of a CPU and a thread.

use std::ffi::{c_int, c_ulong, c_void};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use crate::attr::{Attr, Flag, Head};
use crate::boundary::{
    Errno, INVALID, Result, check, guard, hand_over, lend, lock, or_errno, or_minus_one,
    or_negated, share, take_over,
};
use crate::cpu_map::CpuMap;
use crate::mapping::Mapping;
use crate::message::refuse;
use crate::read::page_suffices;
use crate::shortcut::Shortcut;
use crate::slot::{FLAG_FD_CLOEXEC, Slot};
use crate::table::{Table, Tables};
use crate::thread;
use crate::thread_map::{ANY_THREAD, ThreadMap};

pub struct Evsel {
    attr: Attr,
    tables: Tables,
    pub shortcut: Shortcut,
    close_on_exec: AtomicBool,
    /// Whether it was opened under a leader.
    is_member: AtomicBool,
    links: Mutex<Links>,
    mappings: Mutex<Vec<Mapping>>,
}

/// What a list has told its event.
#[derive(Default)]
pub struct Links {
    /// Whether a list owns the event.
    pub is_listed: bool,
    pub maps: Maps,
    pub leader: Option<Weak<Evsel>>,
    pub has_members: bool,
}

#[derive(Clone, Default)]
pub struct Maps {
    pub cpus: Option<Arc<CpuMap>>,
    pub threads: Option<Arc<ThreadMap>>,
}

impl Evsel {
    #[inline]
    pub fn head(&self) -> Head {
        self.attr.head()
    }

    pub fn links(&self) -> MutexGuard<'_, Links> {
        lock(&self.links)
    }

    #[inline]
    pub fn is_member(&self) -> bool {
        self.is_member.load(Relaxed)
    }

    pub fn table(&self) -> Result<&Table> {
        self.tables.current().ok_or(Errno(libc::EBADF))
    }

    #[inline]
    pub fn slot(&self, cpu: c_int, thread: c_int) -> Option<&Slot> {
        self.tables.current()?.slot(cpu, thread)
    }

    /// The open slots on the CPU with this index, or on all. An error if there are none.
    pub fn open_slots(&self, cpu: Option<c_int>) -> Result<impl Iterator<Item = &Slot>> {
        let table = self.table()?;
        let slots = cpu.map_or(Ok(table.slots()), |cpu| table.on_cpu(cpu))?;
        if !slots.is_empty() && !slots.iter().any(Slot::is_open) {
            return Err(Errno(libc::EBADF));
        }
        Ok(slots.iter().filter(|slot| slot.is_open()))
    }

    /// Opens everywhere or nowhere, in place of whatever was open.
    pub fn open(
        &self,
        cpus: Option<&CpuMap>,
        threads: Option<&ThreadMap>,
        flags: c_ulong,
    ) -> Result {
        self.close();
        self.open_each(CpuMap::places(cpus), &ThreadMap::places(threads), flags)
            .inspect_err(|_| self.close())
    }

    fn open_each(&self, cpus: &[c_int], threads: &[libc::pid_t], mut flags: c_ulong) -> Result {
        let head = self.head();
        if head.is_oversized() {
            return Err(Errno(libc::E2BIG));
        }
        if head.has(Flag::Sigtrap)
            && (!head.has(Flag::RemoveOnExec) || threads.contains(&ANY_THREAD))
        {
            return Err(refuse(
                INVALID,
                c"sigtrap needs remove_on_exec and a thread",
            ));
        }
        if self.close_on_exec.load(Relaxed) {
            flags |= FLAG_FD_CLOEXEC;
        }
        let leader = self.open_leader()?;
        self.is_member.store(leader.is_some(), Relaxed);
        let table = self.tables.begin(cpus.len(), threads.len())?;
        for (row, &cpu) in (0..).zip(cpus) {
            for ((column, &tid), slot) in (0..).zip(threads).zip(table.on_cpu(row)?) {
                let leader = leader
                    .as_ref()
                    .map(|leader| leader.slot(row, column).ok_or(Errno(libc::EBADF)));
                slot.open(&self.attr, cpu, tid, leader.transpose()?, flags)?;
            }
        }
        match head.has(Flag::Disabled) {
            true => Ok(()),
            false => self.join_running_leader(),
        }
    }

    /// A member that starts under a running leader of another PMU would count nothing until the
    /// next context switch.
    fn join_running_leader(&self) -> Result {
        let leader = self.open_leader().ok().flatten();
        match leader.filter(|it| self.is_member() && it.head().pmu() != self.head().pmu()) {
            Some(leader) => leader.open_slots(None)?.try_for_each(Slot::reschedule),
            None => Ok(()),
        }
    }

    fn open_leader(&self) -> Result<Option<Arc<Self>>> {
        let Some(leader) = self.links().leader.as_ref().map(Weak::upgrade) else {
            return Ok(None);
        };
        let leader = leader.filter(|leader| leader.table().is_ok());
        leader.map(Some).ok_or(Errno(libc::ENOTCONN))
    }

    /// Unmaps too, since a mapping would keep the event counting and signalling.
    pub fn close(&self) {
        self.unmap();
        self.tables.end();
    }

    fn close_cpu(&self, cpu: c_int) -> Result {
        for slot in self.table()?.on_cpu(cpu)? {
            let page = slot.page();
            slot.close();
            self.update_shortcut();
            lock(&self.mappings).retain(|mapping| NonNull::new(mapping.control_page()) != page);
        }
        Ok(())
    }

    pub fn enable(&self, cpu: Option<c_int>) -> Result {
        self.open_slots(cpu)?
            .try_for_each(|slot| slot.enable(&self.head()))?;
        self.join_running_leader()
    }

    pub fn disable(&self, cpu: Option<c_int>) -> Result {
        self.open_slots(cpu)?.try_for_each(Slot::disable)
    }

    fn map(&self, pages: c_int) -> Result {
        let slots = self.open_slots(None)?.map(|slot| {
            Mapping::new(slot, &self.head(), pages, true).map(|mapping| (slot, mapping))
        });
        for (slot, mapping) in slots.collect::<Result<Vec<_>>>()? {
            // A counter that has been read since it was programmed gets a page that is wrong by
            // the counter's whole range, until it is programmed again.
            if self.head().takes_a_counter() && thread::is_ours(slot.thread()) {
                slot.reschedule()?;
            }
            slot.set_page(mapping.control_page());
            lock(&self.mappings).push(mapping);
        }
        self.update_shortcut();
        Ok(())
    }

    fn update_shortcut(&self) {
        let first = self.slot(0, 0).filter(|_| page_suffices(&self.head()));
        self.shortcut.lead_to(first);
    }

    fn unmap(&self) {
        for slot in self.open_slots(None).into_iter().flatten() {
            slot.set_page(ptr::null_mut());
        }
        self.update_shortcut();
        lock(&self.mappings).clear();
    }
}

impl Drop for Evsel {
    fn drop(&mut self) {
        self.close();
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_evsel__new(attr: *const Head) -> *const Evsel {
    hand_over(|| {
        // SAFETY: C passes an attr or null.
        let attr = (!attr.is_null()).then(|| unsafe { Attr::copy(attr) })?;
        Some(Arc::new(Evsel {
            attr,
            tables: Tables::default(),
            shortcut: Shortcut::none(),
            close_on_exec: false.into(),
            is_member: false.into(),
            links: Mutex::default(),
            mappings: Mutex::default(),
        }))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn perf_evsel__delete(evsel: *const Evsel) {
    or_errno(|| {
        // SAFETY: C passes a live event or null.
        if unsafe { share(evsel) }.is_some_and(|evsel| evsel.links().is_listed) {
            return Err(refuse(
                Errno(libc::EBUSY),
                c"remove an event from its list before deleting it",
            ));
        }
        // SAFETY: no list owns the event, so C does, and gives it up.
        drop(unsafe { take_over(evsel) });
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__set_close_on_exec(evsel: Option<&Evsel>) -> c_int {
    or_negated(|| {
        let evsel = evsel.ok_or(INVALID)?;
        evsel.close_on_exec.store(true, Relaxed);
        evsel
            .open_slots(None)
            .into_iter()
            .flatten()
            .try_for_each(|slot| {
                // SAFETY: the command takes an integer.
                let result = unsafe { libc::fcntl(slot.fd()?, libc::F_SETFD, libc::FD_CLOEXEC) };
                check(result).map(drop)
            })
    })
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__open(
    evsel: Option<&Evsel>,
    cpus: Option<&CpuMap>,
    threads: Option<&ThreadMap>,
) -> c_int {
    or_negated(|| evsel.ok_or(INVALID)?.open(cpus, threads, 0))
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__close(evsel: Option<&Evsel>) {
    or_errno(|| evsel.map(Evsel::close).ok_or(INVALID));
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__close_cpu(evsel: Option<&Evsel>, cpu: c_int) {
    or_errno(|| evsel.ok_or(INVALID)?.close_cpu(cpu));
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__enable(evsel: Option<&Evsel>) -> c_int {
    or_minus_one(|| evsel.ok_or(INVALID)?.enable(None))
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__enable_cpu(evsel: Option<&Evsel>, cpu: c_int) -> c_int {
    or_minus_one(|| evsel.ok_or(INVALID)?.enable(Some(cpu)))
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__enable_thread(evsel: Option<&Evsel>, thread: c_int) -> c_int {
    or_minus_one(|| {
        let evsel = evsel.ok_or(INVALID)?;
        let mut slots = evsel
            .table()?
            .on_thread(thread)?
            .filter(|slot| slot.is_open())
            .peekable();
        slots.peek().ok_or(Errno(libc::EBADF))?;
        slots.try_for_each(|slot| slot.enable(&evsel.head()))?;
        evsel.join_running_leader()
    })
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__disable(evsel: Option<&Evsel>) -> c_int {
    or_minus_one(|| evsel.ok_or(INVALID)?.disable(None))
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__disable_cpu(evsel: Option<&Evsel>, cpu: c_int) -> c_int {
    or_minus_one(|| evsel.ok_or(INVALID)?.disable(Some(cpu)))
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__mmap(evsel: Option<&Evsel>, pages: c_int) -> c_int {
    // libperf has two ways to fail here: -EINVAL for the wrong state, and -1 for the rest.
    match evsel.filter(|evsel| evsel.table().is_ok() && lock(&evsel.mappings).is_empty()) {
        Some(evsel) => or_minus_one(|| evsel.map(pages)),
        None => or_negated(|| Err(INVALID)),
    }
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__munmap(evsel: Option<&Evsel>) {
    or_errno(|| evsel.map(Evsel::unmap).ok_or(INVALID));
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__mmap_base(
    evsel: Option<&Evsel>,
    cpu: c_int,
    thread: c_int,
) -> Option<NonNull<c_void>> {
    guard(None, || evsel?.slot(cpu, thread)?.page())
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__cpus(evsel: Option<&Evsel>) -> *const CpuMap {
    evsel.map_or(ptr::null(), |evsel| lend(evsel.links().maps.cpus.as_ref()))
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__threads(evsel: Option<&Evsel>) -> *const ThreadMap {
    evsel.map_or(ptr::null(), |evsel| {
        lend(evsel.links().maps.threads.as_ref())
    })
}

#[unsafe(no_mangle)]
extern "C" fn perf_evsel__attr(evsel: Option<&Evsel>) -> *mut c_void {
    evsel.map_or(ptr::null_mut(), |evsel| evsel.attr.as_ptr())
}
