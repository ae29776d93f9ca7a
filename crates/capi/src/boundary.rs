//! How results, errors and shared objects cross into C.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A positive error number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Errno(pub c_int);

pub type Result<T = ()> = std::result::Result<T, Errno>;

pub const INVALID: Errno = Errno(libc::EINVAL);

impl Errno {
    pub fn last() -> Self {
        // SAFETY: libc returns the address of this thread's errno.
        Self(unsafe { *libc::__errno_location() })
    }

    pub fn set(self) {
        // SAFETY: as in `last`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

/// The result of a libc call that returns -1 and sets errno.
pub fn check(result: c_int) -> Result<c_int> {
    match result {
        -1 => Err(Errno::last()),
        _ => Ok(result),
    }
}

/// Runs `body`, and answers `fallback` if it panics.
#[inline(always)]
pub fn guard<T>(fallback: T, body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(fallback)
}

/// For functions without a result, which report failure through errno alone.
pub fn or_errno(body: impl FnOnce() -> Result) {
    or_negated(body);
}

/// 0, or the negated error number, which is also left in errno.
#[inline(always)]
pub fn or_negated(body: impl FnOnce() -> Result) -> c_int {
    match guard(Err(Errno(libc::ENOTRECOVERABLE)), body) {
        Ok(()) => 0,
        Err(errno) => {
            errno.set();
            -errno.0
        }
    }
}

/// 0, or -1 with errno set.
pub fn or_minus_one(body: impl FnOnce() -> Result) -> c_int {
    or_negated(body).signum()
}

/// A new reference that C owns, or null.
pub fn hand_over<T>(make: impl FnOnce() -> Option<Arc<T>>) -> *const T {
    guard(None, make).map_or(ptr::null(), Arc::into_raw)
}

/// The handle of an object whose reference stays here.
pub fn lend<T>(object: Option<&Arc<T>>) -> *const T {
    object.map_or(ptr::null(), Arc::as_ptr)
}

/// Takes over a reference from C.
///
/// # Safety
///
/// `handle` is null, or a reference from `hand_over` that the caller gives up.
pub unsafe fn take_over<T>(handle: *const T) -> Option<Arc<T>> {
    // SAFETY: the caller's promise.
    (!handle.is_null()).then(|| unsafe { Arc::from_raw(handle) })
}

/// Another reference to an object of C's.
///
/// # Safety
///
/// `handle` is null, or a live handle from `hand_over` or `lend`.
pub unsafe fn share<T>(handle: *const T) -> Option<Arc<T>> {
    // SAFETY: the caller's promise; the count is raised for the reference that is made.
    (!handle.is_null()).then(|| unsafe {
        Arc::increment_strong_count(handle);
        Arc::from_raw(handle)
    })
}

/// Locks, even after a caught panic: the object must still be possible to close.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
