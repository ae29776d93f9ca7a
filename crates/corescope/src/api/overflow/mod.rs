//! Being told when a counter overflows.

mod alarm;
mod handler;
mod listener;
mod mailbox;
mod routes;

pub use alarm::Alarm;
pub use listener::Listener;

/// How the kernel tells a [`Listener`] of an overflow.
///
/// With a signal, this crate's handler notes the overflow, and you take it from the listener: none
/// of your code runs in a handler. The signal's earlier handler still gets the signals that are
/// not overflows, and is put back when the last alarm that uses the signal is dropped. A thread
/// that blocks the signal holds its overflows back, and system calls that `SA_RESTART` does not
/// cover may end with `EINTR`. Drop such alarms before this process itself calls `exec`: a signal
/// that is pending then would find no handler in the new program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// A real-time signal that has no handler yet. These queue, so that none is lost.
    #[default]
    RealTime,
    /// This real-time signal, or [`Self::SIGIO`].
    Signal(i32),
    /// `SIGTRAP`, in the very thread that overflowed, even an inherited one. It needs Linux 5.13,
    /// and a target in this process. Of overflows that coincide only one is told, so the last
    /// under a limit may then not say that it is.
    SigTrap,
    /// No signal: the kernel writes each overflow to a ring buffer, which holds 1,600 of them. This
    /// alone knows the thread and the CPU for every target.
    Descriptor,
}

impl Delivery {
    /// The kernel's default. It does not queue: of overflows that coincide, only one is told.
    pub const SIGIO: Self = Self::Signal(libc::SIGIO);
}

/// Tells one [`Alarm`] from every other of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AlarmId(u64);

/// One period's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overflow {
    /// Which event overflowed.
    pub alarm: AlarmId,
    /// The kernel's ID of the thread. A signal other than `SIGTRAP` does not tell it for a CPU, a
    /// cgroup or an inherited event.
    pub thread: Option<u32>,
    /// The CPU. With a signal it is where the thread took that, and is not known for the threads
    /// of other processes or inherited ones.
    pub cpu: Option<u32>,
    /// Whether this was the last that [`Alarm::refresh`] allowed on its thread or CPU, where the
    /// event has now stopped. It is the kernel's `POLL_HUP`, and the others are its `POLL_IN`.
    pub stopped: bool,
}
