//! `corescope/region.h`

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use corescope::Count;
use corescope::internal::{begin_region, end_region, link_regions, split_event_list};

use crate::boundary::guard;

const OK: c_int = 0;
const NOT_OPEN: c_int = -1;
const FAILED: c_int = -2;

#[repr(C)]
pub struct Total {
    name: *const c_char,
    calls: u64,
    time_ns: u64,
    counts: *const u64,
    nr_counts: usize,
    accuracy: c_int,
}

/// # Safety
/// `text` is null, or a string that outlives the result.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    if text.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_bytes()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn corescope_region_begin(name: *const c_char) -> u64 {
    // SAFETY: the header asks for a string.
    guard(0, || begin_region(|| unsafe { bytes(name) }))
}

#[unsafe(no_mangle)]
extern "C" fn corescope_region_end(region: u64) -> c_int {
    guard(FAILED, || if end_region(region) { OK } else { NOT_OPEN })
}

#[unsafe(no_mangle)]
extern "C" fn corescope_region_depends_on(region: u64, earlier: u64) {
    guard((), || link_regions(region, earlier));
}

fn keep_totals(list: &str) -> Result<(), String> {
    let events = match list.trim() {
        "" => Vec::new(),
        list => split_event_list(list).map_err(|error| error.to_string())?,
    };
    let events: Vec<&str> = events.iter().map(String::as_str).collect();
    corescope::keep_region_totals(&events).map_err(|error| error.to_string())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn corescope_region_keep_totals(
    events: *const c_char,
    message: *mut c_char,
    message_size: usize,
) -> c_int {
    guard(FAILED, || {
        // SAFETY: the header asks for a string.
        let Err(cause) = keep_totals(&String::from_utf8_lossy(unsafe { bytes(events) })) else {
            return OK;
        };
        if !message.is_null() && message_size > 0 {
            let length = cause.floor_char_boundary(message_size - 1);
            // SAFETY: the header asks for a buffer of this size.
            unsafe {
                message.copy_from_nonoverlapping(cause.as_ptr().cast(), length);
                message.add(length).write(0);
            }
        }
        FAILED
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn corescope_region_totals(
    visit: Option<unsafe extern "C" fn(&Total, *mut c_void)>,
    context: *mut c_void,
) {
    let Some(visit) = visit else { return };
    for total in guard(Vec::new(), corescope::region_totals) {
        let name = CString::new(total.name()).unwrap_or_default();
        let counts: Vec<u64> = total
            .counts()
            .map(|count| count.value().unwrap_or(0))
            .collect();
        let total = Total {
            name: name.as_ptr(),
            calls: total.calls(),
            time_ns: total.time().as_nanos() as u64,
            counts: counts.as_ptr(),
            nr_counts: counts.len(),
            accuracy: match total.count(0) {
                Count::Measured(_) => 1,
                Count::Scaled(_) => 2,
                _ => 0,
            },
        };
        // SAFETY: it is the caller's own function, with the caller's own context.
        unsafe { visit(&total, context) };
    }
}
