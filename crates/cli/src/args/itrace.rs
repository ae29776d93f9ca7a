//! What to make of a recording's hardware trace.

use corescope_perfdata::Records;
use corescope_profile::{ItraceOptions, Purpose, Recording};

#[derive(clap::Args)]
#[command(next_help_heading = "Hardware trace")]
pub struct ItraceArgs {
    /// Make samples of it: i[PERIOD] instructions, b branches, c calls, r returns, e errors, g[DEPTH] stacks, l[COUNT] last branches, sCOUNT skip, Z ignore timestamps, T take them for nanoseconds
    #[arg(long, value_name = "OPTIONS", num_args = 0..=1, default_missing_value = "", overrides_with = "no_itrace")]
    itrace: Option<String>,
    /// Pass it over
    #[arg(long)]
    pub no_itrace: bool,
}

impl ItraceArgs {
    pub fn is_given(&self) -> bool {
        self.itrace.is_some()
    }

    /// Has the trace decoded, if there is one or the user expects one. `usual` is what the
    /// command makes of it unless it is told otherwise.
    pub fn apply(
        &self,
        recording: &mut Recording,
        records: &mut Records,
        usual: &str,
        purpose: Purpose,
    ) -> anyhow::Result<Option<ItraceOptions>> {
        if self.no_itrace || !self.is_given() && !recording.has_decodable_trace() {
            return Ok(None);
        }
        let text = self.itrace.as_deref().filter(|it| !it.trim().is_empty());
        let options: ItraceOptions = (text.unwrap_or(usual).parse())
            .map_err(|reason| anyhow::anyhow!("cannot use --itrace: {reason}"))?;
        recording.decode_trace(records, options.clone(), purpose)?;
        Ok(Some(options))
    }
}
