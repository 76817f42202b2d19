//! Makes a regular expression that begins with `^` fail at once.
//!
//! QuickJS tries even such a pattern at every position. A lexer that matches its rules against the
//! rest of its input, as those of marked and many others do, then takes quadratic time.

use std::ffi::{c_char, c_int, c_void};

const MULTILINE: c_int = 1 << 2;
const STICKY: c_int = 1 << 5;
/// With it, character classes nest.
const UNICODE_SETS: c_int = 1 << 8;

unsafe extern "C" {
    fn __real_lre_compile(
        length: *mut c_int,
        error: *mut c_char,
        error_size: c_int,
        pattern: *const u8,
        pattern_length: usize,
        flags: c_int,
        opaque: *mut c_void,
    ) -> *mut u8;
}

/// A sticky pattern is compiled without the search. Clearing the flag afterwards, in the first byte
/// of the bytecode, leaves `flags` and `lastIndex` as the author wrote them.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_lre_compile(
    length: *mut c_int,
    error: *mut c_char,
    error_size: c_int,
    pattern: *const u8,
    pattern_length: usize,
    flags: c_int,
    opaque: *mut c_void,
) -> *mut u8 {
    // SAFETY: the arguments are QuickJS's own, and bytecode begins with its flags.
    unsafe {
        let needs_no_search = flags & (MULTILINE | STICKY | UNICODE_SETS) == 0
            && is_anchored(std::slice::from_raw_parts(pattern, pattern_length));
        let flags = if needs_no_search { flags | STICKY } else { flags };
        let bytecode =
            __real_lre_compile(length, error, error_size, pattern, pattern_length, flags, opaque);
        if needs_no_search && !bytecode.is_null() {
            *bytecode &= !(STICKY as u8);
        }
        bytecode
    }
}

/// Whether each of the outermost alternatives begins with `^`.
fn is_anchored(pattern: &[u8]) -> bool {
    let mut depth = 0;
    let mut in_class = false;
    let mut bytes = pattern.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b']' => in_class = false,
            _ if in_class => {}
            b'[' => in_class = true,
            b'(' => depth += 1,
            b')' => depth -= 1,
            b'|' if depth == 0 && !bytes.as_slice().starts_with(b"^") => return false,
            _ => {}
        }
    }
    pattern.starts_with(b"^")
}
