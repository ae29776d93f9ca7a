//! Writes the packets of Intel PT.

/// The stream so far.
#[derive(Clone, Debug, Default)]
pub struct PtPackets {
    pub bytes: Vec<u8>,
    /// Whether each address is written whole.
    pub has_long_addresses: bool,
    last_address: u64,
}

impl PtPackets {
    pub fn put(&mut self, header: &[u8], payload: u64, size: usize) -> &mut Self {
        self.bytes.extend(header);
        self.bytes.extend(&payload.to_le_bytes()[..size]);
        self
    }

    pub fn pad(&mut self) -> &mut Self {
        self.put(&[0], 0, 0)
    }

    pub fn psb(&mut self) -> &mut Self {
        self.last_address = 0;
        self.put(&[0x02, 0x82].repeat(8), 0, 0)
    }

    pub fn psb_end(&mut self) -> &mut Self {
        self.put(&[0x02, 0x23], 0, 0)
    }

    /// Up to 47 choices, the oldest first.
    pub fn tnt(&mut self, choices: &[bool]) -> &mut Self {
        let marked = (choices.iter()).fold(1, |bits, &is_taken| bits << 1 | u64::from(is_taken));
        match choices.len() {
            0 => self,
            1..=6 => self.put(&[], marked << 1, 1),
            _ => self.put(&[0x02, 0xa3], marked, 6),
        }
    }

    fn address(&mut self, opcode: u8, address: Option<u64>) -> &mut Self {
        let Some(address) = address else {
            return self.put(&[opcode], 0, 0);
        };
        let changed = address ^ std::mem::replace(&mut self.last_address, address);
        let (form, size) = match changed {
            _ if self.has_long_addresses => (6, 8),
            0..0x1_0000 => (1, 2),
            0x1_0000..0x1_0000_0000 => (2, 4),
            0x1_0000_0000..0x1_0000_0000_0000 => (4, 6),
            _ => (3, 6),
        };
        self.put(&[opcode | form << 5], address, size)
    }

    pub fn tip(&mut self, address: u64) -> &mut Self {
        self.address(0x0d, Some(address))
    }

    pub fn enable(&mut self, address: u64) -> &mut Self {
        self.address(0x11, Some(address))
    }

    pub fn disable(&mut self, address: Option<u64>) -> &mut Self {
        self.address(0x01, address)
    }

    pub fn fup(&mut self, address: u64) -> &mut Self {
        self.address(0x1d, Some(address))
    }

    /// For code of 16, 32 or 64 bits.
    pub fn mode(&mut self, bits: u32) -> &mut Self {
        self.put(
            &[0x99],
            u64::from(bits == 64) | u64::from(bits == 32) << 1,
            1,
        )
    }

    pub fn tsx(&mut self, is_inside: bool, is_abort: bool) -> &mut Self {
        self.put(
            &[0x99],
            0x20 | u64::from(is_inside) | u64::from(is_abort) << 1,
            1,
        )
    }

    pub fn overflow(&mut self) -> &mut Self {
        self.last_address = 0;
        self.put(&[0x02, 0xf3], 0, 0)
    }

    pub fn pip(&mut self, page_table: u64, is_guest: bool) -> &mut Self {
        self.put(&[0x02, 0x43], page_table >> 4 | u64::from(is_guest), 6)
    }

    pub fn vmcs(&mut self, address: u64) -> &mut Self {
        self.put(&[0x02, 0xc8], address >> 12, 5)
    }

    pub fn control_flow_event(&mut self, kind: u8, vector: u8, has_fup: bool) -> &mut Self {
        self.put(&[0x02, 0x13, kind | u8::from(has_fup) << 7, vector], 0, 0)
    }

    /// The address of a page fault.
    pub fn event_data(&mut self, address: u64) -> &mut Self {
        self.put(&[0x02, 0x53, 0], address, 8)
    }

    /// With a `FUP`, it counts no instructions since that.
    pub fn trigger(&mut self, has_fup: bool) -> &mut Self {
        match has_fup {
            true => self.put(&[0xd9, 0xc0, 1], 0, 2),
            false => self.put(&[0xd9, 0, 1], 0, 0),
        }
    }

    pub fn tsc(&mut self, value: u64) -> &mut Self {
        self.put(&[0x19], value, 7)
    }

    pub fn tma(&mut self, crystal: u64, fast: u64) -> &mut Self {
        self.put(&[0x02, 0x73], crystal & 0xffff | fast << 24, 5)
    }

    pub fn mtc(&mut self, count: u64) -> &mut Self {
        self.put(&[0x59], count, 1)
    }

    pub fn cbr(&mut self, ratio: u8) -> &mut Self {
        self.put(&[0x02, 0x03], ratio.into(), 2)
    }

    pub fn cyc(&mut self, cycles: u64) -> &mut Self {
        let mut rest = cycles >> 5;
        self.put(&[], cycles << 3 | u64::from(rest != 0) << 2 | 3, 1);
        while rest != 0 {
            self.put(&[], rest << 1 | u64::from(rest >> 7 != 0), 1);
            rest >>= 7;
        }
        self
    }

    /// Of 4 or 8 bytes.
    pub fn ptwrite(&mut self, value: u64, size: usize, has_fup: bool) -> &mut Self {
        self.put(
            &[
                0x02,
                0x12 | u8::from(size == 8) << 5 | u8::from(has_fup) << 7,
            ],
            value,
            size,
        )
    }

    pub fn mwait(&mut self, hints: u8, extensions: u8) -> &mut Self {
        self.put(
            &[0x02, 0xc2],
            u64::from(hints) | u64::from(extensions) << 32,
            8,
        )
    }

    pub fn power_entry(&mut self, state: u8, substate: u8) -> &mut Self {
        self.put(&[0x02, 0x22, 0, state << 4 | substate], 0, 0)
    }

    pub fn halt(&mut self, has_fup: bool) -> &mut Self {
        self.put(&[0x02, 0x62 | u8::from(has_fup) << 7], 0, 0)
    }

    pub fn power_exit(&mut self, last: u8, deepest: u8, reasons: u8) -> &mut Self {
        self.put(&[0x02, 0xa2, last << 4 | deepest], reasons.into(), 4)
    }

    /// A block of a PEBS record, with items of 4 or 8 bytes.
    pub fn block(&mut self, group: u8, size: usize, items: &[(u8, u64)]) -> &mut Self {
        self.put(&[0x02, 0x63, group | u8::from(size == 4) << 7], 0, 0);
        for &(id, value) in items {
            self.put(&[id << 3 | 4], value, size);
        }
        self
    }

    pub fn block_end(&mut self, has_fup: bool) -> &mut Self {
        self.put(&[0x02, 0x33 | u8::from(has_fup) << 7], 0, 0)
    }
}
