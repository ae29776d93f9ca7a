//! An event's descriptor on one CPU and thread. Nothing here locks or allocates, so that signal
//! handlers may use a slot at any time.

use std::ffi::{c_int, c_long, c_ulong, c_void};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32};

use libc::{Ioctl, pid_t};

use crate::attr::{Attr, Flag, Head};
use crate::boundary::{Errno, INVALID, Result, check};
use crate::budget::Budget;
use crate::thread_map::ANY_THREAD;
use crate::{read, thread};

const FLAG_PID_CGROUP: c_ulong = 1 << 2;
pub const FLAG_FD_CLOEXEC: c_ulong = 1 << 3;

const IOC_TYPE: u32 = b'$' as u32;
const IOC_ENABLE: Ioctl = libc::_IO(IOC_TYPE, 0);
const IOC_DISABLE: Ioctl = libc::_IO(IOC_TYPE, 1);
const IOC_REFRESH: Ioctl = libc::_IO(IOC_TYPE, 2);
const IOC_PERIOD: Ioctl = libc::_IOW::<u64>(IOC_TYPE, 4);
const IOC_SET_OUTPUT: Ioctl = libc::_IO(IOC_TYPE, 5);

const CLOSED: c_int = -1;

pub struct Slot {
    fd: AtomicI32,
    cpu: AtomicI32,
    thread: AtomicI32,
    /// The control page, while `perf_evsel__mmap` has it mapped.
    page: AtomicPtr<c_void>,
    budget: Budget,
    was_limited: AtomicBool,
    /// The process that asked for signals, or 0.
    listener: AtomicU32,
}

impl Slot {
    pub fn closed() -> Self {
        Self {
            fd: CLOSED.into(),
            cpu: AtomicI32::default(),
            thread: AtomicI32::default(),
            page: AtomicPtr::default(),
            budget: Budget::default(),
            was_limited: AtomicBool::default(),
            listener: AtomicU32::default(),
        }
    }

    pub fn open(
        &self,
        attr: &Attr,
        cpu: c_int,
        tid: pid_t,
        leader: Option<&Self>,
        flags: c_ulong,
    ) -> Result {
        let leader = leader.map_or(Ok(-1), Self::fd)?;
        let [pid, on_cpu, leader] = [tid, cpu, leader].map(c_long::from);
        // SAFETY: the attr is as long as it says, and writable, since E2BIG stores a size in it.
        let fd = unsafe {
            libc::syscall(
                libc::SYS_perf_event_open,
                attr.as_ptr(),
                pid,
                on_cpu,
                leader,
                flags,
            )
        };
        let fd = check(fd as c_int)?;
        let thread = match tid {
            _ if flags & FLAG_PID_CGROUP != 0 => ANY_THREAD,
            0 => thread::current(),
            _ => tid,
        };
        let head = attr.head();
        self.budget.start(!head.has(Flag::Disabled), head.period);
        self.was_limited.store(false, Relaxed);
        self.cpu.store(cpu, Relaxed);
        self.thread.store(thread, Relaxed);
        self.fd.store(fd, Release);
        Ok(())
    }

    pub fn close(&self) {
        self.set_page(ptr::null_mut());
        // A list's ring or a forked child may keep the event open, and its signals would then name
        // a free descriptor. A child that closes its copy leaves the parent's signals alone.
        let listener = self.listener.swap(0, Relaxed);
        if listener != 0 && listener == std::process::id() {
            let _ = self.change_status_flags(|flags| flags & !libc::O_ASYNC);
        }
        let fd = self.fd.swap(CLOSED, AcqRel);
        if fd != CLOSED {
            // SAFETY: the swap made this call the descriptor's only owner.
            unsafe { libc::close(fd) };
        }
    }

    #[inline]
    pub fn fd(&self) -> Result<c_int> {
        match self.fd.load(Acquire) {
            CLOSED => Err(Errno(libc::EBADF)),
            fd => Ok(fd),
        }
    }

    pub fn is_open(&self) -> bool {
        self.fd().is_ok()
    }

    pub fn cpu(&self) -> c_int {
        self.cpu.load(Relaxed)
    }

    /// The watched thread's real ID, or `ANY_THREAD`.
    #[inline]
    pub fn thread(&self) -> pid_t {
        self.thread.load(Relaxed)
    }

