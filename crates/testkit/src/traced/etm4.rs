//! Short ETMv4 traces of A64 code, packet by packet.

use corescope_perfdata::auxtrace::coresight::{Protocol, Unit};

/// A Cortex-A72's trace unit, with the trace ID that perf expects of `cpu`. In `config`, which
/// is `TRCCONFIGR`, 0x40 asks for context IDs and 0x800 for timestamps.
pub fn etm4_unit(cpu: u32, config: u64) -> Unit {
    let id = 0x10 + 2 * u64::from(cpu);
    let registers = vec![config, id, 0x2800_0ea1, 0x4100_f400, 0x488, 0, 0xcc];
    Unit::new(cpu, Protocol::Etm4, registers)
}

/// The unframed bytes of one trace unit. ETE reads them alike.
#[derive(Clone, Debug, Default)]
pub struct Etm4Stream(pub Vec<u8>);

impl Etm4Stream {
    /// Appends any packet.
    pub fn packet(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }

    /// An alignment and a trace info packet, at which a decoder can start.
    pub fn sync(self) -> Self {
        self.packet(&[0; 11]).packet(&[0x80, 0x01, 0x01, 0x00])
    }

    /// Tracing starts at `address`, at exception `level`, in the thread with this context ID.
    pub fn trace_on(self, address: u64, level: u8, context_id: Option<u32>) -> Self {
        const NON_SECURE_A64: u8 = 0x30;
        let flags = NON_SECURE_A64 | level | context_id.map_or(0, |_| 0x80);
        let id = context_id.map_or(Vec::new(), |id| id.to_le_bytes().to_vec());
        self.packet(&[0x04, 0x81, flags])
            .packet(&id)
            .address(address)
    }

    /// The target of an indirect branch.
    pub fn address(self, address: u64) -> Self {
        let low = [
            0x9d,
            (address >> 2) as u8 & 0x7f,
            (address >> 9) as u8 & 0x7f,
        ];
        self.packet(&low).packet(&address.to_le_bytes()[2..])
    }

    /// A branch for each letter: `E` was taken and `N` was not.
    pub fn atoms(self, letters: &str) -> Self {
        let atom = |letter| 0xf6 | u8::from(letter == b'E');
        self.packet(&letters.bytes().map(atom).collect::<Vec<_>>())
    }

    /// Ends a trace that has times. perf drops what follows the last timestamp, and sees that
    /// only once a branch follows it: here, the first from `address`.
    pub fn settle(self, time: u64, address: u64) -> Self {
        self.address(address).timestamp(time).atoms("E")
    }

    /// A timestamp with all its bits.
    pub fn timestamp(self, time: u64) -> Self {
        let low: Vec<u8> = (0..8).map(|at| (time >> (7 * at)) as u8 | 0x80).collect();
        self.packet(&[0x02])
            .packet(&low)
            .packet(&[(time >> 56) as u8])
    }
}
