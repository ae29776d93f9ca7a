//! Hardware performance monitoring for Linux.
