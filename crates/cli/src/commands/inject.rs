//! `corescope inject`

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use corescope_profile::{Error, Purpose, rewrite};

use crate::args::input::InputArgs;
use crate::args::itrace::{ItraceArgs, Usual};
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    /// The clean recording; an existing one becomes FILE.old, and - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Keep only the samples that --itrace makes, with the threads and mappings that they need
    #[arg(long, requires = "itrace")]
    strip: bool,
    #[command(flatten)]
    itrace: ItraceArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let input = &args.input;
    input.protect_parts_from(&args.output)?;
    let mut source = input.source()?;
    let (mut recording, mut records) = source
        .read(input.search_paths()?)
        .with_context(|| input.failure())?;
    if args.itrace.is_given() {
        let usual = Usual {
            coresight: "ibe",
            intel_pt: "ibxwpoe",
            arm_spe: "fmtbaMie",
        };
        (args.itrace).apply(&mut recording, &mut records, usual, Purpose::File)?;
    } else {
        input.refuse_search("without --itrace, inject only copies")?;
    }
    input.show_progress(&records);
    let rewritten = rewrite(&recording, records, args.strip, input.threads(), |header| {
        Ok(corescope_record::create_output(&args.output, header, None)?.0)
    });
    let rewritten = match rewritten {
        Err(Error::Output(error)) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            let output = if args.output == *"-" {
                "standard output".into()
            } else {
                args.output.display().to_string()
            };
            return Err(anyhow!(
                "cannot write {output}: {error}; name another file with -o"
            ));
        }
        result => result.with_context(|| input.failure())?,
    };
    // A binary that is newer than the input was not recorded, and the output must say so too.
    if let Some(time) = source.written_at()
        && args.output != *"-"
        && args.output.is_file()
        && let Err(error) = File::open(&args.output).and_then(|file| file.set_modified(time))
    {
        print::note(&format!(
            "cannot give the output the time of the input: {error}"
        ));
    }
    print::warnings(&rewritten.warnings);
    print::note(&format!("wrote {} samples", rewritten.samples));
    Ok(ExitCode::SUCCESS)
}
