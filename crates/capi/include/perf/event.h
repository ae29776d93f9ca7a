/* The layouts of records: the kernel's, which rings hold, and those that only perf.data files have. */
#ifndef CORESCOPE_PERF_EVENT_H
#define CORESCOPE_PERF_EVENT_H

#include <linux/bpf.h>
#include <linux/limits.h>
#include <linux/perf_event.h>
#include <linux/types.h>
#include <stddef.h>
#include <sys/types.h>

#ifndef KSYM_NAME_LEN
#define KSYM_NAME_LEN 512
#endif
#define MAX_AUXTRACE_ERROR_MSG 64
#define MAX_EVENT_NAME 64
#define MAX_ID_HDR_ENTRIES 6
#define PERF_RECORD_MISC_BUILD_ID_SIZE 0x8000
#define PERF_RECORD_MISC_LOST_SAMPLES_BPF 0x8000

/* Whether a record is long enough to have `field`, which older writers may lack. */
#define event_contains(record, field) (offsetof(__typeof__(record), field) < (record).header.size)

/* The IDs that follow the attr of a PERF_RECORD_HEADER_ATTR. */
#define perf_record_header_attr_id(event) ((void *)((char *)&(event)->attr.attr + (event)->attr.attr.size))

/* The kernel's records, in the order of their numbers. A string takes only the room that it needs. */

struct perf_record_mmap {
    struct perf_event_header header;
    __u32 pid, tid;
    __u64 start, len, pgoff;
    char filename[PATH_MAX];
};

struct perf_record_lost {
    struct perf_event_header header;
    __u64 id, lost;
};

struct perf_record_comm {
    struct perf_event_header header;
    __u32 pid, tid;
    char comm[16];
};

struct perf_record_throttle {
    struct perf_event_header header;
    __u64 time, id, stream_id;
};

/* Also an exit. */
struct perf_record_fork {
    struct perf_event_header header;
    __u32 pid, ppid, tid, ptid;
    __u64 time;
};

/* As laid out when read_format asks for every field, and for no group. */
struct perf_record_read {
    struct perf_event_header header;
    __u32 pid, tid;
    __u64 value, time_enabled, time_running, id, lost;
};

/* The fields are those of sample_type. */
struct perf_record_sample {
    struct perf_event_header header;
    __u64 array[];
};

/* PERF_RECORD_MISC_MMAP_BUILD_ID says that the file is named by its build ID. */
struct perf_record_mmap2 {
    struct perf_event_header header;
    __u32 pid, tid;
    __u64 start, len, pgoff;
    union {
        struct {
            __u32 maj, min;
            __u64 ino, ino_generation;
        };
        struct {
            __u8 build_id_size, __reserved_1;
            __u16 __reserved_2;
            __u8 build_id[20];
        };
    };
    __u32 prot, flags;
    char filename[PATH_MAX];
};

struct perf_record_aux {
    struct perf_event_header header;
    __u64 aux_offset, aux_size, flags;
};

struct perf_record_itrace_start {
    struct perf_event_header header;
    __u32 pid, tid;
};

struct perf_record_lost_samples {
    struct perf_event_header header;
    __u64 lost;
};

struct perf_record_lost_samples_and_ids {
    struct perf_record_lost_samples lost;
    __u64 sample_ids[MAX_ID_HDR_ENTRIES];
};

/* Only PERF_RECORD_SWITCH_CPU_WIDE has the two IDs. */
struct perf_record_switch {
    struct perf_event_header header;
    __u32 next_prev_pid, next_prev_tid;
};

struct perf_record_namespaces {
    struct perf_event_header header;
    __u32 pid, tid;
    __u64 nr_namespaces;
    struct perf_ns_link_info link_info[];
};

struct perf_record_ksymbol {
    struct perf_event_header header;
    __u64 addr;
    __u32 len;
    __u16 ksym_type, flags;
    char name[KSYM_NAME_LEN];
};

struct perf_record_bpf_event {
    struct perf_event_header header;
    __u16 type, flags;
    __u32 id;
    __u8 tag[BPF_TAG_SIZE];
};

struct perf_record_cgroup {
    struct perf_event_header header;
    __u64 id;
    char path[PATH_MAX];
};

