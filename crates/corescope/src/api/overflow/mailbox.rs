//! Where signal handlers leave overflows for a listener.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::pipe::{PipeFlags, fcntl_setpipe_size, pipe_with};

use super::{AlarmId, Overflow};
use crate::api::error::{Result, failed_to};

const SIZE: usize = 16;
const UNKNOWN: u32 = u32::MAX;
/// The most that the kernel allows by default: 65,536 overflows.
const CAPACITY: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Mailbox {
    pub reader: OwnedFd,
    writer: OwnedFd,
    pub lost: AtomicU64,
}

impl Mailbox {
    pub fn new() -> Result<Self> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)
            .map_err(failed_to("make a pipe"))?;
        let _ = fcntl_setpipe_size(&writer, CAPACITY);
        Ok(Self {
            reader,
            writer,
            lost: AtomicU64::new(0),
        })
    }

    /// Async-signal-safe.
    pub fn post(&self, overflow: Overflow) {
        let place = u64::from(overflow.thread.unwrap_or(UNKNOWN)) << 32
            | u64::from(overflow.cpu.unwrap_or(UNKNOWN));
        let bits = u128::from(overflow.alarm.0 << 1 | u64::from(overflow.stopped)) << 64
            | u128::from(place);
        if rustix::io::write(&self.writer, &bits.to_ne_bytes()) != Ok(SIZE) {
            self.lost.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Takes some of the overflows that are there, if any are.
    pub fn take(&self, into: &mut impl Extend<Overflow>) {
        let mut bytes = [0; 64 * SIZE];
        let length = rustix::io::read(&self.reader, &mut bytes).unwrap_or(0);
        into.extend(bytes[..length].as_chunks().0.iter().map(|bytes| {
            let bits = u128::from_ne_bytes(*bytes);
            let known = |number: u32| Some(number).filter(|&number| number != UNKNOWN);
            Overflow {
                alarm: AlarmId((bits >> 65) as u64),
                stopped: bits >> 64 & 1 == 1,
                thread: known((bits >> 32) as u32),
                cpu: known(bits as u32),
            }
        }));
    }
}
