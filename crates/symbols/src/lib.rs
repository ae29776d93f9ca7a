//! Binaries for profilers: finding them, names, lines, inlining and unwinding.
