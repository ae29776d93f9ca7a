//! What wrote a source's trace.

use corescope_perfdata::auxtrace::Clock;
use corescope_trace::Config;

#[derive(Clone, Copy, Debug)]
pub(super) struct TraceUnit {
    /// `NO_ID` for a ring of Intel PT or SPE that followed a thread.
    pub cpu: u32,
    /// `None` for a unit that writes no frames, or did not trace.
    pub id: Option<u8>,
    /// Within which the ID is unique.
    pub sink: Option<u32>,
    pub config: Config,
    pub has_timestamps: bool,
    /// From those to the times of records, if they count what the kernel's clock follows.
    pub conversion: Option<Clock>,
}

impl TraceUnit {
    pub fn is_coresight(&self) -> bool {
        !matches!(self.config, Config::Pt(_) | Config::Spe)
    }

    pub fn is_pt(&self) -> bool {
        matches!(self.config, Config::Pt(_))
    }
}
