//! `corescope diff`

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use corescope_perfdata::Records;
use corescope_profile::diff::{Criteria, Diff, EventPair, Run, SIDES};
use corescope_profile::{Purpose, Recording};
use corescope_view::{self as view, DiffLayout};

use crate::args::input::{InputArgs, SearchArgs};
use crate::args::itrace::{ItraceArgs, Usual};
use crate::args::output;
use crate::args::selection::{SelectionArgs, percentage};
use crate::print;

const PERCENT_LIMIT: f64 = 0.5;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Tables of functions and stacks
    Text,
    /// One JSON object
    Json,
    /// A differential flame graph, in one page that works offline
    Html,
    /// One line for each stack, with both counts, for flame graph tools
    Folded,
}

#[derive(clap::Args)]
// perf's `diff` has these letters, unlike its other commands.
#[command(mut_arg("comms", |it| it.short('C')), mut_arg("cpu", |it| it.short(None)))]
pub struct Args {
    /// The recording or archive from before; given alone, the one from after [default: perf.data.old]
    #[arg(value_name = "A")]
    first: Option<PathBuf>,
    /// The one from after; - is standard input [default: perf.data]
    #[arg(value_name = "B")]
    second: Option<PathBuf>,
    /// [default: text, or what the name of -o ends in]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Where to write; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Only this event [default: all that both have]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
    /// Compare shares of each recording, for runs that did different amounts of work
    #[arg(long)]
    shares: bool,
    /// List functions with what their callees took
    #[arg(long, conflicts_with = "stacks")]
    children: bool,
    /// List stacks instead of functions
    #[arg(long)]
    stacks: bool,
    /// Leave out unmarked rows below this percentage of both recordings [default: 0.5]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    percent_limit: Option<f64>,
    /// Mark no change that is smaller, as two runs differ by more than their sampling [default: 5]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    min_change: Option<f64>,
    /// How sure it is that sampling noise marks no row of a table [default: 95]
    #[arg(long, value_name = "PERCENT", value_parser = confidence)]
    confidence: Option<f64>,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    itrace: ItraceArgs,
    #[command(flatten)]
    search: SearchArgs,
}

