//! A whole `stat` run: start, wait, read and print.

use std::time::{Duration, Instant};

use corescope::internal::online_cpus;
use corescope_workload::{End, Exit, Launch, Target, Watch};

use crate::repeat::Runs;
use crate::{Counters, Error, Output, Request, Table};

pub struct Session {
    pub request: Request,
    pub command: Option<Launch>,
    /// How long to wait before counting.
    pub delay: Duration,
    pub interval: Option<Duration>,
    /// At least 1.
    pub runs: u32,
}

/// One run of the command.
struct Outcome {
    /// The whole run or, with intervals, the last of them.
    table: Table,
    end: End,
    exit: Option<Exit>,
}

impl Session {
    /// Counts and prints. Returns how the command ended, in its last run.
    pub fn run(&self, output: &mut Output) -> Result<Option<Exit>, Error> {
        self.check()?;
        self.request.check_metrics()?;
        let mut watch = Watch::new(&self.request.target)?;
        let mut last = self.run_once(&mut watch, output)?;
        if self.runs > 1 && last.end == End::Finished {
            let mut runs = Runs::default();
            runs.add(std::mem::take(&mut last.table));
            for _ in 1..self.runs {
                last = self.run_once(&mut watch, output)?;
                // A run that was cut short would spoil the mean.
                if last.end != End::Finished {
                    break;
                }
                runs.add(std::mem::take(&mut last.table));
            }
            last.table = runs.mean();
        }
        output.print(&last.table, &self.subject())?;
        Ok(last.exit)
    }

    fn check(&self) -> Result<(), Error> {
        let refusal = match self.request.target {
            _ if self.runs > 1 && self.command.is_none() => {
                "-r repeats a command; give one after --"
            }
            Target::Tasks { .. } if self.runs > 1 => {
                "-r needs the same threads in every run; drop -p and -t"
            }
            Target::Cpus(_) if !self.request.inherit => {
                "-i is for commands, -p and -t; CPUs count every task"
            }
            _ => return Ok(()),
        };
        Err(Error::Usage(refusal.to_owned()))
    }

    fn run_once(&self, watch: &mut Watch, output: &mut Output) -> Result<Outcome, Error> {
        let paused = self.command.as_ref().map(Launch::spawn).transpose()?;
        let at_once = self.delay.is_zero();
        let mut counters = Counters::open(&self.request, paused.as_ref(), at_once)?;
        if at_once {
            counters.enable()?;
        }
        let mut start = Instant::now();
        if let Some(paused) = paused {
            watch.start(paused)?;
        }
        if !at_once && watch.wait(start.checked_add(self.delay))?.is_none() {
            counters.enable()?;
            start = Instant::now();
        }
        let printed = self.print_intervals(&mut counters, start, watch, output)?;
        let end = match printed {
            // With nobody reading and no command to see out, nothing is left to do.
            None if self.command.is_none() => End::Finished,
            _ => watch.wait(None)?.unwrap_or(End::Finished),
        };
        let exit = watch.finish()?;
        let elapsed = start.elapsed();
        counters.disable()?;
        // The command's user and system time belong to no single interval.
        let times = exit.filter(|_| self.interval.is_none());
        let mut table = counters.read(elapsed - printed.unwrap_or_default(), times)?;
        table.timestamp = self.interval.map(|_| elapsed);
        Ok(Outcome { table, end, exit })
    }

    /// Prints whole intervals until the end. Returns the time that they cover, or `None` if the
    /// reader has gone.
    fn print_intervals(
        &self,
        counters: &mut Counters,
        start: Instant,
        watch: &mut Watch,
        output: &mut Output,
    ) -> Result<Option<Duration>, Error> {
        let mut printed = Duration::ZERO;
        while let Some(interval) = self.interval {
            // Deadlines are multiples of the interval, so that lateness does not add up.
            let late = Duration::from_nanos((printed.as_nanos() % interval.as_nanos()) as u64);
            if watch
                .wait(start.checked_add(printed - late + interval))?
                .is_some()
            {
                break;
            }
            let now = start.elapsed();
            let mut table = counters.read(now - printed, None)?;
            (table.timestamp, printed) = (Some(now), now);
            if !output.print(&table, "")? {
                return Ok(None);
            }
        }
        Ok(Some(printed))
    }

    fn subject(&self) -> String {
        let list = |ids: &[u32]| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        match &self.request.target {
            Target::Command => format!(
                "'{}'",
                self.command
                    .as_ref()
                    .map(Launch::command_line)
                    .unwrap_or_default()
            ),
            Target::Tasks { pids, tids } if tids.is_empty() => {
                format!("process id '{}'", list(pids))
            }
            Target::Tasks { pids, tids } if pids.is_empty() => {
                format!("thread id '{}'", list(tids))
            }
            Target::Tasks { pids, tids } => {
                format!("process id '{}' and thread id '{}'", list(pids), list(tids))
            }
            Target::Cpus(cpus) if *cpus == online_cpus() => "'system wide'".to_owned(),
            Target::Cpus(cpus) => format!("'CPU(s) {}'", list(cpus)),
        }
    }
}
