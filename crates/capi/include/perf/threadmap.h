/* Reference-counted lists of thread IDs. 0 means the thread that opens the event, and -1 any thread. */
#ifndef CORESCOPE_PERF_THREADMAP_H
#define CORESCOPE_PERF_THREADMAP_H

#include <perf/core.h>
#include <sys/types.h>

struct perf_thread_map;

/* Each of these returns a reference for perf_thread_map__put, or NULL. */
/* One entry, of -1. */
LIBPERF_API struct perf_thread_map *perf_thread_map__new_dummy(void);
/* If `tids` is NULL, every entry is -1. */
LIBPERF_API struct perf_thread_map *perf_thread_map__new_array(int count, pid_t *tids);
LIBPERF_API struct perf_thread_map *perf_thread_map__get(struct perf_thread_map *map);

LIBPERF_API void perf_thread_map__put(struct perf_thread_map *map);

/* NULL has one entry, of -1. */
LIBPERF_API int perf_thread_map__nr(struct perf_thread_map *map);
/* -1 if there is no such entry. */
LIBPERF_API pid_t perf_thread_map__pid(struct perf_thread_map *map, int index);
LIBPERF_API void perf_thread_map__set_pid(struct perf_thread_map *map, int index, pid_t tid);
/* Always NULL, as with libperf's public interface, in which nothing names a thread. */
LIBPERF_API char *perf_thread_map__comm(struct perf_thread_map *map, int index);

#endif
