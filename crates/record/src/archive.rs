//! Copying what was sampled to the cache, so that a later rebuild changes no report.

use std::io;
use std::sync::Arc;

use corescope_symbols::Cache;
use crossbeam_channel::Receiver;

use crate::pins::Pin;

pub(crate) enum Keepsake {
    File(Arc<Pin>),
    KernelSymbols,
}

/// Stores all that comes, and returns a warning if something could not be.
pub(crate) fn archive(keepsakes: Receiver<Keepsake>) -> Option<String> {
    let cache = Cache::user();
    let mut failures = (keepsakes.into_iter()).filter_map(|it| store(cache.as_ref(), it).err());
    let first = failures.next()?;
    let others = match failures.filter(|other| *other != first).count() {
        0 => String::new(),
        count => format!(", and {count} more copies failed"),
    };
    Some(format!(
        "a sampled binary could not be copied, so reports need it to stay as it is: {first}{others}; \
         CORESCOPE_CACHE_DIR names the folder for copies, and -N makes none"
    ))
}

fn store(cache: Option<&Cache>, keepsake: Keepsake) -> Result<(), String> {
    let cache = cache.ok_or("HOME is not set")?;
    let (name, result) = match &keepsake {
        Keepsake::File(pin) => {
            let stored = pin
                .identity()
                .map(|identity| cache.store(identity, &pin.binary));
            (
                pin.binary.path().to_string_lossy(),
                stored.unwrap_or(Ok(())),
            )
        }
        Keepsake::KernelSymbols => match cache.store_kallsyms() {
            // A report says so when the kernel hides its addresses or has no build ID.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidData
                ) =>
            {
                return Ok(());
            }
            result => ("/proc/kallsyms".into(), result),
        },
    };
    result.map_err(|error| format!("{name} to {}: {error}", cache.dir().display()))
}
