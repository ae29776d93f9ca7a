//! This program's own code, as the unwinder looks it up.

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;

use corescope_symbols::{AddressSpace, Binary, Code, Located};

use crate::outcome::Unchecked;

const EXECUTABLE: &str = "/proc/self/exe";

pub struct OwnCode {
    binary: Binary,
    addresses: Range<u64>,
    /// The file offset of the first address.
    offset: u64,
}

impl OwnCode {
    /// The mapping of the executable that holds `address`.
    pub fn around(address: u64) -> Result<Self, Unchecked> {
        let unreadable = |error| Unchecked::new(format!("cannot read this program: {error}"));
        let maps = fs::read("/proc/self/maps").map_err(unreadable)?;
        let (addresses, offset) = String::from_utf8_lossy(&maps)
            .lines()
            .filter_map(parse_mapping)
            .find(|(addresses, _)| addresses.contains(&address))
            .ok_or_else(|| Unchecked::new("/proc/self/maps does not list this program's code"))?;
        let path = Path::new(EXECUTABLE);
        let binary = File::open(path).and_then(|file| Binary::from_file(file, path));
        Ok(Self {
            binary: binary.map_err(unreadable)?,
            addresses,
            offset,
        })
    }
}

fn parse_mapping(line: &str) -> Option<(Range<u64>, u64)> {
    let mut fields = line.split([' ', '-']);
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let addresses = hex(fields.next()?)?..hex(fields.next()?)?;
    Some((addresses, hex(line.split(' ').nth(2)?)?))
}

impl AddressSpace for OwnCode {
    fn locate(&mut self, address: u64) -> Located<'_> {
        match self.addresses.contains(&address) {
            true => Located::Code(Code {
                binary: &self.binary,
                offset: address - self.addresses.start + self.offset,
            }),
            false => Located::Unmapped,
        }
    }
}
