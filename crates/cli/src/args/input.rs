//! Which recording to read, and where its binaries are.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::ops::{Deref, DerefMut};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use corescope_archive::{Input, is_part_of};
use corescope_perfdata::Records;
use corescope_profile::Recording;
use corescope_symbols::SearchPaths;

use super::is_same_file;
use crate::progress;

/// Beyond this, the one thread that orders the records is the limit.
const MOST_DEFAULT_THREADS: usize = 8;

/// What `--threads` means, given or not.
pub fn workers(threads: Option<u16>) -> NonZeroUsize {
    let available = || {
        std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MOST_DEFAULT_THREADS)
    };
    NonZeroUsize::new(threads.map_or_else(available, usize::from)).unwrap_or(NonZeroUsize::MIN)
}

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// The recording, or an archive of one; - is standard input, the default in a pipeline
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    pub input: PathBuf,
    #[command(flatten)]
    search: SearchArgs,
}

impl Deref for InputArgs {
    type Target = SearchArgs;

    fn deref(&self) -> &SearchArgs {
        &self.search
    }
}

impl DerefMut for InputArgs {
    fn deref_mut(&mut self) -> &mut SearchArgs {
        &mut self.search
    }
}

// All but the recording's name, for commands that read several.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct SearchArgs {
    /// Read a file that another user owns
    #[arg(short, long)]
    force: bool,
    /// Look for binaries only under this folder
    #[arg(long, value_name = "DIR")]
    pub symfs: Option<PathBuf>,
    /// The recorded kernel's symbols, as in /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,
    /// The recorded kernel's image
    #[arg(short = 'k', long, value_name = "FILE")]
    pub vmlinux: Option<PathBuf>,
    /// How many workers analyse it [default: one for each CPU, up to 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl SearchArgs {
    pub fn for_path(&self, path: &Path) -> InputArgs {
        InputArgs {
            input: path.to_owned(),
            search: self.clone(),
        }
    }

    /// For a run of a command that would do nothing with them.
    pub fn refuse_search(&self, reason: &str) -> anyhow::Result<()> {
        let paths = [&self.symfs, &self.kallsyms, &self.vmlinux];
        ensure!(
            paths.iter().all(|path| path.is_none()) && self.threads.is_none(),
            "{reason}; drop --symfs, --kallsyms, --vmlinux and --threads"
        );
        Ok(())
    }

    pub fn threads(&self) -> NonZeroUsize {
        workers(self.threads)
    }

    pub fn search_paths(&self) -> anyhow::Result<SearchPaths> {
        for (flag, path) in [
            ("--symfs", &self.symfs),
            ("--kallsyms", &self.kallsyms),
            ("--vmlinux", &self.vmlinux),
        ] {
            if let Some(path) = path {
                path.metadata()
                    .with_context(|| format!("cannot use {flag} {}", path.display()))?;
            }
        }
        Ok(SearchPaths {
            symfs: self.symfs.clone(),
            kallsyms: self.kallsyms.clone(),
            vmlinux: self.vmlinux.clone(),
            ..SearchPaths::user()
        })
    }
}

impl InputArgs {
    /// A recording that this process has just written.
    pub fn own(path: &Path, threads: Option<u16>) -> Self {
        let mut input = Self::plain(path, true);
        input.threads = threads;
        input
    }

    /// For a command that needs no binaries.
    pub fn plain(path: &Path, force: bool) -> Self {
        let search = SearchArgs {
            force,
            ..SearchArgs::default()
        };
        search.for_path(path)
    }

    pub fn open(&self) -> anyhow::Result<(Recording, Records)> {
        let paths = self.search_paths()?;
        let (recording, records) = self.source()?.read(paths).with_context(|| self.failure())?;
        self.show_progress(&records);
        Ok((recording, records))
    }

    pub fn show_progress(&self, records: &Records) {
        if !self.may_be_live() {
            progress::follow(records);
        }
    }

    /// A command that is still being recorded shares the terminal, and a bar would garble its output.
    fn may_be_live(&self) -> bool {
        self.input == *"-" && !self.path().is_file()
    }

    fn path(&self) -> &Path {
        match self.input == *"-" {
            true => Path::new("/dev/stdin"),
            false => &self.input,
        }
    }

    /// Whether every user may read the recording.
    pub fn is_public(&self) -> bool {
        let file = match self.path().is_dir() {
            true => self.path().join("data"),
            false => self.path().to_owned(),
        };
        file.metadata()
            .is_ok_and(|it| it.is_file() && it.mode() & 0o004 != 0)
    }

    /// Refuses an output that would destroy the recording.
    pub fn protect_from(&self, output: &Path) -> anyhow::Result<()> {
        ensure!(
            !(output.is_file() && is_same_file(output, self.path())),
            "-o names the recording itself; name another file"
        );
        self.protect_parts_from(output)
    }

    /// Refuses an output that is, or would become, a part of a `perf record --threads` folder.
    pub fn protect_parts_from(&self, output: &Path) -> anyhow::Result<()> {
        ensure!(
            !is_part_of(output, self.path()),
            "-o names a part of the recording itself; name another file"
        );
        Ok(())
    }

    pub fn failure(&self) -> String {
        match self.input == *"-" {
            true => String::from("cannot read standard input"),
            false => format!("cannot read {}", self.input.display()),
        }
    }

    pub fn source(&self) -> anyhow::Result<Input> {
        if !self.may_be_live() {
            progress::start();
        }
        self.checked_source().with_context(|| self.failure())
    }

    fn checked_source(&self) -> anyhow::Result<Input> {
        if self.input == *"-" {
            ensure!(
                !io::stdin().is_terminal(),
                "it is a terminal; pipe a recording in, or name one with -i"
            );
            return Ok(Input::from_file(
                io::stdin().as_fd().try_clone_to_owned()?.into(),
            )?);
        }
        let owner = match self.input.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                bail!(
                    "there is no such file; make one with 'corescope record', or name one with -i (- is standard input)"
                )
            }
            metadata => metadata?.uid(),
        };
        // A recording names files for us to open.
        let is_trusted = owner == 0 || owner == rustix::process::geteuid().as_raw();
        ensure!(
            self.force || is_trusted,
            "another user owns it; add -f if you trust them"
        );
        Ok(Input::open(&self.input)?)
    }
}
