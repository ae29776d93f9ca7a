//! `corescope list`

use std::process::ExitCode;

use corescope::internal::Resctrl;
use corescope_events::listing::Kind;
use corescope_view::EventList;

use crate::args::catalog::CpuArgs;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    /// Kinds (hw, sw, cache, resctrl, pmu, vendor, pfm, tracepoint, metric), and parts of names or patterns
    #[arg(value_name = "WORD")]
    words: Vec<String>,
    #[command(flatten)]
    names: CpuArgs,
    /// Show each event's encoding and counters
    #[arg(long)]
    details: bool,
    /// Also list the events that their vendor has deprecated
    #[arg(long)]
    deprecated: bool,
    /// Leave out the descriptions of --event-dir
    #[arg(long)]
    no_desc: bool,
    /// Print only the names, on one line
    #[arg(long, conflicts_with_all = ["json", "details"])]
    raw_dump: bool,
    /// Print a JSON array
    #[arg(short, long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let catalog = args.names.catalog()?;
    let mut listing = catalog.list(&args.words);
    let found = listing.entries.len();
    listing
        .entries
        .retain(|it| args.deprecated || !it.is_deprecated);
    for entry in listing.entries.iter_mut().filter(|_| args.no_desc) {
        entry.description = None;
    }
    let list = EventList {
        catalog: &catalog,
        entries: &listing.entries,
    };
    match (args.json, args.raw_dump) {
        (true, _) => print::json(&list.to_json())?,
        (_, true) => print::result(|out| list.write_names(out))?,
        _ => print::result(|out| list.write(args.details, out))?,
    }
    if listing.entries.iter().any(|it| it.kind == Kind::Resctrl) && args.names.cpu.is_none() {
        listing
            .notes
            .extend(Resctrl::find().err().map(|why| why.to_string()));
    }
    listing.notes.iter().for_each(|note| print::note(note));
    match (listing.entries.len(), found) {
        (0, 0) => print::note("nothing matches; try a shorter word"),
        (0, _) => print::note("only deprecated events match; --deprecated shows them"),
        _ => {}
    }
    Ok(ExitCode::SUCCESS)
}
