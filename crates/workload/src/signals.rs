//! Signals, turned into bytes on a pipe.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ, c_int, c_void};
use rustix::pipe::{PipeFlags, pipe_with};

/// The reading and the writing end. They stay open, as a handler may be running on any thread.
static PIPE: OnceLock<(OwnedFd, OwnedFd)> = OnceLock::new();
const FROM_TERMINAL: u8 = 0x80;
static GOT_SIGINT: AtomicBool = AtomicBool::new(false);

/// A request to stop.
#[derive(Clone, Copy)]
pub struct Interrupt {
    pub signal: c_int,
    /// Ctrl-C, which the whole foreground process group has had.
    pub from_terminal: bool,
}

/// While this lives, SIGINT, SIGTERM, SIGHUP and SIGCHLD make its descriptor readable, and a
/// write past `ulimit -f` is an error instead of our end.
pub struct Signals {
    reader: BorrowedFd<'static>,
    previous: Vec<(c_int, libc::sigaction)>,
    _mask: Mask,
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `info` under SA_SIGINFO.
    let from_terminal = signal == SIGINT && unsafe { (*info).si_code } == libc::SI_KERNEL;
    GOT_SIGINT.fetch_or(signal == SIGINT, Ordering::Relaxed);
    if let Some((_, writer)) = PIPE.get() {
        // rustix makes the system call itself, which leaves `errno` alone.
        let _ = rustix::io::write(
            writer,
            &[signal as u8 | (u8::from(from_terminal) * FROM_TERMINAL)],
        );
    }
}

fn action(handler: libc::sighandler_t) -> libc::sigaction {
    // SAFETY: all zeros are a valid `sigaction`, with an empty mask.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    action.sa_sigaction = handler;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_NOCLDSTOP;
    action
}

/// Sets the action if one is given, and returns the one before.
fn exchange(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = action(libc::SIG_DFL);
    // SAFETY: both pointers are valid or null, and our handlers are async-signal-safe.
    unsafe {
        libc::sigaction(
            signal,
            new.map_or(std::ptr::null(), std::ptr::from_ref),
            &mut old,
        )
    };
    old
}

/// `nohup` must keep working, for us and for the command.
fn is_nohup(signal: c_int) -> bool {
    signal == SIGHUP && is_ignored(SIGHUP)
}

fn is_ignored(signal: c_int) -> bool {
    exchange(signal, None).sa_sigaction == libc::SIG_IGN
}

/// Keeps SIGUSR2 from ever ending this process, also before and after a watch takes it for a prompt.
pub fn survive_prompts() {
    // A command would inherit `SIG_IGN`.
    extern "C" fn pass(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {}
    if !is_ignored(libc::SIGUSR2) {
        let handler = action(pass as *const () as libc::sighandler_t);
        exchange(libc::SIGUSR2, Some(&handler));
    }
}

/// Ends this process by SIGINT, if it has caught one. A shell stops its loop or script on Ctrl-C
/// only if its child died of the signal.
pub fn end_if_interrupted() {
    if GOT_SIGINT.load(Ordering::Relaxed) {
        exchange(SIGINT, Some(&action(libc::SIG_DFL)));
        let _unblocked = Mask::set(libc::sigemptyset);
        // SAFETY: the call takes no pointer.
        unsafe { libc::raise(SIGINT) };
    }
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let ends = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        let reader = PIPE.get_or_init(|| ends).0.as_fd();
        let handler = action(on_signal as *const () as libc::sighandler_t);
        let caught = [SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGXFSZ]
            .into_iter()
            .filter(|it| !is_nohup(*it));
        Ok(Self {
            reader,
            previous: caught
                .map(|it| (it, exchange(it, Some(&handler))))
                .collect(),
            // Our parent may have left them blocked.
            _mask: Mask::set(libc::sigemptyset),
        })
    }

    /// Makes one more signal come out of [`Self::next_interrupt`].
    pub fn add(&mut self, signal: c_int) {
        let handler = action(on_signal as *const () as libc::sighandler_t);
        self.previous
            .push((signal, exchange(signal, Some(&handler))));
    }

    /// The next request to stop that has arrived, if any.
    pub fn next_interrupt(&self) -> Option<Interrupt> {
        let mut byte = [0];
        while rustix::io::read(self.reader, &mut byte) == Ok(1) {
            let signal = c_int::from(byte[0] & !FROM_TERMINAL);
            if ![SIGCHLD, SIGXFSZ].contains(&signal) {
                return Some(Interrupt {
                    signal,
                    from_terminal: byte[0] & FROM_TERMINAL != 0,
                });
            }
        }
        None
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for (signal, action) in &self.previous {
            exchange(*signal, Some(action));
        }
        while self.next_interrupt().is_some() {}
    }
}

/// Restores the thread's signal mask when dropped.
pub struct Mask(libc::sigset_t);

impl Mask {
    fn set(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> c_int) -> Self {
        // SAFETY: all zeros are a valid `sigset_t`, and the pointers are to locals.
        unsafe {
            let (mut new, mut old) = std::mem::zeroed();
            fill(&mut new);
            libc::pthread_sigmask(libc::SIG_SETMASK, &new, &mut old);
            Self(old)
        }
    }
}

impl Drop for Mask {
    fn drop(&mut self) {
        // SAFETY: the set came from `pthread_sigmask`.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

/// Keeps our handlers from running in a new child.
pub fn block_all() -> Mask {
    Mask::set(libc::sigfillset)
}

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

// SAFETY: the loader calls this before `main`, which Rust's runtime starts with SIGPIPE ignored.
// It touches only an atomic.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        PIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), Ordering::Relaxed);
    }
    note
};

/// Gives a new child an empty mask, and default dispositions but for what our parent ignored.
/// Async-signal-safe.
pub fn reset_for_exec() {
    let stays_ignored = |signal| match signal {
        libc::SIGPIPE => PIPE_WAS_IGNORED.load(Ordering::Relaxed),
        // The command must be able to get these from us.
        SIGINT | SIGTERM => false,
        _ => is_ignored(signal),
    };
    for signal in (1..=libc::SIGRTMAX()).filter(|it| !stays_ignored(*it)) {
        exchange(signal, Some(&action(libc::SIG_DFL)));
    }
    std::mem::forget(Mask::set(libc::sigemptyset));
}
