//! `corescope export`

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use corescope_export::{Dataset, Document, Request, Source};
use corescope_perfdata::Records;
use corescope_profile::{Error, Purpose, Recording};

use crate::args::input::{InputArgs, SearchArgs};
use crate::args::itrace::{ItraceArgs, Usual};
use crate::args::output;
use crate::args::piped::has_piped_recording;
use crate::args::selection::SelectionArgs;
use crate::print;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One line for each stack, for flame graph tools
    Folded,
    /// One page with a timeline, a flame graph and tables, which works offline
    Html,
    /// A profile for pprof, and the services that take its format
    Pprof,
    /// A profile for the Firefox Profiler, with regions as markers
    Firefox,
    /// A trace for Perfetto, with regions, their links, counters and traced calls
    Perfetto,
    /// A folder of tables for DuckDB, Spark and the like, from one recording or many
    Parquet,
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, ignore_case = true)]
    format: Format,
    /// Where to write: a file, compressed if it ends in .gz, or Parquet's folder; - is standard output
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    output: PathBuf,
    /// Which of the recording's events; a page has all, and opens with this one [default: all for pprof and Parquet, or else the first that has samples]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
    /// Recordings, as with -i; only Parquet takes several
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    itrace: ItraceArgs,
    /// The recording, or an archive of one; - is standard input [default: perf.data]
    #[arg(short, long, value_name = "FILE", help_heading = "Input")]
    input: Vec<PathBuf>,
    #[command(flatten)]
    search: SearchArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let paths = args.input.iter().chain(&args.files);
    let mut inputs: Vec<_> = paths.map(|path| args.search.for_path(path)).collect();
    if inputs.is_empty() {
        let default = if has_piped_recording() {
            "-"
        } else {
            "perf.data"
        };
        inputs.push(args.search.for_path(Path::new(default)));
    }
    let format = match args.format {
        Format::Folded => corescope_export::Format::Folded,
        Format::Html => corescope_export::Format::Html,
        Format::Pprof => corescope_export::Format::Pprof,
        Format::Firefox => corescope_export::Format::Firefox,
        Format::Perfetto => corescope_export::Format::Perfetto,
        Format::Parquet => return args.write_dataset(&inputs),
    };
    match &inputs[..] {
        [input] => args.write_document(format, input)?,
        _ => bail!(
            "this format holds one recording, and {} are named; name the output with -o, or use --format parquet",
            inputs.len()
        ),
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn write_document(
        &self,
        format: corescope_export::Format,
        input: &InputArgs,
    ) -> anyhow::Result<()> {
        let is_stdout = self.output == *"-";
        if !is_stdout {
            input.protect_from(&self.output)?;
            output::protect_recordings(&self.output)?;
        } else if let Some(name) = format.usual_name() {
            ensure!(
                !std::io::stdout().is_terminal(),
                "this format is not for a terminal; name a file, as in -o {name}"
            );
        }
        let (mut recording, mut records) = input.open()?;
        if format == corescope_export::Format::Html && self.event.is_none() {
            // The other formats add up the core types as they write.
            recording.merge_core_types();
        }
        let request = self.request(&mut recording, &mut records, format.purpose())?;
        let document = Document::read(format, &recording, records, &request)
            .with_context(|| input.failure())?;
        print::warnings(&document.warnings());
        document.note().inspect(|note| print::note(note));
        document.check_size()?;
        let gzip = (self.output.extension()).is_some_and(|it| it.eq_ignore_ascii_case("gz"));
        print::buffered(
            output::create(&self.output, std::slice::from_ref(input))?,
            |out| document.write(gzip, out),
        )
    }

    /// One recording that cannot be read does not keep the others out.
    fn write_dataset(&self, inputs: &[InputArgs]) -> anyhow::Result<ExitCode> {
        ensure!(
            self.output != *"-",
            "Parquet tables go in a folder; name one, as in -o tables"
        );
        self.search.search_paths()?;
        let dataset = Dataset::new(&self.output);
        let mut failures = 0;
        for input in inputs {
            let name = input.input.display();
            match self.add(input, &dataset) {
                Ok(warnings) if inputs.len() == 1 => print::warnings(&warnings),
                Ok(warnings) => {
                    let named = warnings.iter().map(|warning| format!("{name}: {warning}"));
                    print::warnings(&named.collect::<Vec<_>>());
                }
                Err(error) if matches!(error.downcast_ref(), Some(Error::Output(_))) => {
                    bail!(
                        "cannot write to {}: {}",
                        self.output.display(),
                        error.root_cause()
                    )
                }
                Err(error) if inputs.len() == 1 => return Err(error),
                Err(error) => {
                    print::note(&format!("{error:#}"));
                    failures += 1;
                }
            }
        }
        let count = inputs.len();
        ensure!(
            failures == 0,
            "{failures} of {count} recordings were not exported"
        );
        Ok(ExitCode::SUCCESS)
    }

    fn add(&self, input: &InputArgs, dataset: &Dataset) -> anyhow::Result<Vec<String>> {
        let mut opened = input.source()?;
        let mut export = || {
            let mode = output::mode_for(std::slice::from_ref(input));
            let source = Source::new(&input.input, opened.file(), mode)?;
            let (mut recording, mut records) = opened.read(input.search_paths()?)?;
            input.show_progress(&records);
            let request = self.request(&mut recording, &mut records, Purpose::Analysis)?;
            anyhow::Ok(dataset.add(&source, &recording, records, &request)?)
        };
        export().with_context(|| input.failure())
    }

    /// Also has the recording's hardware trace decoded.
    fn request(
        &self,
        recording: &mut Recording,
        records: &mut Records,
        purpose: Purpose,
    ) -> anyhow::Result<Request> {
        self.itrace
            .apply(recording, records, Usual::STACKS, purpose)?;
        let events = self.event.as_deref();
        Ok(Request {
            events: events.map(|name| recording.find_events(name)).transpose()?,
            scope: (self.selection).scope(recording, self.search.threads(), true)?,
            filters: self.selection.filters(),
            inlines: self.selection.inlines(),
        })
    }
}
