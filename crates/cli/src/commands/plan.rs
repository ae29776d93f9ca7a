//! `corescope plan`

use std::process::ExitCode;

use corescope::internal::host_setting;
use corescope_events::plan::Setting;
use corescope_view::{plan_json, write_plan};

use crate::args::catalog::CpuArgs;
use crate::print;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("wanted").required(true).multiple(true))]
pub struct Args {
    /// Events, in perf's syntax; those in braces must stay in one group
    #[arg(value_name = "EVENT", group = "wanted")]
    events: Vec<String>,
    /// The same, ahead of the others
    #[arg(short, long, value_name = "EVENT,...", group = "wanted")]
    event: Vec<String>,
    /// Also the events of these metrics
    #[arg(short = 'M', long, value_name = "METRIC,...", group = "wanted")]
    metrics: Vec<String>,
    #[command(flatten)]
    names: CpuArgs,
    /// Leave a counter for the NMI watchdog [default: as on this machine, or not with --cpu]
    #[arg(long)]
    watchdog: bool,
    /// Leave none
    #[arg(long, overrides_with = "watchdog")]
    no_watchdog: bool,
    /// Print the plan as JSON
    #[arg(short, long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let catalog = args.names.catalog()?;
    let is_on_here = args.names.cpu.is_none() && host_setting().watchdog;
    let setting = Setting {
        watchdog: args.watchdog || is_on_here && !args.no_watchdog,
        data_sources: true,
        ..Setting::default()
    };
    let mut groups = Vec::new();
    for list in args.event.iter().chain(&args.events) {
        groups.extend(catalog.parse(list)?);
    }
    catalog.add_metrics(&args.metrics, &mut groups, setting)?;
    let mut plan = catalog.plan(&groups, setting);
    if catalog.core_pmus().is_empty() && plan.groups.iter().any(|it| it.pmu.is_some()) {
        plan.notes.push(String::from(
            "this is the plan for the CPU, but this machine has no PMU to run it; 'corescope doctor' says why",
        ));
    }
    match args.json {
        true => print::json(&plan_json(&plan))?,
        false => print::result(|out| write_plan(&plan, out))?,
    }
    plan.all_notes().iter().for_each(|note| print::note(note));
    for refusal in &plan.refusals {
        print::note(&format!("refused: {}", refusal.reason));
    }
    Ok(ExitCode::from(u8::from(!plan.refusals.is_empty())))
}
