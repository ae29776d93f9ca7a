//! Telling the program why something was refused.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;
use std::sync::Mutex;

use crate::boundary::{Errno, lock};

const LIBPERF_WARN: c_int = 1;

/// Called only from C, which knows the real type of the last argument.
type Print = unsafe extern "C" fn(c_int, *const c_char, *mut c_void) -> c_int;

#[derive(Clone, Copy)]
enum Sink {
    StandardError,
    Program(Print),
    Nowhere,
}

static SINK: Mutex<Sink> = Mutex::new(Sink::StandardError);

unsafe extern "C" {
    fn capi_print(print: Print, level: c_int, format: *const c_char, ...);
}

/// Prints `reason`, and passes `errno` on. Not async-signal-safe.
pub fn refuse(errno: Errno, reason: &CStr) -> Errno {
    let sink = *lock(&SINK);
    match sink {
        Sink::StandardError => {
            let _ = writeln!(std::io::stderr(), "libperf: {}", reason.to_string_lossy());
        }
        // SAFETY: the format takes the one string that is passed.
        Sink::Program(print) => unsafe {
            capi_print(
                print,
                LIBPERF_WARN,
                c"libperf: %s\n".as_ptr(),
                reason.as_ptr(),
            );
        },
        Sink::Nowhere => {}
    }
    errno
}

#[unsafe(no_mangle)]
extern "C" fn libperf_init(print: Option<Print>) {
    *lock(&SINK) = print.map_or(Sink::Nowhere, Sink::Program);
}
