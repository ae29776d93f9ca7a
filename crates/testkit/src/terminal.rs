//! A real terminal with a shell in it: tmux, on a server of its own.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::{have, stdout_of};

const PATIENCE: Duration = Duration::from_secs(60);

/// Dash neither edits lines nor repairs the terminal's modes, so it hides nothing.
pub struct Terminal {
    files: TempDir,
}

impl Terminal {
    /// `folder` is the shell's home and its working folder. Without tmux, the skip has been announced.
    pub fn new(folder: &Path, columns: u16, lines: u16) -> Option<Self> {
        let files = have(&["tmux", "dash"]).then(|| TempDir::new().unwrap())?;
        let this = Self { files };
        let mut server = this.tmux();
        server
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        server.env("HOME", folder).env("LC_ALL", "C.UTF-8");
        server.env("FILES", this.files.path()).current_dir(folder);
        server.args([
            "new-session",
            "-d",
            "-x",
            &columns.to_string(),
            "-y",
            &lines.to_string(),
        ]);
        stdout_of(server.args(["env", "PS1=$ ", "dash", "-i"]));
        this.ask(&[
            "pipe-pane",
            &format!("cat >'{}/written'", this.files.path().display()),
        ]);
        this.wait_for("$");
        this.run("stty -g >$FILES/modes; printf '\\033[H\\033[J'");
        Some(this)
    }

    fn tmux(&self) -> Command {
        let mut command = Command::new("tmux");
        command
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(self.files.path().join("socket"));
        command
    }

    fn ask(&self, arguments: &[&str]) -> String {
        stdout_of(self.tmux().args(arguments))
    }

    fn file(&self, name: &str) -> String {
        let bytes = fs::read(self.files.path().join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// One of tmux's formats, such as `#{pane_title}`.
    pub fn state(&self, format: &str) -> String {
        self.ask(&["display-message", "-p", format]).trim().into()
    }

    /// Keys by tmux's names, with spaces between them.
    pub fn press(&self, keys: &str) -> &Self {
        stdout_of(self.tmux().args(["send-keys", "--"]).args(keys.split(' ')));
        self
    }

    pub fn enter(&self, line: &str) -> &Self {
        self.ask(&["send-keys", "-l", "--", &format!("{line}\r")]);
        self
    }

    pub fn resize(&self, columns: u16, lines: u16) {
        self.ask(&[
            "resize-window",
            "-x",
            &columns.to_string(),
            "-y",
            &lines.to_string(),
        ]);
        // tmux tells the program later.
        let size =
            || stdout_of(Command::new("stty").args(["size", "-F", &self.state("#{pane_tty}")]));
        self.wait_until("its new size", |_| size() == format!("{lines} {columns}\n"));
    }

    /// Types a command, which has ended or stopped once there is a [`status`](Self::status).
    pub fn start(&self, command: &str) -> &Self {
        let _ = fs::remove_file(self.files.path().join("status"));
        self.enter(&format!("{command}; echo $? >$FILES/status"))
    }

    #[track_caller]
    pub fn status(&self) -> i32 {
        self.wait_until("the command's end", |_| self.file("status").ends_with('\n'));
        self.file("status").trim().parse().unwrap()
    }

    #[track_caller]
    pub fn run(&self, command: &str) -> i32 {
        self.start(command).status()
    }

    pub fn screen(&self) -> String {
        self.ask(&["capture-pane", "-p"])
    }

    /// With the escape sequences of its colours and other attributes.
    pub fn styled_screen(&self) -> String {
        self.ask(&["capture-pane", "-p", "-e"])
    }

    /// All that the terminal has been sent. The shell must be waiting for a command.
    #[track_caller]
    pub fn written(&self) -> String {
        let mark = format!("mark {}.", self.file("written").len());
        self.run(&format!(": {mark}"));
        self.wait_until("its log", |_| self.file("written").contains(&mark));
        self.file("written")
    }

    /// Returns the first screen that passes.
    #[track_caller]
    pub fn wait_until(&self, what: &str, passes: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        loop {
            let screen = self.screen();
            if passes(&screen) {
                return screen;
            }
            assert!(
                started.elapsed() < PATIENCE,
                "waited for {what}, and see:\n{screen}"
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// A run of spaces counts as one, and as none at the start of a line.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        let squeezed = |screen: &str| {
            let line = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
            screen.lines().map(line).collect::<String>()
        };
        squeezed(&self.wait_until(&format!("\n{text}\n"), |screen| {
            squeezed(screen).contains(text)
        }))
    }

    /// The first screen, a cursor, wrapping lines and the modes of the start.
    #[track_caller]
    pub fn assert_restored(&self) {
        let flags = || self.state("#{alternate_on}#{cursor_flag}#{wrap_flag}");
        self.wait_until("the first screen", |_| flags() == "011");
        let modes =
            || stdout_of(Command::new("stty").args(["-g", "-F", &self.state("#{pane_tty}")]));
        self.wait_until("the first modes", |_| modes() == self.file("modes"));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.tmux().arg("kill-server").output();
    }
}
