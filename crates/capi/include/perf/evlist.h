/* Events that are opened, started and mapped together. Every failure sets errno. */
#ifndef CORESCOPE_PERF_EVLIST_H
#define CORESCOPE_PERF_EVLIST_H

#include <perf/core.h>
#include <stdbool.h>
#include <stddef.h>

struct perf_cpu_map;
struct perf_evlist;
struct perf_evsel;
struct perf_evsel_open_opts;
struct perf_mmap;
struct perf_thread_map;

LIBPERF_API struct perf_evlist *perf_evlist__new(void);
/* Unmaps, closes and deletes the events too. */
LIBPERF_API void perf_evlist__delete(struct perf_evlist *list);

/* The list owns an event from its adding to its removal. No other call may use the list during these two. */
LIBPERF_API void perf_evlist__add(struct perf_evlist *list, struct perf_evsel *evsel);
LIBPERF_API void perf_evlist__remove(struct perf_evlist *list, struct perf_evsel *evsel);
/* The event after `previous`, or the first if that is NULL. Async-signal-safe. */
LIBPERF_API struct perf_evsel *perf_evlist__next(struct perf_evlist *list, struct perf_evsel *previous);

/* Sets where to open the events, later ones included. The list takes references of its own. */
LIBPERF_API void perf_evlist__set_maps(struct perf_evlist *list, struct perf_cpu_map *cpus, struct perf_thread_map *threads);
/* Makes the events so far one group, which the first leads. */
LIBPERF_API void perf_evlist__set_leader(struct perf_evlist *list);
/* The number of groups of more than one event. */
LIBPERF_API int perf_evlist__nr_groups(struct perf_evlist *list);

/* 0 or a negated error number. After a failure, nothing is open. */
LIBPERF_API int perf_evlist__open(struct perf_evlist *list);
/* Signals are set up for those events that sample. */
LIBPERF_API int perf_evlist__open_opts(struct perf_evlist *list, struct perf_evsel_open_opts *opts);
LIBPERF_API void perf_evlist__close(struct perf_evlist *list);

/* A group's members start and stop at one instant. */
LIBPERF_API void perf_evlist__enable(struct perf_evlist *list);
LIBPERF_API void perf_evlist__disable(struct perf_evlist *list);

/*
 * Maps a ring of `pages`, a power of two, for each CPU; or for each thread, with "any CPU".
 * Events with write_backward get rings of their own, which are overwritten. 0 or -1.
 */
LIBPERF_API int perf_evlist__mmap(struct perf_evlist *list, int pages);
LIBPERF_API void perf_evlist__munmap(struct perf_evlist *list);
/* The ring after `previous`, or the first of the kind that `overwrite` selects. */
LIBPERF_API struct perf_mmap *perf_evlist__next_mmap(struct perf_evlist *list, struct perf_mmap *previous, bool overwrite);

/* poll(2) on the mapped descriptors. If none is left, a wait without a timeout returns 0 at once. */
LIBPERF_API int perf_evlist__poll(struct perf_evlist *list, int timeout_ms);
/* Drops the descriptors for which the last poll reported one of `revents`. Returns how many are left. */
LIBPERF_API int perf_evlist__filter_pollfd(struct perf_evlist *list, short revents);

#define perf_evlist__for_each_evsel(list, each) \
    for ((each) = NULL; ((each) = perf_evlist__next((list), (each))) != NULL;)

#define perf_evlist__for_each_mmap(list, each, overwrite) \
    for ((each) = NULL; ((each) = perf_evlist__next_mmap((list), (each), (overwrite))) != NULL;)

#endif
