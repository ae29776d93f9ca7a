//! Waiting for the end of a measurement.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};

use crate::error::{Error, failed_to};
use crate::launch::{Child, Exit, Paused};
use crate::signals::Signals;
use crate::{Target, procfs};

/// How long an interrupted command has before it gets SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// How often attached tasks are looked for, since only newer kernels announce a thread's end.
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

/// Why a measurement is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The command has ended or, without one, every attached task.
    Finished,
    /// SIGINT, SIGTERM or SIGHUP came. The command has had it too.
    Interrupted(i32),
}

/// Catches signals for as long as it lives, and owns the running command. Only one may exist at
/// a time. Its descriptor becomes readable when [`check`](Self::check) is worth calling.
pub struct Watch {
    epoll: OwnedFd,
    signals: Signals,
    attached: Option<Attached>,
    child: Option<Child>,
    interrupted: Option<i32>,
    interrupts: u32,
    is_prompted: bool,
}

struct Attached {
    /// Each process, with its pidfd where the kernel has them.
    processes: Vec<(u32, Option<OwnedFd>)>,
    tids: Vec<u32>,
    tick: OwnedFd,
}

fn wait_readable(fd: impl AsFd, timeout: Option<Duration>) -> io::Result<bool> {
    let timeout = timeout.and_then(|it| Timespec::try_from(it).ok());
    match poll(&mut [PollFd::new(&fd, PollFlags::IN)], timeout.as_ref()) {
        Err(Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

fn register(epoll: &OwnedFd, fd: impl AsFd) -> Result<(), Errno> {
    epoll::add(
        epoll,
        fd,
        epoll::EventData::new_u64(0),
        epoll::EventFlags::IN,
    )
}

impl Attached {
    fn new(epoll: &OwnedFd, pids: &[u32], tids: &[u32]) -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let tick = rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
        register(epoll, &tick)?;
        let pidfd = |pid: u32| {
            let fd = pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()?;
            register(epoll, &fd).ok().map(|()| fd)
        };
        let processes: Vec<_> = pids.iter().map(|pid| (*pid, pidfd(*pid))).collect();
        if !tids.is_empty() || processes.iter().any(|(_, pidfd)| pidfd.is_none()) {
            let every = Itimerspec {
                it_interval: TICK,
                it_value: TICK,
            };
            rustix::time::timerfd_settime(&tick, TimerfdTimerFlags::empty(), &every)?;
        }
        Ok(Self {
            processes,
            tids: tids.to_vec(),
            tick,
        })
    }

    fn have_ended(&mut self) -> bool {
        let _ = rustix::io::read(&self.tick, &mut [0; 8]);
        self.tids.retain(|tid| procfs::is_alive(*tid));
        self.processes.retain(|(pid, pidfd)| match pidfd {
            Some(pidfd) => !wait_readable(pidfd, Some(Duration::ZERO)).unwrap_or(true),
            None => procfs::threads_of(*pid).into_iter().any(procfs::is_alive),
        });
        self.tids.is_empty() && self.processes.is_empty()
    }
}

impl Watch {
    pub fn new(target: &Target) -> Result<Self, Error> {
        Self::set_up(target).map_err(failed_to("watch for signals"))
    }

    fn set_up(target: &Target) -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let signals = Signals::catch()?;
        register(&epoll, &signals)?;
        let attached = match target {
            Target::Tasks { pids, tids } => Some(Attached::new(&epoll, pids, tids)?),
            _ => None,
        };
        Ok(Self {
            epoll,
            signals,
            attached,
            child: None,
            interrupted: None,
            interrupts: 0,
            is_prompted: false,
        })
    }

    /// From now on, SIGUSR2 is a prompt and not our end.
    pub fn catch_prompts(&mut self) {
        self.signals.add(libc::SIGUSR2);
    }

    /// Whether a [`check`](Self::check) has seen a prompt since the last call.
    pub fn take_prompt(&mut self) -> bool {
        std::mem::take(&mut self.is_prompted)
    }

    /// Lets the command exec. From here on its end, not that of attached tasks, is the end.
    pub fn start(&mut self, command: Paused) -> Result<(), Error> {
        self.attached = None;
        self.child = Some(command.release()?);
        Ok(())
    }

    /// Whether the measurement is over. It does not block.
    pub fn check(&mut self) -> Result<Option<End>, Error> {
        self.forward_signals();
        if let Some(signal) = self.interrupted {
            return Ok(Some(End::Interrupted(signal)));
        }
        let finished =
            self.exit()?.is_some() || self.attached.as_mut().is_some_and(Attached::have_ended);
        Ok(finished.then_some(End::Finished))
    }

    /// Blocks until the end or, returning `None`, until `deadline`.
    pub fn wait(&mut self, deadline: Option<Instant>) -> Result<Option<End>, Error> {
        loop {
            let end = self.check()?;
            if end.is_some() || !self.sleep(deadline)? {
                return Ok(end);
            }
        }
    }

    /// Waits for the command, if there is one. One that is still running gets SIGTERM: at once,
    /// or after two seconds if it has been interrupted. A third interrupt kills it.
    pub fn finish(&mut self) -> Result<Option<Exit>, Error> {
        let grace = self.interrupted.map_or(Duration::ZERO, |_| GRACE);
        let mut deadline = Some(Instant::now() + grace);
        loop {
            self.forward_signals();
            let exit = self.exit()?;
            let (Some(child), None) = (&self.child, exit) else {
                return Ok(exit);
            };
            if !self.sleep(deadline)? {
                child.signal(libc::SIGTERM);
                deadline = None;
            }
        }
    }

    fn exit(&mut self) -> Result<Option<Exit>, Error> {
        let exit = self.child.as_mut().map_or(Ok(None), Child::try_wait);
        exit.map_err(failed_to("wait for the command"))
    }

    /// Sleeps until something happens. `false` if the deadline has already passed.
    fn sleep(&self, deadline: Option<Instant>) -> Result<bool, Error> {
        let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            return Ok(false);
        }
        wait_readable(&self.epoll, left).map_err(failed_to("wait"))?;
        Ok(true)
    }

    fn forward_signals(&mut self) {
        while let Some(interrupt) = self.signals.next_interrupt() {
            if interrupt.signal == libc::SIGUSR2 {
                self.is_prompted = true;
                continue;
            }
            self.interrupted.get_or_insert(interrupt.signal);
            // `timeout` signals both us and our group, so two may be one request.
            self.interrupts += 1;
            match &self.child {
                Some(child) if self.interrupts >= 3 => child.signal(libc::SIGKILL),
                Some(child) if !(interrupt.from_terminal && child.is_in_our_group()) => {
                    child.signal(interrupt.signal)
                }
                _ => {}
            }
        }
    }
}

impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

impl Drop for Watch {
    /// After a failure of ours, the command still gets the chance to end cleanly.
    fn drop(&mut self) {
        let _ = self.finish();
    }
}
