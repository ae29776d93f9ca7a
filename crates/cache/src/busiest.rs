//! Which processes are worth an RMID: those that use a CPU, as only they can fill a cache.

use std::collections::HashMap;

use corescope::internal::TaskState;

/// How much of its earlier score a process keeps at each interval.
const MEMORY: f64 = 0.7;
/// A newcomer starts with an empty RMID, so it has to be this much busier to take a row.
const ADVANTAGE: f64 = 2.0;

#[derive(Default)]
pub struct Busiest {
    /// By process and start time: its CPU time so far, and its score.
    seen: HashMap<(u32, u64), (u64, f64)>,
    chosen: Vec<u32>,
    has_looked: bool,
}

fn processes() -> impl Iterator<Item = (u32, TaskState)> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let all = pids.filter_map(|pid| Some((pid, TaskState::of(pid)?)));
    all.filter(|(pid, state)| !state.is_kernel_thread && *pid != std::process::id())
}

impl Busiest {
    /// At most `most`, by their CPU time since the calls before. The first call only takes note.
    pub fn choose(&mut self, most: usize) -> &[u32] {
        self.rank(processes(), most)
    }

    fn rank(&mut self, now: impl Iterator<Item = (u32, TaskState)>, most: usize) -> &[u32] {
        let (mut seen, mut ranked) = (HashMap::new(), Vec::new());
        for (pid, state) in now {
            let unseen = (if self.has_looked { 0 } else { state.cpu_time }, 0.0);
            let (before, score) = self
                .seen
                .get(&(pid, state.started))
                .copied()
                .unwrap_or(unseen);
            let score = MEMORY * score + state.cpu_time.saturating_sub(before) as f64;
            seen.insert((pid, state.started), (state.cpu_time, score));
            match self.chosen.contains(&pid) {
                true => ranked.push((score * ADVANTAGE, pid)),
                false if score >= 1.0 => ranked.push((score, pid)),
                false => {}
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.chosen = ranked.into_iter().take(most).map(|(_, pid)| pid).collect();
        (self.seen, self.has_looked) = (seen, true);
        &self.chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_goes_only_to_a_much_busier_process() {
        let mut busiest = Busiest::default();
        let mut rank = |times: [u64; 3]| {
            let state = |cpu_time| TaskState {
                is_zombie: false,
                is_kernel_thread: false,
                started: 1,
                cpu_time,
            };
            busiest.rank((1..).zip(times.map(state)), 1).to_vec()
        };
        assert!(rank([9000, 0, 0]).is_empty());
        assert_eq!(rank([9000, 50, 0]), [2]);
        assert_eq!(rank([9000, 100, 100]), [2]);
        assert_eq!(rank([9000, 100, 200]), [3]);
    }
}
