//! Stacks that pass from one stack to another: goroutines, cgo and alternate signal stacks.
