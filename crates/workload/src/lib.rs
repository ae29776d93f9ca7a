//! What corescope watches: a launched command, processes, threads, CPUs or cgroups.
