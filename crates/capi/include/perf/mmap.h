/*
 * Reading a ring, from perf_evlist__for_each_mmap:
 *
 *     if (perf_mmap__read_init(ring) < 0)
 *         continue;
 *     while ((record = perf_mmap__read_event(ring))) {
 *         use(record);
 *         perf_mmap__consume(ring);
 *     }
 *     perf_mmap__read_done(ring);
 */
#ifndef CORESCOPE_PERF_MMAP_H
#define CORESCOPE_PERF_MMAP_H

#include <perf/core.h>

struct perf_mmap;
union perf_event;

/* 0, or -ENOENT once the ring's descriptors have been filtered out and its last record consumed. */
LIBPERF_API int perf_mmap__read_init(struct perf_mmap *ring);
/*
 * The next record, or NULL. It is valid until the next call on this ring. A ring that is
 * overwritten gives the newest first; disable its events while you read it.
 */
LIBPERF_API union perf_event *perf_mmap__read_event(struct perf_mmap *ring);
/* Gives the room of the records read so far back to the kernel. */
LIBPERF_API void perf_mmap__consume(struct perf_mmap *ring);
LIBPERF_API void perf_mmap__read_done(struct perf_mmap *ring);

#endif
