/*
 * One event, with a descriptor for each pair of a CPU and a thread. `cpu_index` and
 * `thread_index` count in the maps that it was opened with.
 *
 * Unless stated, a function returns 0 or a negated error number. Every failure sets errno.
 */
#ifndef CORESCOPE_PERF_EVSEL_H
#define CORESCOPE_PERF_EVSEL_H

#include <linux/types.h>
#include <perf/core.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct perf_cpu_map;
struct perf_event_attr;
struct perf_evsel;
struct perf_thread_map;
struct sigaction;

/* The count, and then whatever the attr's read_format asks for. */
struct perf_counts_values {
    __extension__ union {
        __extension__ struct {
            uint64_t val;
            uint64_t ena; /* Nanoseconds enabled. */
            uint64_t run; /* Nanoseconds on a counter. */
            uint64_t id;
            uint64_t lost;
        };
        uint64_t values[5];
    };
};

/* Signals are set up as by perf_evsel__set_signal if there is a signal, a sigact or O_ASYNC. */
struct perf_evsel_open_opts {
    size_t sz;                /* The size of this struct. */
    unsigned long open_flags; /* PERF_FLAG_*. */
    int fcntl_flags;          /* For F_SETFL. */
    int signal;
    int owner_type;
    struct sigaction *sigact;
};

/* Declares options: LIBPERF_OPTS(perf_evsel_open_opts, opts, .signal = SIGRTMIN); */
#define LIBPERF_OPTS(type, name, ...) struct type name = { .sz = sizeof(struct type), __VA_ARGS__ }

/* Copies the attr. NULL on failure. */
LIBPERF_API struct perf_evsel *perf_evsel__new(struct perf_event_attr *attr);
/* Closes the event too. One that is in a list is left to the list. */
LIBPERF_API void perf_evsel__delete(struct perf_evsel *evsel);

/* The event's own copy, which may be changed while it is closed. */
LIBPERF_API struct perf_event_attr *perf_evsel__attr(struct perf_evsel *evsel);
/* The maps that the event's list gave it, or NULL. The references stay the event's. */
LIBPERF_API struct perf_cpu_map *perf_evsel__cpus(struct perf_evsel *evsel);
LIBPERF_API struct perf_thread_map *perf_evsel__threads(struct perf_evsel *evsel);

/* A NULL map means any CPU, or any thread. After a failure, nothing is open. */
LIBPERF_API int perf_evsel__open(struct perf_evsel *evsel, struct perf_cpu_map *cpus, struct perf_thread_map *threads);
LIBPERF_API int perf_evsel__open_opts(struct perf_evsel *evsel, struct perf_cpu_map *cpus, struct perf_thread_map *threads,
                                      struct perf_evsel_open_opts *opts);
/* Applies to the descriptors that are open, and to all later ones. */
LIBPERF_API int perf_evsel__set_close_on_exec(struct perf_evsel *evsel);
/* These undo perf_evsel__mmap and perf_evsel__set_signal too. */
LIBPERF_API void perf_evsel__close(struct perf_evsel *evsel);
LIBPERF_API void perf_evsel__close_cpu(struct perf_evsel *evsel, int cpu_index);

/* These return 0 or -1. */
LIBPERF_API int perf_evsel__enable(struct perf_evsel *evsel);
LIBPERF_API int perf_evsel__enable_cpu(struct perf_evsel *evsel, int cpu_index);
LIBPERF_API int perf_evsel__enable_thread(struct perf_evsel *evsel, int thread_index);
LIBPERF_API int perf_evsel__disable(struct perf_evsel *evsel);
LIBPERF_API int perf_evsel__disable_cpu(struct perf_evsel *evsel, int cpu_index);

/* With PERF_FORMAT_GROUP, only a leader can be read, and it gives its own count. */
LIBPERF_API int perf_evsel__read(struct perf_evsel *evsel, int cpu_index, int thread_index, struct perf_counts_values *counts);
/*
 * Reads a leader with PERF_FORMAT_GROUP and its members at one instant, in the order of their
 * opening. Fills at most `capacity` entries, and returns the size of the group.
 */
LIBPERF_API int perf_evsel__read_group(struct perf_evsel *leader, int cpu_index, int thread_index,
                                       struct perf_counts_values *counts, int capacity);
/*
 * If `scale`, extends the count to all of the time enabled. `outcome`, which may be NULL, becomes
 * 1 if that changed it, -1 if the event never ran, and otherwise 0.
 */
LIBPERF_API void perf_counts_values__scale(struct perf_counts_values *counts, bool scale, __s8 *outcome);

/*
 * Maps each descriptor's control page, and `pages` for records: 0 or a power of two. A thread
 * then reads its own hardware counter without a system call, where the kernel allows that.
 * Returns 0, -EINVAL if the event is closed or mapped already, or -1.
 */
LIBPERF_API int perf_evsel__mmap(struct perf_evsel *evsel, int pages);
LIBPERF_API void perf_evsel__munmap(struct perf_evsel *evsel);
/* The struct perf_event_mmap_page, or NULL. */
LIBPERF_API void *perf_evsel__mmap_base(struct perf_evsel *evsel, int cpu_index, int thread_index);

/*
 * Has each overflow of an open event send `signal`, where 0 means SIGIO. Only real-time signals
 * queue; others are lost when two overflows coincide. `action` is installed first, unless it is
 * NULL, and stays installed. With SA_SIGINFO, si_fd is the descriptor that overflowed, and si_code
 * is POLL_HUP if it has now stopped and otherwise POLL_IN.
 *
 * F_OWNER_TID signals the watched thread if it is in this process, and otherwise the calling
 * thread. F_OWNER_PID and F_OWNER_PGRP signal this process and its group.
 */
LIBPERF_API int perf_evsel__set_signal(struct perf_evsel *evsel, int owner_type, unsigned int signal, struct sigaction *action);
LIBPERF_API int perf_evsel__set_signal_cpu(struct perf_evsel *evsel, int owner_type, unsigned int signal, struct sigaction *action,
                                           int cpu_index);

/*
 * Enables the event, and allows each descriptor `overflows` more before it stops. An event that
 * has only ever been allowed 0 has no limit. Async-signal-safe.
 *
 * -EINVAL: the event is inherited, does not sample, or ignores its period (PERF_SAMPLE_PERIOD).
 * -ESTALE: it is a breakpoint that has stopped at its limit, and must be opened again.
 */
LIBPERF_API int perf_evsel__refresh(struct perf_evsel *evsel, int overflows);
LIBPERF_API int perf_evsel__refresh_cpu(struct perf_evsel *evsel, int overflows, int cpu_index);

/* Starts a new period now, or sets the frequency if the attr has `freq`. The event runs or stays stopped as before. */
LIBPERF_API int perf_evsel__period(struct perf_evsel *evsel, __u64 period);
LIBPERF_API int perf_evsel__period_cpu(struct perf_evsel *evsel, __u64 period, int cpu_index);

/* Whether `fd` is one of the event's; check_fd says 0 for yes and -1 for no. Async-signal-safe, and errno is kept. */
LIBPERF_API bool perf_evsel__has_fd(struct perf_evsel *evsel, int fd);
LIBPERF_API int perf_evsel__check_fd(struct perf_evsel *evsel, int fd);
LIBPERF_API int perf_evsel__check_fd_cpu(struct perf_evsel *evsel, int cpu_index, int fd);

#endif
