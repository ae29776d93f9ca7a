//! Recordings of a kernel that no machine runs.

use std::fs::File;
use std::path::Path;

use corescope_perfdata::write::Writer;
use corescope_perfdata::{
    Attr, CpuMode, Endian, Event, Features, Header, Mmap, Sample, SampleId, SampleType, Side,
};

pub const KERNEL: u64 = 0xffff_ffff_8100_0000;
pub const MODULE: u64 = 0xffff_ffff_c000_0000;
pub const MODULE_PATH: &str = "/lib/modules/radio.ko";

/// Samples at these addresses. `prepare` may add features, and records that come first.
pub fn kernel(
    path: &Path,
    (symbol, address): (&str, u64),
    samples: &[u64],
    prepare: impl FnOnce(&mut Features, &mut Vec<u8>),
) {
    let endian = Endian::Little;
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, 0);
    attr.sample_type = SampleType::IP | SampleType::TID;
    let (mut features, mut records) = (Features::new(endian), Vec::new());
    prepare(&mut features, &mut records);
    let name = format!("[kernel.kallsyms]{symbol}");
    for (start, offset, name) in [(KERNEL, address, &name[..]), (MODULE, 0, MODULE_PATH)] {
        let mmap = Mmap::new(CpuMode::Kernel, start, 1 << 24, offset, name.as_bytes());
        Side::Mmap(mmap).encode(&SampleId::default(), &attr, endian, &mut records);
    }
    for &ip in samples {
        let mut sample = Sample::default();
        (sample.misc, sample.ip, sample.task) = (CpuMode::Kernel as u16, Some(ip), Some((1, 1)));
        assert!(sample.encode(&attr, endian, &mut records));
    }
    let header = Header::new(endian, vec![Event::new(attr, vec![1])], features);
    let mut writer = Writer::to_file(File::create(path).unwrap(), &header, None).unwrap();
    writer.pending().extend(records);
    writer.finish().unwrap();
}
