//! `corescope export`

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use corescope_perfdata::Event;
use corescope_profile::{Profile, ProfileOptions, SortKey};
use corescope_view::write_folded;

use crate::args::input::InputArgs;
use crate::args::is_same_file;
use crate::args::selection::SelectionArgs;
use crate::print;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One line for each stack, for flame graph tools
    Folded,
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, ignore_case = true)]
    format: Format,
    /// Where to write; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Which of the recording's events [default: the first that has samples]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let input = if args.input.input == *"-" {
        Path::new("/dev/stdin")
    } else {
        &args.input.input
    };
    let is_input = args.output.is_file() && is_same_file(&args.output, input);
    ensure!(
        !is_input,
        "-o names the recording itself; name another file"
    );
    let (recording, records) = args.input.open()?;
    let events = &recording.header.events;
    let chosen = args
        .event
        .as_deref()
        .map(|name| find_event(events, name))
        .transpose()?;
    let filters = args.selection.filters();
    let options = ProfileOptions {
        scope: args
            .selection
            .scope(&recording, args.input.threads(), true)?,
        keys: filters
            .keys()
            .chain([SortKey::parse("symbol", &recording)?])
            .collect(),
        inlines: args.selection.inlines(),
    };
    let profile =
        Profile::read(&recording, records, &options).with_context(|| args.input.failure())?;
    print::warnings(&profile.warnings());

    let totals = profile.totals();
    let sampled: Vec<usize> = (0..totals.len())
        .filter(|&event| totals[event].samples > 0)
        .collect();
    let event = chosen.or(sampled.first().copied()).unwrap_or(0);
    if !sampled.contains(&event) {
        print::note("there are no samples to export");
    } else if chosen.is_none() && sampled.len() > 1 {
        print::note(&format!(
            "exporting {} only, of {} events; choose another with -e",
            events[event].name,
            sampled.len()
        ));
    }
    let out = match args.output == *"-" {
        true => print::raw_stdout()?,
        false => File::create(&args.output)
            .with_context(|| format!("cannot create {}", args.output.display()))?,
    };
    print::buffered(out, |out| match args.format {
        Format::Folded => write_folded(&profile, event, &filters, out),
    })?;
    Ok(ExitCode::SUCCESS)
}

/// By its whole name, or by that without modifiers.
fn find_event(events: &[Event], typed: &str) -> anyhow::Result<usize> {
    let is_typed = |name: &str| name.eq_ignore_ascii_case(typed.trim());
    let exact = events.iter().position(|event| is_typed(&event.name));
    let bare = || {
        events.iter().position(|event| {
            event
                .name
                .rsplit_once(':')
                .is_some_and(|(name, _)| is_typed(name))
        })
    };
    exact.or_else(bare).with_context(|| {
        let names: Vec<_> = events.iter().map(|event| event.name.as_str()).collect();
        format!(
            "the recording has no event {typed:?}; it has {}",
            names.join(", ")
        )
    })
}
