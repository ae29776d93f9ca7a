//! What a recording says of the machine that made it, and whether that is this one.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use corescope_perfdata::{Endian, Feature, Features};

/// Sets the features that tell this machine from others with the same name.
pub fn describe_host(features: &mut Features) {
    let system = rustix::system::uname();
    let names = [
        (Feature::HOSTNAME, system.nodename()),
        (Feature::OSRELEASE, system.release()),
        (Feature::ARCH, system.machine()),
    ];
    for (feature, name) in names {
        features.set_string(feature, &name.to_string_lossy());
    }
    if let Some(model) = fact("/proc/cpuinfo", "model name") {
        features.set_string(Feature::CPUDESC, &model);
    }
    if let Some(size) =
        fact("/proc/meminfo", "MemTotal").and_then(|size| size.strip_suffix(" kB")?.parse().ok())
    {
        features.set_total_memory(size);
    }
    if let Ok(id) = fs::read_to_string("/proc/sys/kernel/random/boot_id") {
        features.set_string(Feature::CORESCOPE_BOOT_ID, id.trim());
    }
}

/// Whether the recording names this host, and nothing else in it speaks of another. Many machines
/// are called `localhost`, and inodes and PIDs mean something on one alone.
pub(crate) fn is_this_host(recorded: &Features) -> bool {
    use Feature as F;
    let mut own = Features::new(Endian::NATIVE);
    describe_host(&mut own);
    // perf makes each run of blanks in the CPU's name one.
    let words = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let agrees = |feature| Some(words(recorded.string(feature)?) == words(own.string(feature)?));
    // The kernel reserves a little more or less memory at each boot.
    let memory = recorded.total_memory().zip(own.total_memory());
    [F::HOSTNAME, F::ARCH]
        .into_iter()
        .all(|it| agrees(it) == Some(true))
        && [F::OSRELEASE, F::CPUDESC, F::CORESCOPE_BOOT_ID]
            .into_iter()
            .all(|it| agrees(it) != Some(false))
        && memory.is_none_or(|(recorded, own)| recorded.abs_diff(own) <= own / 64)
}

/// The value of a `key: value` line near the start of a file.
fn fact(path: &str, key: &str) -> Option<String> {
    let lines = BufReader::new(File::open(path).ok()?)
        .lines()
        .map_while(Result::ok);
    lines
        .take(32)
        .find_map(|line| Some(line.strip_prefix(key)?.split_once(':')?.1.trim().to_owned()))
}
