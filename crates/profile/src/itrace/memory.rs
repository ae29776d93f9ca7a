//! The code of one process at one time.

use corescope_perfdata::CpuMode;

use crate::dso::{DsoId, Dsos};
use crate::frame::Frame;
use crate::space::{Mapping, Space};

/// Without a mapping to say otherwise, the kernel has the upper half.
const UPPER_HALF: u64 = 1 << 63;

#[derive(Clone, Copy)]
pub(super) struct Memory<'a> {
    pub dsos: &'a Dsos,
    pub user: &'a Space,
    pub kernel: &'a Space,
    pub kernel_start: u64,
}

/// The first address that is the kernel's.
pub(super) fn kernel_start(kernel: &Space) -> u64 {
    kernel
        .lowest_address()
        .map_or(UPPER_HALF, |it| it.min(UPPER_HALF))
}

impl<'a> Memory<'a> {
    #[inline]
    pub fn mode(&self, address: u64) -> CpuMode {
        match address >= self.kernel_start {
            true => CpuMode::Kernel,
            false => CpuMode::User,
        }
    }

    fn mapping(&self, address: u64) -> Option<&'a Mapping> {
        match self.mode(address) {
            CpuMode::Kernel => self.kernel.find(address),
            _ => self.user.find(address),
        }
    }

    pub fn frame(&self, address: u64) -> Frame {
        let mapping = self.mapping(address);
        Frame {
            dso: mapping.map_or(DsoId::UNKNOWN, |it| it.dso),
            offset: address.wrapping_add(mapping.map_or(0, |it| it.bias)),
            mode: self.mode(address),
            is_return: false,
        }
    }

    /// From `address` to the end of its mapping, or of what the file has there.
    pub fn code(&self, address: u64) -> Option<&'a [u8]> {
        let mapping = self.mapping(address).filter(|it| it.executable)?;
        let code = self.dsos.code(self.frame(address))?;
        let mapped = usize::try_from(mapping.end - address).unwrap_or(usize::MAX);
        Some(&code[..code.len().min(mapped)])
    }
}