    #[inline]
    pub fn page(&self) -> Option<NonNull<c_void>> {
        NonNull::new(self.page.load(Acquire))
    }

    pub fn set_page(&self, page: *mut c_void) {
        self.page.store(page, Release);
    }

    pub fn enable(&self, attr: &Head) -> Result {
        if self.budget.is_limited() {
            self.settle(attr)?;
        }
        self.check_revivable(attr)?;
        self.budget.set_running(true);
        self.control(IOC_ENABLE, 0)
    }

    pub fn disable(&self) -> Result {
        self.budget.set_running(false);
        self.control(IOC_DISABLE, 0)
    }

    /// Stops and starts an event that is running, and so makes the kernel program its group afresh.
    /// One with a limit is left alone: it may have stopped there, and must then stay stopped.
    pub fn reschedule(&self) -> Result {
        if self.budget.is_running() && !self.was_limited.load(Relaxed) {
            self.control(IOC_DISABLE, 0)?;
            self.control(IOC_ENABLE, 0)?;
        }
        Ok(())
    }

    pub fn refresh(&self, attr: &Head, overflows: c_int) -> Result {
        let overflows = u32::try_from(overflows).map_err(|_| INVALID)?;
        let period_is_lost = attr.ignores_period() && self.budget.period() > 1;
        if attr.period == 0 || attr.has(Flag::Inherit) || period_is_lost {
            return Err(INVALID);
        }
        if attr.steps_in_software() {
            self.settle(attr)?;
            self.check_revivable(attr)?;
            // Before the ioctl, after which a handler may run and refresh again.
            self.budget.grant(overflows.into());
        }
        self.was_limited.fetch_or(overflows > 0, Relaxed);
        self.budget.set_running(true);
        self.control(IOC_REFRESH, overflows as c_ulong)
    }

    pub fn set_period(&self, attr: &Head, period: u64) -> Result {
        if !attr.steps_in_software() {
            return self.send_period(period);
        }
        // Changed while it runs, such an event overflows at its very next occurrence.
        if self.budget.is_running() {
            self.control(IOC_DISABLE, 0)?;
        }
        let changed = self.settle(attr).and_then(|count| {
            self.send_period(period)?;
            self.budget.restart_period(count, period);
            Ok(())
        });
        if self.budget.is_running() {
            self.control(IOC_ENABLE, 0)?;
        }
        changed
    }

    /// Sends the event's records to the ring of `owner`.
    pub fn set_output(&self, owner: c_int) -> Result {
        self.control(IOC_SET_OUTPUT, owner as c_ulong)
    }

    pub fn start_signals(&self) -> Result {
        self.listener.store(std::process::id(), Relaxed);
        self.change_status_flags(|flags| flags | libc::O_ASYNC)
    }

    pub fn change_status_flags(&self, change: impl Fn(c_int) -> c_int) -> Result {
        let fd = self.fd()?;
        // SAFETY: both commands take and return integers.
        unsafe {
            let before = check(libc::fcntl(fd, libc::F_GETFL))?;
            check(libc::fcntl(fd, libc::F_SETFL, change(before))).map(drop)
        }
    }

    /// Brings the budget up to date, and returns the count.
    fn settle(&self, attr: &Head) -> Result<u64> {
        let count = read::from_kernel(self.fd()?, attr.read_format)?.value;
        self.budget.settle(count);
        Ok(count)
    }

    /// The kernel agrees to restart a breakpoint that reached its limit, but it never counts again.
    fn check_revivable(&self, attr: &Head) -> Result {
        match attr.is_breakpoint() && self.budget.ran_out() {
            true => Err(Errno(libc::ESTALE)),
            false => Ok(()),
        }
    }

    fn send_period(&self, period: u64) -> Result {
        // SAFETY: the request reads one u64 through the pointer.
        check(unsafe { libc::ioctl(self.fd()?, IOC_PERIOD, &raw const period) }).map(drop)
    }

    fn control(&self, request: Ioctl, argument: c_ulong) -> Result {
        // SAFETY: every caller's request takes an integer, not a pointer.
        check(unsafe { libc::ioctl(self.fd()?, request, argument) }).map(drop)
    }
}
