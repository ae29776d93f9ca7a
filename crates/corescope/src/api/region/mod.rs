//! Regions: named parts of a program's own work.

#[cfg(feature = "tracing")]
mod layer;
mod listeners;
mod meter;
mod thread;
mod totals;

use std::marker::PhantomData;

#[cfg(feature = "tracing")]
pub use layer::RegionLayer;
pub use totals::{RegionTotal, keep_region_totals, region_totals};

/// Begins a region, which ends when the result is dropped.
///
/// `corescope run` and `corescope record --regions` record it, and [`keep_region_totals`] adds it
/// up in the program itself. When neither listens, this costs one load and a branch.
///
/// ```
/// let parse = corescope::region("parse");
/// // ...
/// let parsed = parse.end();
///
/// std::thread::spawn(move || {
///     let solve = corescope::region("solve");
///     solve.depends_on(parsed);
///     // ...
/// })
/// # .join().unwrap();
/// ```
///
/// A name of over 255 bytes is cut, and ends in a hash of all of it. A thread may have 256 regions
/// open. A region is a stretch of one thread's time, so it must not be held across an `await`. It is
/// not for signal handlers.
#[inline]
pub fn region(name: &str) -> Region {
    Region {
        handle: RegionHandle(begin(|| name.as_bytes())),
        on_one_thread: PhantomData,
    }
}

/// Makes the rest of the block a region; or, with a second argument, that expression.
///
/// ```
/// fn solve() -> u64 {
///     corescope::region!("solve");
///     let sum = corescope::region!("sum", (1..=100).sum());
///     sum
/// }
/// assert_eq!(solve(), 5050);
/// ```
#[macro_export]
macro_rules! region {
    ($name:expr $(,)?) => {
        let _region = $crate::region($name);
    };
    ($name:expr, $work:expr $(,)?) => {{
        let _region = $crate::region($name);
        $work
    }};
}

/// An open region. See [`region()`].
#[derive(Debug)]
#[must_use = "a region ends when it is dropped"]
pub struct Region {
    handle: RegionHandle,
    on_one_thread: PhantomData<*const ()>,
}

/// Stands for one instance of a region, on any thread, also after its end. The default stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RegionHandle(u64);

impl Region {
    /// What other regions can depend on.
    #[inline]
    pub fn handle(&self) -> RegionHandle {
        self.handle
    }

    /// Says that this region could not finish before `earlier` had.
    #[inline]
    pub fn depends_on(&self, earlier: RegionHandle) {
        link(self.handle.0, earlier.0);
    }

    /// Ends it now.
    #[inline]
    pub fn end(self) -> RegionHandle {
        self.handle
    }
}

impl Drop for Region {
    #[inline]
    fn drop(&mut self) {
        end(self.handle.0);
    }
}

/// The region's ID, or 0 if nothing takes note of it.
#[inline]
pub fn begin<'a>(name: impl FnOnce() -> &'a [u8]) -> u64 {
    if listeners::are_absent() {
        0
    } else {
        thread::begin(name())
    }
}

/// `false` if the region is not open on this thread.
#[inline]
pub fn end(id: u64) -> bool {
    id == 0 || thread::end(id)
}

/// Says that one region depends on another.
#[inline]
pub fn link(id: u64, dependency: u64) {
    if id != 0 && dependency != 0 {
        thread::link(id, dependency);
    }
}
