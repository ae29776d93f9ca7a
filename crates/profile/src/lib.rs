//! From records to processes, stacks and tables.