struct perf_record_text_poke_event {
    struct perf_event_header header;
    __u64 addr;
    __u16 old_len, new_len;
    __u8 bytes[];
};

struct perf_record_aux_output_hw_id {
    struct perf_event_header header;
    __u64 hw_id;
};

/* The records of files, in the order of their numbers. */

enum perf_user_event_type {
    PERF_RECORD_USER_TYPE_START = 64,
    PERF_RECORD_HEADER_ATTR = PERF_RECORD_USER_TYPE_START,
    PERF_RECORD_HEADER_EVENT_TYPE,
    PERF_RECORD_HEADER_TRACING_DATA,
    PERF_RECORD_HEADER_BUILD_ID,
    PERF_RECORD_FINISHED_ROUND,
    PERF_RECORD_ID_INDEX,
    PERF_RECORD_AUXTRACE_INFO,
    PERF_RECORD_AUXTRACE,
    PERF_RECORD_AUXTRACE_ERROR,
    PERF_RECORD_THREAD_MAP,
    PERF_RECORD_CPU_MAP,
    PERF_RECORD_STAT_CONFIG,
    PERF_RECORD_STAT,
    PERF_RECORD_STAT_ROUND,
    PERF_RECORD_EVENT_UPDATE,
    PERF_RECORD_TIME_CONV,
    PERF_RECORD_HEADER_FEATURE,
    PERF_RECORD_COMPRESSED,
    PERF_RECORD_FINISHED_INIT,
    PERF_RECORD_HEADER_MAX
};

struct perf_record_header_attr {
    struct perf_event_header header;
    struct perf_event_attr attr;
};

struct perf_trace_event_type {
    __u64 event_id;
    char name[MAX_EVENT_NAME];
};

struct perf_record_header_event_type {
    struct perf_event_header header;
    struct perf_trace_event_type event_type;
};

/* `size` more bytes follow the record. */
struct perf_record_header_tracing_data {
    struct perf_event_header header;
    __u32 size, pad;
};

struct perf_record_header_build_id {
    struct perf_event_header header;
    pid_t pid;
    union {
        __u8 build_id[24];
        struct {
            __u8 data[20];
            __u8 size, reserved1__;
            __u16 reserved2__;
        };
    };
    char filename[];
};

struct id_index_entry {
    __u64 id, idx, cpu, tid;
};

struct id_index_entry_2 {
    __u64 machine_pid, vcpu;
};

struct perf_record_id_index {
    struct perf_event_header header;
    __u64 nr;
    struct id_index_entry entries[];
};

struct perf_record_auxtrace_info {
    struct perf_event_header header;
    __u32 type, reserved__;
    __u64 priv[];
};

/* `size` bytes of trace follow the record. */
struct perf_record_auxtrace {
    struct perf_event_header header;
    __u64 size, offset, reference;
    __u32 idx, tid, cpu, reserved__;
};

struct perf_record_auxtrace_error {
    struct perf_event_header header;
    __u32 type, code, cpu, pid, tid, fmt;
    __u64 ip, time;
    char msg[MAX_AUXTRACE_ERROR_MSG];
    __u32 machine_pid, vcpu;
};

struct perf_record_thread_map_entry {
    __u64 pid;
    char comm[16];
};

struct perf_record_thread_map {
    struct perf_event_header header;
    __u64 nr;
    struct perf_record_thread_map_entry entries[];
};

enum {
    PERF_CPU_MAP__CPUS,
    PERF_CPU_MAP__MASK,
    PERF_CPU_MAP__RANGE_CPUS
};

struct cpu_map_entries {
    __u16 nr;
    __u16 cpu[];
};

struct perf_record_mask_cpu_map32 {
    __u16 nr, long_size;
    __u32 mask[];
};

struct perf_record_mask_cpu_map64 {
    __u16 nr, long_size;
    char __pad[4];
    __u64 mask[];
};

struct perf_record_range_cpu_map {
    __u8 any_cpu, __pad;
    __u16 start_cpu, end_cpu;
};

