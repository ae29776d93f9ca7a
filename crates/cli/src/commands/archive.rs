//! `corescope archive`

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use corescope_archive::{Error, Stored, pack};
use corescope_files::Draft;

use crate::args::input::InputArgs;
use crate::args::output::refuse_to_replace;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    /// The archive; - is standard output [default: the recording's name, with .tar.zst]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let recording = &args.input.input;
    let output = args.output.unwrap_or_else(|| match *recording == *"-" {
        true => PathBuf::from("perf.data.tar.zst"),
        false => recording.with_added_extension("tar.zst"),
    });
    let (paths, input) = (args.input.search_paths()?, args.input.source()?);
    let write = |out: &std::fs::File| {
        pack(input, paths, args.input.threads(), out).map_err(|error| match error {
            Error::Output(_) => anyhow::Error::new(error),
            _ => anyhow::Error::new(error).context(args.input.failure()),
        })
    };
    let cannot_create = || format!("cannot create {}", output.display());
    let packed = if output == *"-" {
        let out = print::raw_stdout()?;
        ensure!(
            !out.is_terminal(),
            "standard output is a terminal; name a file with -o"
        );
        write(&out)?
    } else if output.metadata().is_ok_and(|it| !it.is_file()) {
        write(&std::fs::File::create(&output).with_context(cannot_create)?)?
    } else {
        args.input.protect_from(&output)?;
        refuse_to_replace(&output, &[Stored::Recording])?;
        // An earlier archive stays until this one is whole.
        let draft = Draft::beside(&output, 0o600).with_context(cannot_create)?;
        let packed = write(draft.file())?;
        draft.file().sync_all().with_context(cannot_create)?;
        draft.finish(&output).with_context(cannot_create)?;
        packed
    };
    print::warnings(&packed.warnings);
    print::note(&format!(
        "packed the recording and {} files into {}",
        packed.files,
        output.display()
    ));
    Ok(ExitCode::SUCCESS)
}
