//! A real trace with its code, as a recording.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use corescope_perfdata::auxtrace::SpanFlags;

use super::{Image, Rings, Setup, TraceBuilder, Traced, etm4_unit};
use crate::shared;

const SNAPSHOT: &str = "corpus/coresight/etm/bugfix-exact-match";
const DUMPS: [(&str, u64); 5] = [
    ("cc1.init_dump.bin", 0x40_01d8),
    ("cc1.text_dump.bin", 0x40_0200),
    ("cc1__libc_freeres_fn_dump.bin", 0x5c_e9c0),
    ("cc1__libc_thread_freeres_fn_dump.bin", 0x5c_f610),
    ("cc1.fini_dump.bin", 0x5c_f700),
];

/// Wraps the snapshot `bugfix-exact-match` in `folder`, or announces a skip. Thread 100 runs
/// `/bin/cc1` on CPU 1, traced per thread, without times. Its 1 MiB of frames is stored `repeat`
/// times, each as a buffer of one span. Each target of a `BL` starts a function `f_ADDRESS`.
///
/// `perf script` and `perf report` need `--symfs FOLDER/symfs`, and `perf inject` needs
/// `HOME=FOLDER`; [`Traced::perf`] sets both. No `--vmlinux` is needed.
pub fn wrap_real_trace(folder: &Path, repeat: usize) -> Option<Traced> {
    let snapshot = shared(SNAPSHOT)?;
    let read = |name| fs::read(snapshot.join(name)).unwrap();
    let mut image = Image {
        address: DUMPS[0].1,
        ..Image::default()
    };
    for (name, address) in DUMPS {
        image.code.resize((address - image.address) as usize, 0);
        image.code.extend(read(name));
    }
    name_functions(&mut image);

    let units = (0..6).map(|cpu| etm4_unit(cpu, 1)).collect();
    let mut builder = TraceBuilder::new(folder, Setup::new(Rings::PerThread, units));
    builder
        .on(1, 100, 100)
        .exec("cc1")
        .map("/bin/cc1", &image)
        .start();
    let trace = read("cstrace.bin");
    for _ in 0..repeat {
        builder.trace(&[&trace], SpanFlags::empty());
    }
    builder.exit();
    Some(builder.finish())
}

fn name_functions(image: &mut Image) {
    let code = image.address..image.end();
    let words = image
        .code
        .as_chunks()
        .0
        .iter()
        .map(|it| u32::from_le_bytes(*it));
    let calls = code
        .clone()
        .step_by(4)
        .zip(words)
        .filter(|(_, word)| word >> 26 == 0b10_0101);
    let targets = calls.map(|(at, word)| at.wrapping_add_signed(((word << 6) as i32 >> 4).into()));
    let starts: BTreeSet<u64> = targets
        .filter(|it| code.contains(it))
        .chain([code.start])
        .collect();
    let ends = starts.iter().skip(1).chain([&code.end]);
    let function = |(start, end): (&u64, &u64)| (format!("f_{start:x}"), *start..*end);
    image.functions = starts.iter().zip(ends).map(function).collect();
}
