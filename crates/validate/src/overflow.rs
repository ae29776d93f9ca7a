//! Checks that a counter overflows once in each period.

use corescope::{Count, Delivery, Listener, Sampling};

use crate::core_type::CoreType;
use crate::loops::Loops;
use crate::outcome::{Comparison, Outcome, Unchecked, value_of};
use crate::sampling::{self, PERIOD, TOLERANCE, judge_samples, repeat};

const ITERATIONS: u64 = 50_000;

fn compare(count: Count, overflows: u64) -> Outcome {
    let periods = value_of(count)? / PERIOD;
    Ok(Comparison::new(periods, TOLERANCE, overflows))
}

/// The number of overflows that have arrived since the last call.
pub fn take_signals(listener: &Listener) -> Result<u64, Unchecked> {
    let mut signals = 0;
    while listener.try_next()?.is_some() {
        signals += 1;
    }
    Ok(signals)
}

pub fn signals(core: &CoreType) -> Outcome {
    let loops = Loops::get()?;
    let listener = Listener::new(Delivery::RealTime)?;
    let alarm = listener.alarm(core.pinned("cycles"), PERIOD)?;
    let signals = repeat(|| {
        alarm.enable()?;
        loops.slow(ITERATIONS);
        alarm.disable()?;
        value_of(alarm.read()?)?;
        take_signals(&listener)
    })?;
    compare(alarm.read()?, signals)
}

pub fn samples(core: &CoreType) -> Outcome {
    let loops = Loops::get()?;
    let mut sampler = sampling::open(&core.pinned("cycles"), Sampling::every(PERIOD))?;
    let samples = judge_samples(&mut sampler, || loops.slow(ITERATIONS), |_| Some(true))?;
    compare(sampler.read()?, samples.measured)
}
