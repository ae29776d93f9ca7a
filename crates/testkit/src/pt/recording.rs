//! A stream of Intel PT as perf would have recorded it.

use std::path::Path;

use corescope_perfdata::auxtrace::{Clock, IntelPt, SpanFlags};

use super::tracer::{NOMINAL_RATIO, TSC_PER_CRYSTAL};
use super::{Kernel, Settings, Stream, Walk};
use crate::traced::{PMU_TYPE, Rings, Setup, TraceBuilder, Traced, Tracer};

const CPU: u32 = 1;

/// That of a TSC of 2 GHz.
pub fn clock() -> Clock {
    let mut clock = Clock::default();
    (clock.shift, clock.mult, clock.zero) = (31, 1 << 30, 5_000_000_000_u64.wrapping_neg());
    clock
}

/// With power events and `PTWRITE` turned on.
pub fn setup(rings: Rings, settings: &Settings, is_snapshot: bool) -> Setup {
    let mut info = IntelPt::default();
    (info.pmu_type, info.clock) = (PMU_TYPE, Some(clock()));
    (info.cyc_bit, info.mtc_bit, info.tsc_bit) = (1 << 1, 1 << 9, 1 << 10);
    (info.noretcomp_bit, info.mtc_period_bits) = (1 << 11, 0xf << 14);
    (info.is_per_cpu, info.is_snapshot) = (rings == Rings::PerCpu, is_snapshot);
    (info.tsc_per_crystal, info.nominal_ratio) = (TSC_PER_CRYSTAL, NOMINAL_RATIO);
    info.switches = if info.is_per_cpu { 3 } else { 0 };
    let mtc = (settings.mtc_period).map_or(0, |it| info.mtc_bit | u64::from(it) << 14);
    let chosen = [
        (settings.counts_cycles, info.cyc_bit),
        (!settings.compresses_returns, info.noretcomp_bit),
    ];
    let chosen: u64 = chosen.iter().filter(|it| it.0).map(|it| it.1).sum();
    let tracer = Tracer {
        name: "intel_pt",
        arch: "x86_64",
        cpu_id: "GenuineIntel,6,143,8",
        config: 0x3011 | info.tsc_bit | mtc | chosen,
        excludes_kernel: settings.filter != Settings::ALL,
        info: info.to_info(&[]),
    };
    Setup::of_tracer(rings, tracer)
}

/// Each of `walks` is a process, from 100 on, and `stream` is their trace on CPU 1. Its buffers
/// have `buffer_size` bytes, and so end inside packets.
pub fn record(
    folder: &Path,
    setup: Setup,
    kernel: &Kernel,
    walks: &[Walk],
    stream: &Stream,
    buffer_size: usize,
) -> Traced {
    let (time, is_per_cpu) = (|tsc| clock().time_at(tsc), setup.rings == Rings::PerCpu);
    let mut builder = TraceBuilder::new(folder, setup);
    builder
        .at(time(stream.during.start) - 1000)
        .on(CPU, 100, 100)
        .map_kernel(&kernel.image);
    for (walk, pid) in walks.iter().zip(100..) {
        builder.on(CPU, pid, pid).exec(&format!("winding{pid}"));
        for mapping in walk
            .mappings
            .iter()
            .filter(|it| Settings::USER.contains(&it.start))
        {
            builder.map_file(mapping);
        }
    }
    builder.on(CPU, 100, 100).start();
    for &(tsc, thread) in stream.switches.iter().filter(|_| is_per_cpu) {
        builder.at(time(tsc)).switch_to(thread, thread);
    }
    builder
        .at(time(stream.during.end) + 1000)
        .referring_to(stream.during.end);
    for buffer in stream.bytes.chunks(buffer_size) {
        builder.trace(&[buffer], SpanFlags::empty());
    }
    builder.exit();
    builder.finish()
}