fn confidence(text: &str) -> Result<f64, &'static str> {
    let number = percentage(text).ok();
    (number.filter(|number| (50.0..100.0).contains(number)))
        .ok_or("give a percentage from 50 to under 100, such as 99")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let format = args.format()?;
    let inputs = args.inputs()?;
    let diff = args.compare(&inputs, format)?;
    print::warnings(&diff.warnings);
    if format == Format::Folded && diff.events.len() > 1 {
        let name = view::printable(&diff.events[0].event.names[0]);
        print::note(&format!("writing {name} only; choose another with -e"));
    }
    if format == Format::Folded {
        let scales = SIDES.iter().zip(diff.events[0].scales);
        for (side, scale) in scales.filter(|it| it.1 != 1.0) {
            print::note(&format!("the counts of {side} are scaled by {scale:.2}"));
        }
    }
    let layout = DiffLayout {
        paths: inputs
            .each_ref()
            .map(|input| input.input.display().to_string()),
        children: args.children,
        stacks: args.stacks,
        percent_limit: args.percent_limit.unwrap_or(PERCENT_LIMIT),
    };
    print::buffered(output::create(&args.output, &inputs)?, |out| match format {
        Format::Text => view::write_diff(&diff, &layout, out),
        Format::Json => view::write_diff_json(&diff, &layout, out),
        Format::Html => view::write_diff_page(&diff, &layout, out),
        Format::Folded => view::write_diff_folded(&diff, &diff.events[0], out),
    })?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    /// Refuses the flags that the format would ignore.
    fn format(&self) -> anyhow::Result<Format> {
        ensure!(
            (self.output.to_str()).is_none_or(|it| it.parse::<u32>().is_err()),
            "-o names the output file, and not perf's order; for a file of that name, write ./ before it"
        );
        let ending = self.output.extension().unwrap_or_default();
        let format = match (self.format, ending.to_ascii_lowercase().to_str()) {
            (_, Some("gz")) => bail!("diff does not compress; drop .gz, or pipe it through gzip"),
            (Some(format), _) => format,
            _ if self.json => Format::Json,
            (_, Some("json")) => Format::Json,
            (_, Some("html" | "htm")) => Format::Html,
            (_, Some("folded")) => Format::Folded,
            (_, Some("svg")) => bail!("the flame graph is a page; name it as in -o diff.html"),
            _ => Format::Text,
        };
        ensure!(
            format == Format::Text || !(self.children || self.stacks),
            "--children and --stacks choose a table of text; the other formats need neither"
        );
        ensure!(
            matches!(format, Format::Text | Format::Json) || self.percent_limit.is_none(),
            "--percent-limit is for text and JSON; drop it"
        );
        ensure!(
            format != Format::Folded || self.min_change.or(self.confidence).is_none(),
            "folded stacks have no verdicts; drop --min-change and --confidence"
        );
        ensure!(
            format != Format::Html || self.output != *"-" || !std::io::stdout().is_terminal(),
            "a page is not for a terminal; name a file, as in -o diff.html"
        );
        Ok(format)
    }

    fn inputs(&self) -> anyhow::Result<[InputArgs; 2]> {
        let paths = match (self.first.as_deref(), self.second.as_deref()) {
            (Some(a), Some(b)) => [a, b],
            (b, _) => [
                Path::new("perf.data.old"),
                b.unwrap_or(Path::new("perf.data")),
            ],
        };
        ensure!(
            paths != ["-", "-"],
            "standard input has only one recording; name a file for the other"
        );
        let inputs = paths.map(|path| self.search.for_path(path));
        for input in &inputs {
            ensure!(
                input.input == *"-" || input.input.try_exists().unwrap_or(true),
                "{}: there is no such file; run 'corescope record' before and after, or name both as in 'corescope diff A B'",
                input.failure()
            );
            if self.output != *"-" {
                input.protect_from(&self.output)?;
            }
        }
        if self.output != *"-" {
            output::protect_recordings(&self.output)?;
        }
        Ok(inputs)
    }

    fn open(&self, input: &InputArgs) -> anyhow::Result<(Recording, Records)> {
        let (mut recording, mut records) = input.open()?;
        (self.itrace)
            .apply(
                &mut recording,
                &mut records,
                Usual::STACKS,
                Purpose::Analysis,
            )
            .with_context(|| input.failure())?;
        Ok((recording, records))
    }

    fn compare(&self, inputs: &[InputArgs; 2], format: Format) -> anyhow::Result<Diff> {
        let (a, records_of_a) = self.open(&inputs[0])?;
        let (b, records_of_b) = self.open(&inputs[1])?;
        let (events, mut warnings) = EventPair::find([&a, &b], self.event.as_deref())?;
        let have_stacks = EventPair::have_stacks(&events);
        if let Some(side) = have_stacks.iter().position(|has| !has) {
            let lack = format!("{} has no stacks", SIDES[side]);
            ensure!(
                !self.children && !self.stacks,
                "{lack}; record both with -g"
            );
            if have_stacks[1 - side] || matches!(format, Format::Html | Format::Folded) {
                warnings.push(format!(
                    "{lack}, so only functions are compared; record both with -g"
                ));
            }
        }
        let (filters, inlines) = (self.selection.filters(), self.selection.inlines());
        let read = |input: &InputArgs, recording, records| {
            let stacks = have_stacks == [true; 2];
            let scope = self.selection.scope(recording, input.threads(), stacks)?;
            input.show_progress(&records);
            anyhow::Ok(Run::read(recording, records, &scope, &filters, inlines)?)
        };
        let runs = [
            read(&inputs[0], &a, records_of_a).with_context(|| inputs[0].failure())?,
            read(&inputs[1], &b, records_of_b).with_context(|| inputs[1].failure())?,
        ];
        let usual = Criteria::default();
        let criteria = Criteria {
            by_share: self.shares,
            confidence: self.confidence.map_or(usual.confidence, |it| it / 100.0),
            min_change: self.min_change.map_or(usual.min_change, |it| it / 100.0),
        };
        let mut diff = Diff::new(runs, events, &filters, criteria)?;
        diff.warnings.splice(..0, warnings);
        Ok(diff)
    }
}
