//! Hears of two events' overflows, and says which was which: `cargo run --example overflow`

use corescope::{Delivery, Listener, Software};

fn main() -> corescope::Result<()> {
    let listener = Listener::new(Delivery::RealTime)?;
    let faults = listener.alarm(Software::PageFaults, 10)?;
    let clock = listener.alarm(Software::TaskClock, 1_000_000)?;
    faults.refresh(3)?;
    clock.refresh(2)?;

    let mut running = 2;
    while running > 0 {
        std::hint::black_box(vec![1_u8; 64 << 20]);
        while let Some(overflow) = listener.try_next()? {
            let name = if overflow.alarm == faults.id() {
                "page-faults"
            } else {
                "task-clock"
            };
            let state = if overflow.stopped {
                "and has stopped"
            } else {
                "and goes on"
            };
            println!(
                "{name} overflowed on thread {:?}, CPU {:?}, {state}",
                overflow.thread, overflow.cpu
            );
            running -= u32::from(overflow.stopped);
        }
    }
    println!("{} page faults were counted", faults.read()?);
    Ok(())
}
