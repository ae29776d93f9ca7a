//! Writes ETMv4 and ETE packets.

use crate::Etm4Registers;

/// Each method appends one packet, unless it says otherwise.
#[derive(Clone, Debug, Default)]
pub struct Etm4Encoder {
    pub bytes: Vec<u8>,
    /// The latest first, each with whether it is in T32.
    addresses: [(u64, bool); 3],
}

impl Etm4Encoder {
    /// Those of an ETMv4.0 unit without speculation that traces 32-bit context IDs and VMIDs,
    /// and timestamps.
    pub fn registers(trace_id: u8) -> Etm4Registers {
        Etm4Registers {
            trcconfigr: 0x8c1,
            trctraceidr: trace_id.into(),
            trcidr0: 0x2800_0ea1,
            trcidr1: 0x4100_f403,
            trcidr2: 0x1088,
            ..Etm4Registers::default()
        }
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend(bytes);
        self
    }

    fn varying(&mut self, mut value: u64) -> &mut Self {
        for _ in 0..8 {
            if value < 0x80 {
                break;
            }
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.raw(&[value as u8])
    }

    /// A synchronisation packet and a trace info.
    pub fn sync(&mut self) -> &mut Self {
        self.sync_with(0, 0)
    }

    pub fn sync_with(&mut self, speculation: u32, cycle_threshold: u32) -> &mut Self {
        self.addresses = Default::default();
        self.raw(&[0; 11])
            .raw(&[0x80, 0x01, 0x0c])
            .varying(speculation.into())
            .varying(cycle_threshold.into())
    }

    pub fn trace_on(&mut self) -> &mut Self {
        self.raw(&[0x04])
    }

    /// A non-secure, 64-bit context.
    pub fn context(
        &mut self,
        exception_level: u8,
        context_id: Option<u32>,
        vmid: Option<u32>,
    ) -> &mut Self {
        let present = u8::from(context_id.is_some()) << 7 | u8::from(vmid.is_some()) << 6;
        self.raw(&[0x81, present | 0x30 | exception_level]);
        self.bytes.extend(
            [vmid, context_id]
                .into_iter()
                .flatten()
                .flat_map(u32::to_le_bytes),
        );
        self
    }

    /// A non-secure, 32-bit context at EL0.
    pub fn context_32_bit(&mut self) -> &mut Self {
        self.raw(&[0x81, 0x20])
    }

    /// An address in A64 or A32.
    pub fn address(&mut self, address: u64) -> &mut Self {
        self.compressed(address, false, [0x90, 0x95, 0x9a, 0x9d])
    }

    pub fn thumb_address(&mut self, address: u64) -> &mut Self {
        self.compressed(address, true, [0x90, 0x96, 0x9b, 0x9e])
    }

    pub fn source_address(&mut self, address: u64) -> &mut Self {
        self.compressed(address, false, [0xb0, 0xb4, 0xb6, 0xb8])
    }

    /// Two packets: a Q element and its address.
    pub fn q(&mut self, instructions: u32, next: u64) -> &mut Self {
        self.raw(&[0xac]).varying(instructions.into()).address(next)
    }

    /// `headers` are those of a repeated, a short, a 32-bit and a 64-bit address.
    fn compressed(&mut self, address: u64, is_thumb: bool, headers: [u8; 4]) -> &mut Self {
        let history = self.addresses;
        self.addresses = [(address, is_thumb), history[0], history[1]];
        let shift = if is_thumb { 1 } else { 2 };
        let changed = (address ^ history[0].0) >> shift;
        let (low, middle) = (
            (address >> shift) as u8 & 0x7f,
            (address >> (shift + 7)) as u8,
        );
        let mut long = address.to_le_bytes();
        long[..2].copy_from_slice(&[low, if is_thumb { middle } else { middle & 0x7f }]);
        match history
            .iter()
            .position(|&known| known == (address, is_thumb))
        {
            Some(index) => self.raw(&[headers[0] | index as u8]),
            None if changed >> 7 == 0 => self.raw(&[headers[1], low]),
            None if changed >> 15 == 0 => self.raw(&[headers[1], low | 0x80, middle]),
            None if changed >> (32 - shift) == 0 => self.raw(&[headers[2]]).raw(&long[..4]),
            None => self.raw(&[headers[3]]).raw(&long),
        }
    }

    /// As many packets as it takes. Each `E` is a waypoint that was taken, and each `N` one that
    /// was not.
    pub fn atoms(&mut self, atoms: &str) -> &mut Self {
        let mut atoms = atoms.as_bytes();
        while !atoms.is_empty() {
            let run = atoms[..atoms.len() - 1]
                .iter()
                .take(23)
                .take_while(|&&atom| atom == b'E')
                .count();
            let count = if run >= 3 {
                run + 1
            } else {
                atoms.len().min(3)
            };
            let bits = || {
                atoms[..count]
                    .iter()
                    .rev()
                    .fold(0, |bits, &atom| bits << 1 | u8::from(atom == b'E'))
            };
            self.bytes.push(match count {
                1 => 0xf6 | bits(),
                2 => 0xd8 | bits(),
                3 => 0xf8 | bits(),
                _ => 0xc0 | u8::from(atoms[run] != b'E') << 5 | (run as u8 - 3),
            });
            atoms = &atoms[count..];
        }
        self
    }

    /// Two packets: an exception with a number below 32, and its preferred return address.
    pub fn exception(&mut self, number: u8, return_address: u64) -> &mut Self {
        self.raw(&[0x06, number << 1 | 1]).address(return_address)
    }

    pub fn exception_return(&mut self) -> &mut Self {
        self.raw(&[0x07])
    }

    pub fn timestamp(&mut self, time: u64) -> &mut Self {
        let low = (0..8).map(|group| (time >> (7 * group)) as u8 | 0x80);
        self.bytes
            .extend([0x02].into_iter().chain(low).chain([(time >> 56) as u8]));
        self
    }

    /// `commit` must be given exactly if the unit's cycle counts carry commits.
    pub fn cycles(&mut self, above_threshold: u32, commit: Option<u32>) -> &mut Self {
        match (commit, above_threshold) {
            (Some(commit @ 1..=4), ..4) => {
                self.raw(&[0x10 | (commit as u8 - 1) << 2 | above_threshold as u8])
            }
            (Some(commit @ 1..=16), ..16) => {
                self.raw(&[0x0c, (commit as u8 - 1) << 4 | above_threshold as u8])
            }
            (Some(commit), _) => self
                .raw(&[0x0e])
                .varying(commit.into())
                .varying(above_threshold.into()),
            (None, _) => self.raw(&[0x0e]).varying(above_threshold.into()),
        }
    }

    pub fn commit(&mut self, count: u32) -> &mut Self {
        self.raw(&[0x2d]).varying(count.into())
    }

    pub fn cancel(&mut self, count: u32) -> &mut Self {
        self.raw(&[0x2e]).varying(count.into())
    }

    pub fn mispredict(&mut self) -> &mut Self {
        self.raw(&[0x30])
    }

    pub fn overflow(&mut self) -> &mut Self {
        self.raw(&[0x00, 0x05])
    }
}
