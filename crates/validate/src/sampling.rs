//! Running a loop until it has given enough samples.

use std::time::Duration;

use corescope::perfdata::Sample;
use corescope::{Record, Sampler, Sampling};
use rustix::time::{ClockId, clock_gettime};

use crate::outcome::{Comparison, Outcome, Unchecked, value_of};

/// In cycles or nanoseconds. AMD's IBS needs a multiple of 16; the other factor is a prime, so
/// that samples do not keep in step with a loop.
pub const PERIOD: u64 = 16 * 12_503;
const WANTED_SAMPLES: u64 = 60;
/// Fewer show that sampling does not work. This many come even at the kernel's lowest rate limit,
/// which is one sample in each tick.
pub const MIN_SAMPLES: u64 = 15;
const MAX_CPU_TIME: Duration = Duration::from_millis(400);
/// Skid, and the code that starts and stops the event, put a few samples elsewhere.
pub const TOLERANCE: f64 = 0.05;
/// It holds the samples of one round many times over, and needs little locked memory.
const RING_SIZE: usize = 128 << 10;

fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// Repeats `round`, which returns its number of samples, until there are enough. The kernel may
/// throttle sampling, so the amount of work cannot be fixed beforehand.
pub fn repeat(mut round: impl FnMut() -> Result<u64, Unchecked>) -> Result<u64, Unchecked> {
    let (start, mut samples) = (cpu_time(), 0);
    while samples < WANTED_SAMPLES && cpu_time() - start < MAX_CPU_TIME {
        samples += round()?;
    }
    Ok(samples)
}

pub fn open(event: &str, sampling: Sampling) -> Result<Sampler, Unchecked> {
    Ok(Sampler::new(event, sampling.buffer_size(RING_SIZE))?)
}

/// Samples `work`. `judge` says whether a sample is right, or `None` if it has no known answer.
/// The result compares the right samples with all that were judged.
pub fn judge_samples(
    sampler: &mut Sampler,
    work: impl Fn(),
    mut judge: impl FnMut(&Sample<'_>) -> Option<bool>,
) -> Outcome {
    let mut right = 0;
    let judged = repeat(|| {
        sampler.enable()?;
        work();
        sampler.disable()?;
        value_of(sampler.read()?)?;
        let mut judged = 0;
        sampler.drain(|record| {
            if let Record::Sample(sample) = record
                && let Some(is_right) = judge(sample)
            {
                judged += 1;
                right += u64::from(is_right);
            }
        })?;
        Ok(judged)
    })?;
    Ok(Comparison::new(judged.max(MIN_SAMPLES), TOLERANCE, right))
}