/* `type` is a PERF_CPU_MAP__*, and `long_size` tells the two masks apart. */
struct perf_record_cpu_map_data {
    __u16 type;
    union {
        struct cpu_map_entries cpus_data;
        struct perf_record_mask_cpu_map32 mask32_data;
        struct perf_record_mask_cpu_map64 mask64_data;
        struct perf_record_range_cpu_map range_cpu_data;
    };
} __attribute__((packed));

struct perf_record_cpu_map {
    struct perf_event_header header;
    struct perf_record_cpu_map_data data;
};

enum {
    PERF_STAT_CONFIG_TERM__AGGR_MODE,
    PERF_STAT_CONFIG_TERM__INTERVAL,
    PERF_STAT_CONFIG_TERM__SCALE,
    PERF_STAT_CONFIG_TERM__AGGR_LEVEL,
    PERF_STAT_CONFIG_TERM__MAX
};

struct perf_record_stat_config_entry {
    __u64 tag, val;
};

struct perf_record_stat_config {
    struct perf_event_header header;
    __u64 nr;
    struct perf_record_stat_config_entry data[];
};

struct perf_record_stat {
    struct perf_event_header header;
    __u64 id;
    __u32 cpu, thread;
    union {
        struct {
            __u64 val, ena, run;
        };
        __u64 values[3];
    };
};

struct perf_record_stat_round {
    struct perf_event_header header;
    __u64 type, time;
};

enum {
    PERF_EVENT_UPDATE__UNIT,
    PERF_EVENT_UPDATE__SCALE,
    PERF_EVENT_UPDATE__NAME,
    PERF_EVENT_UPDATE__CPUS
};

struct perf_record_event_update_scale {
    double scale;
};

struct perf_record_event_update_cpus {
    struct perf_record_cpu_map_data cpus;
};

/* `type` is a PERF_EVENT_UPDATE__*. */
struct perf_record_event_update {
    struct perf_event_header header;
    __u64 type, id;
    union {
        char unit[0];
        struct perf_record_event_update_scale scale;
        char name[0];
        struct perf_record_event_update_cpus cpus;
    };
};

struct perf_record_time_conv {
    struct perf_event_header header;
    __u64 time_shift, time_mult, time_zero, time_cycles, time_mask;
    __u8 cap_user_time_zero, cap_user_time_short;
    __u8 reserved[6];
};

struct perf_record_header_feature {
    struct perf_event_header header;
    __u64 feat_id;
    char data[];
};

struct perf_record_compressed {
    struct perf_event_header header;
    char data[];
};

/* Any record. `header.type` says which, and only `header.size` bytes may be read. */
union perf_event {
    struct perf_event_header header;
    struct perf_record_mmap mmap;
    struct perf_record_lost lost;
    struct perf_record_comm comm;
    struct perf_record_throttle throttle;
    struct perf_record_fork fork;
    struct perf_record_read read;
    struct perf_record_sample sample;
    struct perf_record_mmap2 mmap2;
    struct perf_record_aux aux;
    struct perf_record_itrace_start itrace_start;
    struct perf_record_lost_samples lost_samples;
    struct perf_record_switch context_switch;
    struct perf_record_namespaces namespaces;
    struct perf_record_ksymbol ksymbol;
    struct perf_record_bpf_event bpf;
    struct perf_record_cgroup cgroup;
    struct perf_record_text_poke_event text_poke;
    struct perf_record_aux_output_hw_id aux_output_hw_id;
    struct perf_record_header_attr attr;
    struct perf_record_header_event_type event_type;
    struct perf_record_header_tracing_data tracing_data;
    struct perf_record_header_build_id build_id;
    struct perf_record_id_index id_index;
    struct perf_record_auxtrace_info auxtrace_info;
    struct perf_record_auxtrace auxtrace;
    struct perf_record_auxtrace_error auxtrace_error;
    struct perf_record_thread_map thread_map;
    struct perf_record_cpu_map cpu_map;
    struct perf_record_stat_config stat_config;
    struct perf_record_stat stat;
    struct perf_record_stat_round stat_round;
    struct perf_record_event_update event_update;
    struct perf_record_time_conv time_conv;
    struct perf_record_header_feature feat;
    struct perf_record_compressed pack;
};

#endif
