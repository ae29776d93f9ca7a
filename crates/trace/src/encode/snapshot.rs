//! Writes a snapshot folder with one core and one buffer, `ETB_0`.

use std::path::Path;
use std::{fs, io};

use crate::Config;

/// `format` is the buffer's, such as `source_data` or `coresight`. `code` lies at `address`.
pub fn write_snapshot(
    folder: &Path,
    config: &Config,
    format: &str,
    trace: &[u8],
    address: u64,
    code: &[u8],
) -> io::Result<()> {
    let (core, unit) = match config {
        Config::Etm4(_) => ("Cortex-A53", "ETM4"),
        Config::Ete(_) => ("ARM-AA64", "ETE"),
        Config::Etm3(_) => ("Cortex-A7", "ETM3.5"),
        Config::Ptm(_) => ("Cortex-A15", "PTM1.1"),
        Config::Pt(_) | Config::Spe => panic!("a snapshot holds CoreSight trace only"),
    };
    let registers: &[_] = match *config {
        Config::Etm4(unit) | Config::Ete(unit) => &[
            ("TRCCONFIGR", unit.trcconfigr),
            ("TRCTRACEIDR", unit.trctraceidr),
            ("TRCIDR0", unit.trcidr0),
            ("TRCIDR1", unit.trcidr1),
            ("TRCIDR2", unit.trcidr2),
            ("TRCIDR8", unit.trcidr8),
            ("TRCDEVARCH", unit.trcdevarch),
        ],
        Config::Etm3(unit) | Config::Ptm(unit) => &[
            ("ETMCR", unit.etmcr),
            ("ETMTRACEIDR", unit.etmtraceidr),
            ("ETMCCER", unit.etmccer),
            ("ETMIDR", unit.etmidr),
        ],
        Config::Pt(_) | Config::Spe => &[],
    };
    let registers: String = registers
        .iter()
        .map(|(name, value)| format!("{name}={value:#x}\n"))
        .collect();
    let index = "[snapshot]\nversion=1.0\n\n[device_list]\ndevice0=cpu.ini\ndevice1=unit.ini\n\n[trace]\nmetadata=trace.ini\n";
    let buffers = format!(
        "[trace_buffers]\nbuffers=buffer0\n\n[buffer0]\nname=ETB_0\nfile=trace.bin\nformat={format}\n\n\
         [source_buffers]\nunit_0=ETB_0\n\n[core_trace_sources]\ncpu_0=unit_0\n"
    );
    let core = format!(
        "[device]\nname=cpu_0\nclass=core\ntype={core}\n\n[dump]\nfile=code.bin\naddress={address:#x}\n"
    );
    let unit =
        format!("[device]\nname=unit_0\nclass=trace_source\ntype={unit}\n\n[regs]\n{registers}");
    let files = [
        ("snapshot.ini", index.as_bytes()),
        ("trace.ini", buffers.as_bytes()),
        ("cpu.ini", core.as_bytes()),
        ("unit.ini", unit.as_bytes()),
        ("trace.bin", trace),
        ("code.bin", code),
    ];
    files
        .iter()
        .try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))
}
