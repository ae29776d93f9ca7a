/* The pinned BPF map through which runs of `perf stat --bpf-counters` share counters. */
#ifndef CORESCOPE_PERF_BPF_PERF_H
#define CORESCOPE_PERF_BPF_PERF_H

#include <linux/types.h>

#define BPF_PERF_DEFAULT_ATTR_MAP_PATH "perf_attr_map"

/* The value stored under each struct perf_event_attr. */
struct perf_event_attr_map_entry {
    __u32 link_id;
    __u32 diff_map_id;
};

#endif
