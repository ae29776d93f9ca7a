//! The chain of dependent regions that takes longest.

use super::Regions;

impl Regions {
    /// Whether the dependency ended first. Such links cannot form a cycle.
    pub(super) fn is_waited_for(&self, (instance, dependency): (usize, usize)) -> bool {
        self.instances[dependency].is_finished && self.rank(dependency) < self.rank(instance)
    }

    fn rank(&self, instance: usize) -> (u64, u64, usize) {
        let region = &self.instances[instance];
        (region.end, region.start, instance)
    }

    /// How long an instance went on once a dependency had ended: before that, it may have waited.
    fn time_after(&self, instance: usize, dependency: Option<usize>) -> u64 {
        let region = &self.instances[instance];
        let ready = dependency.map_or(0, |dependency| self.instances[dependency].end);
        region.end.saturating_sub(region.start.max(ready))
    }

    /// The time that the regions of a path take, without the gaps and overlaps between them.
    pub fn path_time(&self, path: &[usize]) -> u64 {
        let before = [None].into_iter().chain(path.iter().copied().map(Some));
        path.iter()
            .zip(before)
            .map(|(&instance, dependency)| self.time_after(instance, dependency))
            .sum()
    }

    /// The linked instances with the longest [`path_time`](Self::path_time), earliest first.
    pub fn critical_path(&self) -> Vec<usize> {
        let mut links: Vec<_> = self
            .links
            .iter()
            .copied()
            .filter(|link| self.is_waited_for(*link))
            .collect();
        links.sort_unstable_by_key(|&(instance, dependency)| {
            (self.rank(instance), self.rank(dependency))
        });
        // For each instance with dependencies: the longest time up to its end, and the way there.
        let mut best: Vec<Option<(u64, usize)>> = vec![
            None;
            if links.is_empty() {
                0
            } else {
                self.instances.len()
            }
        ];
        let mut last = None;
        for (instance, dependency) in links {
            let before = best[dependency]
                .map_or_else(|| self.time_after(dependency, None), |(time, _)| time);
            let time = before.saturating_add(self.time_after(instance, Some(dependency)));
            if best[instance].is_none_or(|(longest, _)| time >= longest) {
                best[instance] = Some((time, dependency));
            }
            if last.is_none_or(|(longest, _)| time >= longest) {
                last = Some((time, instance));
            }
        }
        let step_back = |&instance: &usize| best[instance].map(|(_, dependency)| dependency);
        let mut path: Vec<usize> =
            std::iter::successors(last.map(|(_, instance)| instance), step_back).collect();
        path.reverse();
        path
    }
}
