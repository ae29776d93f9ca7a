//! The recorder: drain the kernel's buffers, unwind and write.
