//! Writes the records of Arm SPE.

use corescope_perfdata::auxtrace::ArmSpe;

use super::{PMU_TYPE, Rings, Setup, Tracer};

/// One sampled operation, with its fields as the packets have them.
#[derive(Clone, Debug, Default)]
pub struct SpeRecord {
    pub address: u64,
    /// The class and the subclass.
    pub operation: (u8, u8),
    pub events: u16,
    pub target: Option<u64>,
    pub data_address: Option<u64>,
    pub physical_address: Option<u64>,
    pub source: Option<u8>,
    pub latency: u16,
    pub context: Option<u32>,
    pub timestamp: Option<u64>,
}

impl SpeRecord {
    pub fn encode(&self) -> Vec<u8> {
        const NON_SECURE: u64 = 1 << 63;
        let code = |address: u64| address << 8 >> 8 | NON_SECURE | address >> 63 << 61;
        let packets: [(&[u8], Option<u64>, usize); 11] = [
            (&[0xb0], Some(code(self.address)), 8),
            (&[0x64], self.context.map(u64::from), 4),
            (&[0x48 | self.operation.0], Some(self.operation.1.into()), 1),
            (&[0x52], Some(self.events.into()), 2),
            // With an extended header.
            (&[0x20, 0x99], Some(u64::from(self.latency / 2)), 2),
            (&[0x98], Some(self.latency.into()), 2),
            (&[0xb1], self.target.map(code), 8),
            (&[0xb2], self.data_address, 8),
            (&[0xb3], self.physical_address.map(|it| it | NON_SECURE), 8),
            (&[0x43], self.source.map(u64::from), 1),
            (&[0, 0, 0x71], self.timestamp, 8),
        ];
        let mut bytes = Vec::new();
        for (header, payload, size) in packets {
            if let Some(payload) = payload {
                bytes.extend(header.iter().chain(&payload.to_le_bytes()[..size]));
            }
        }
        bytes.extend(self.timestamp.is_none().then_some(0x01));
        bytes
    }
}

/// With timestamps if it is per CPU. `cpu_id` is the text of `MIDR_EL1`.
pub fn spe_setup(rings: Rings, cpu_id: &'static str) -> Setup {
    const PHYSICAL_ADDRESSES: u64 = 1 << 1;
    let tracer = Tracer {
        name: "arm_spe_0",
        arch: "aarch64",
        config: PHYSICAL_ADDRESSES | u64::from(rings == Rings::PerCpu),
        excludes_kernel: false,
        info: ArmSpe::info_of(PMU_TYPE, rings == Rings::PerCpu),
        cpu_id,
    };
    Setup::of_tracer(rings, tracer)
}
