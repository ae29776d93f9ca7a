//! `corescope run`

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use corescope_files::Draft;
use corescope_perfdata::Reader;
use corescope_profile::{Filters, Profile, Recording, Timeline};
use corescope_record::{Ending, Options, Recorder, Regions, Stacks};
use corescope_stat::{CountersBeside, Format};
use corescope_symbols::SearchPaths;
use corescope_view::{Overview, Page};
use corescope_workload::{Launch, Selection, Target, survive_prompts};

use super::record::exit_status;
use crate::args::input::InputArgs;
use crate::args::sampling::SamplingArgs;
use crate::args::target::ensure_watchable;
use crate::print;

/// Just off a round number, so that samples do not keep step with a program's timers.
const DEFAULT_FREQUENCY: u64 = 999;
/// A timeline takes memory for each record, so a larger recording gets a page only on request.
const MOST_BYTES_FOR_A_PAGE: u64 = 512 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sampling: SamplingArgs,
    /// Leave out the regions that the command marks in its source
    #[arg(long, conflicts_with = "region_events")]
    no_regions: bool,
    /// Write no page beside the recording
    #[arg(long)]
    no_page: bool,
    /// Print one JSON object, and send the command's own output to standard error
    #[arg(long)]
    json: bool,
    /// How many workers analyse the recording [default: one for each CPU, up to 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The command to profile
    #[arg(trailing_var_arg = true, required = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    survive_prompts();
    let path = &args.sampling.output;
    let is_stream = *path == *"-" || path.metadata().is_ok_and(|existing| !existing.is_file());
    ensure!(
        !is_stream,
        "run reads its recording back, so -o must name a file; 'corescope record' can write to a pipe"
    );
    let launch = Launch::new(&args.command)?.stdout_to_stderr(args.json);
    ensure_watchable(&launch)?;
    let regions = if args.no_regions {
        Regions::Off
    } else {
        Regions::IfPossible
    };
    let options = Options {
        sample_cpu: true,
        switch_events: true,
        has_counters_beside: true,
        ..args.sampling.options(
            Target::resolve(&Selection::default(), true)?,
            DEFAULT_FREQUENCY,
            Stacks::DWARF,
            regions,
        )
    };
    let catalog = args.sampling.names.catalog()?;
    let recorder = Recorder::open(&catalog, options, Some(&launch))?;
    let command = (recorder.command()).context("the command has not been launched")?;
    let mut counters = CountersBeside::open(catalog, command, recorder.held_counters())?;
    let notes = recorder.notes().to_vec();
    notes.iter().for_each(|note| print::note(note));
    let mut counts = None;
    let summary = recorder.record_with_totals(|ending| {
        let Ending { elapsed, exit, warnings, .. } = ending;
        let counts = counts.insert(counters.read(elapsed, exit, &ending.counts)).as_ref().ok()?;
        let counts = counts.clone().merge_core_types();
        let mut warnings = [&notes, warnings].concat();
        warnings.extend(counts.notes().into_iter().filter(|note| !notes.contains(note)));
        Some(serde_json::json!({"elapsed_ns": elapsed.as_nanos(), "counts": counts.to_json(), "warnings": warnings}).to_string())
    })?;
    let path = &summary.path;
    let by_core_type = counts.context("the counters were not read")??;
    let counts = by_core_type.clone().merge_core_types();
    let time_split = by_core_type.time_by_core_type();

    counts
        .notes()
        .iter()
        .filter(|note| !notes.contains(note))
        .for_each(|note| print::note(note));

    let (header, records) =
        Reader::from_file(summary.file.context("the recording is not a file")?)?.split();
    crate::progress::follow(&records);
    let mut recording = Recording::new(header, SearchPaths::user(), None);
    recording.merge_core_types();
    let threads = InputArgs::own(path, args.threads).threads();
    let options = Overview::reading(&recording, threads, args.json)?;
    let is_large = summary.bytes > MOST_BYTES_FOR_A_PAGE;
    let (profile, page) = if args.no_page || is_large {
        (Profile::read(&recording, records, &options)?, None)
    } else {
        let (timeline, profile) =
            Timeline::read(&recording, records, &options, &Filters::default())?;
        let page = write_page(&profile, &timeline, path)
            .inspect_err(|error| print::warnings(&[format!("{error:#}")]));
        (profile, page.ok())
    };
    if is_large && !args.no_page {
        print::note(
            "the recording is large, so there is no page; 'corescope export --format html' makes one",
        );
    }
    let overview = Overview::new(&profile, options);
    let printed = if args.json {
        print::json(&serde_json::json!({
            "elapsed_ns": summary.elapsed.as_nanos(),
            "counts": counts.to_json(),
            "counts_by_core_type": (!time_split.is_empty()).then(|| by_core_type.to_json()),
            "report": overview.report_json(),
            "regions": overview.regions_json(),
            "recording": path.to_string_lossy(),
            "page": page.as_deref().map(Path::to_string_lossy),
        }))
    } else {
        print::result(|out| {
            let title = format!("'{}'", launch.command_line());
            out.write_all(Format::text().render(&counts, &title).as_bytes())?;
            write_time_split(&time_split, out)?;
            overview.write(out)?;
            match overview.has_samples() {
                false => writeln!(out, " No samples. A short command needs a higher -F."),
                true => writeln!(out, "\n All of it: corescope report -i {}", path.display()),
            }?;
            page.iter()
                .try_for_each(|page| writeln!(out, " In a browser: {}", page.display()))
        })
    };
    print::warnings(&summary.warnings);
    print::warnings(&profile.warnings());
    match printed {
        Err(error) if !print::is_closed_pipe(&error) => Err(error),
        _ => Ok(exit_status(summary.exit)),
    }
}

/// Takes each core type's PMU and its percentage of the time, which only a hybrid CPU has.
fn write_time_split(split: &[(&str, f64)], out: &mut impl Write) -> std::io::Result<()> {
    if split.is_empty() {
        return Ok(());
    }
    let share = |(pmu, percent): &(&str, f64)| format!("{percent:.1}% on {pmu}");
    let shares: Vec<_> = split.iter().map(share).collect();
    writeln!(
        out,
        " CPU time by core type: {}. 'corescope report' keeps their samples apart.\n",
        shares.join(", ")
    )
}

/// Beside the recording, and as private: `perf.data` gets `perf.html`.
fn write_page(
    profile: &Profile<'_>,
    timeline: &Timeline,
    recording: &Path,
) -> anyhow::Result<PathBuf> {
    let path = match recording.extension().is_some_and(|it| it == "data") {
        true => recording.with_extension("html"),
        false => recording.with_added_extension("html"),
    };
    let page = Page {
        profile,
        timeline,
        event: None,
        is_partial: false,
    };
    let write = || {
        // Nobody named this file, so it may only replace an earlier page.
        ensure!(
            path.symlink_metadata().is_err() || Page::is_at(&path),
            "it is not one of corescope's pages, and is left alone; 'corescope export --format html' can write another file"
        );
        page.check_size()?;
        let draft = Draft::beside(&path, 0o600)?;
        print::buffered(draft.file().try_clone()?, |out| page.write(out))?;
        Ok(draft.finish(&path)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
