//! A whole run: start, and read and show at each interval.

use std::io::{self, ErrorKind, Write};
use std::time::{Duration, Instant};

use corescope_tui::{Board, Tty};
use corescope_view::printable;
use corescope_workload::{Exit, Launch, Paused, Target, Watch};

use crate::line::Line;
use crate::records::{CSV_HEADING, csv, json};
use crate::roster::Roster;
use crate::table::{Order, Table};
use crate::{Choice, Error};

/// How often a live table looks for keys, and for a change of its size.
const KEY_INTERVAL: Duration = Duration::from_millis(50);
const PRINTED_WIDTH: usize = 100;
const KEYS: &str = "Sort by (o)ccupancy, (b)andwidth or (i)PC   (q)uit";

pub enum Layout {
    /// One table that takes the screen.
    Live(Tty),
    /// One table after another.
    Tables,
    Csv,
    Json,
}

pub struct Session {
    pub choice: Choice,
    /// It is the target if there is no other, and otherwise sets the duration.
    pub command: Option<Launch>,
    pub interval: Duration,
    /// Stop after so many intervals.
    pub count: Option<u64>,
    pub per_domain: bool,
}

enum Screen {
    Live(Board),
    Tables,
    Csv,
    Json,
}

struct Run {
    roster: Roster,
    screen: Screen,
    lines: Vec<Line>,
    time: Duration,
    order: Order,
    announced: usize,
}

impl Session {
    /// `announce` gets each note once. Returns how the command ended.
    pub fn run(self, layout: Layout, announce: impl Fn(&str)) -> Result<Option<Exit>, Error> {
        let Choice { pids, tids, .. } = self.choice.clone();
        let only_tasks = Choice {
            pids: Vec::new(),
            tids: Vec::new(),
            ..self.choice.clone()
        };
        let ends_with_tasks = only_tasks.is_empty() && !self.choice.is_empty();
        let target = if ends_with_tasks {
            Target::Tasks { pids, tids }
        } else {
            Target::Command
        };
        let mut watch = Watch::new(&target)?;
        let paused = self.command.as_ref().map(Launch::spawn).transpose()?;
        let mut run = Run {
            roster: Roster::open(self.choice.clone(), paused.as_ref().map(Paused::pid))?,
            screen: match layout {
                Layout::Live(tty) => Screen::Live(Board::start(tty)?),
                Layout::Tables => Screen::Tables,
                Layout::Csv => Screen::Csv,
                Layout::Json => Screen::Json,
            },
            lines: Vec::new(),
            time: Duration::ZERO,
            order: Order::Occupancy,
            announced: 0,
        };
        if let Some(paused) = paused {
            watch.start(paused)?;
        }
        let result = self.follow(&mut run, &mut watch, &announce);
        // The live table had the screen, and with it the notes.
        run.screen = Screen::Tables;
        run.announce(&announce);
        drop(run);
        match result {
            Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe => {}
            result => result?,
        }
        Ok(watch.finish()?)
    }

    fn follow(
        &self,
        run: &mut Run,
        watch: &mut Watch,
        announce: &impl Fn(&str),
    ) -> Result<(), Error> {
        if let Screen::Csv = run.screen {
            print(CSV_HEADING)?;
        }
        let start = Instant::now();
        let mut due = start;
        for _ in 0..self.count.unwrap_or(u64::MAX) {
            // After a pause, such as Ctrl-Z, the intervals that were missed are not made up.
            due = (due + self.interval).max(Instant::now());
            let goes_on = run.wait(watch, due)?;
            (run.lines, run.time) = (run.roster.read(self.per_domain), start.elapsed());
            run.show()?;
            run.announce(announce);
            if !goes_on {
                break;
            }
            run.roster.update();
        }
        Ok(())
    }
}

fn print(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes())
}

impl Run {
    /// `false` if the run is over.
    fn wait(&mut self, watch: &mut Watch, due: Instant) -> Result<bool, Error> {
        while let Screen::Live(board) = &mut self.screen {
            for key in board.keys() {
                match key.to_ascii_lowercase() {
                    b'o' => self.order = Order::Occupancy,
                    b'b' => self.order = Order::Bandwidth,
                    b'i' => self.order = Order::Ipc,
                    b'q' => return Ok(false),
                    _ => {}
                }
            }
            self.show()?;
            let soon = Instant::now() + KEY_INTERVAL;
            if soon >= due || watch.wait(Some(soon))?.is_some() {
                break;
            }
        }
        Ok(watch.wait(Some(due))?.is_none())
    }

    fn show(&mut self) -> io::Result<()> {
        let table = Table {
            lines: &self.lines,
            time: self.time,
            caches: self.roster.caches(),
            order: self.order,
        };
        let each = |render: fn(&Line, Duration) -> String| {
            print(
                &self
                    .lines
                    .iter()
                    .map(|line| render(line, self.time))
                    .collect::<String>(),
            )
        };
        match &mut self.screen {
            Screen::Live(board) => {
                let notes = self
                    .roster
                    .notes()
                    .iter()
                    .filter_map(|note| note.lines().next());
                let notes = notes.map(|note| printable(note).into_owned());
                let footer: Vec<_> = notes.rev().take(3).chain([KEYS.to_owned()]).collect();
                board.draw(&table.render(board.width()), &footer)
            }
            Screen::Tables => print(&(table.render(PRINTED_WIDTH).join("\n") + "\n\n")),
            Screen::Csv => each(csv),
            Screen::Json => each(json),
        }
    }

    fn announce(&mut self, announce: &impl Fn(&str)) {
        if !matches!(self.screen, Screen::Live(_)) {
            let notes = &self.roster.notes()[self.announced..];
            notes.iter().for_each(|note| announce(note));
            self.announced += notes.len();
        }
    }
}
