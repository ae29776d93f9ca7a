//! The options that the kernel was built with.

use std::io::Read;

/// Far above any real configuration.
const LARGEST: u64 = 8 << 20;

pub struct KernelConfig {
    pub path: String,
    text: String,
}

impl KernelConfig {
    /// From `/boot/config-RELEASE`, or else from `/proc/config.gz`.
    pub fn load() -> Option<Self> {
        let uname = rustix::system::uname();
        let boot = format!("/boot/config-{}", uname.release().to_string_lossy());
        Self::read(&boot).or_else(|| Self::read("/proc/config.gz"))
    }

    fn read(path: &str) -> Option<Self> {
        let file = std::fs::File::open(path).ok()?;
        let reader: Box<dyn Read> = match path.ends_with(".gz") {
            true => Box::new(flate2::read::GzDecoder::new(file)),
            false => Box::new(file),
        };
        let text = std::io::read_to_string(reader.take(LARGEST)).ok()?;
        let path = path.to_owned();
        text.contains("CONFIG_").then_some(Self { path, text })
    }

    /// The option that provides `perf_event_open`, under its present or its first name.
    pub fn perf_events_option(&self) -> Option<&'static str> {
        let is_on = |option: &&str| {
            let mut lines = self.text.lines();
            lines.any(|line| line.trim_end().strip_prefix(*option) == Some("=y"))
        };
        ["CONFIG_PERF_EVENTS", "CONFIG_PERF_COUNTERS"]
            .into_iter()
            .find(is_on)
    }
}
