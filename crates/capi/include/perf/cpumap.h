/*
 * Sets of CPUs: sorted, unchanging and reference-counted. CPU -1 means "any CPU", that is,
 * wherever the thread runs. NULL is the empty set.
 */
#ifndef CORESCOPE_PERF_CPUMAP_H
#define CORESCOPE_PERF_CPUMAP_H

#include <perf/core.h>
#include <stdbool.h>
#include <stdio.h>

struct perf_cpu_map;

/* A CPU's number, as opposed to its index in a map. */
struct perf_cpu {
    int cpu;
};

struct perf_cache {
    int cache_lvl;
    int cache;
};

/* Each of these returns a reference for perf_cpu_map__put, or NULL. */
LIBPERF_API struct perf_cpu_map *perf_cpu_map__new_any_cpu(void);
LIBPERF_API struct perf_cpu_map *perf_cpu_map__new_online_cpus(void);
/* From a list such as "0,2-3". NULL gives the online CPUs, and "" gives any CPU. */
LIBPERF_API struct perf_cpu_map *perf_cpu_map__new(const char *list);
/* From the next line of a file, such as one of sysfs. */
LIBPERF_API struct perf_cpu_map *perf_cpu_map__read(FILE *file);
LIBPERF_API struct perf_cpu_map *perf_cpu_map__get(struct perf_cpu_map *map);
/* Gives up the reference to `map`, but not to `other`. */
LIBPERF_API struct perf_cpu_map *perf_cpu_map__merge(struct perf_cpu_map *map, struct perf_cpu_map *other);
/* Gives up neither reference. */
LIBPERF_API struct perf_cpu_map *perf_cpu_map__intersect(struct perf_cpu_map *map, struct perf_cpu_map *other);

LIBPERF_API void perf_cpu_map__put(struct perf_cpu_map *map);

/* The empty set has the size 1, and reads as any CPU. */
LIBPERF_API int perf_cpu_map__nr(const struct perf_cpu_map *map);
/* These three give CPU -1 where there is no such CPU. */
LIBPERF_API struct perf_cpu perf_cpu_map__cpu(const struct perf_cpu_map *map, int index);
LIBPERF_API struct perf_cpu perf_cpu_map__min(const struct perf_cpu_map *map);
LIBPERF_API struct perf_cpu perf_cpu_map__max(const struct perf_cpu_map *map);

LIBPERF_API bool perf_cpu_map__has(const struct perf_cpu_map *map, struct perf_cpu cpu);
LIBPERF_API bool perf_cpu_map__equal(const struct perf_cpu_map *map, const struct perf_cpu_map *other);
LIBPERF_API bool perf_cpu_map__is_empty(const struct perf_cpu_map *map);
LIBPERF_API bool perf_cpu_map__has_any_cpu(const struct perf_cpu_map *map);
LIBPERF_API bool perf_cpu_map__has_any_cpu_or_is_empty(const struct perf_cpu_map *map);
/* Whether the map holds no real CPU. */
LIBPERF_API bool perf_cpu_map__is_any_cpu_or_is_empty(const struct perf_cpu_map *map);

#define perf_cpu_map__for_each_idx(index, map) \
    for ((index) = 0; (index) < perf_cpu_map__nr(map); ++(index))

#define perf_cpu_map__for_each_cpu(each, index, map) \
    for ((index) = 0; (each) = perf_cpu_map__cpu((map), (index)), (index) < perf_cpu_map__nr(map); ++(index))

/* "Any CPU" sorts first, so skipping it is starting one later. */
#define perf_cpu_map__for_each_cpu_skip_any(each, index, map)   \
    for ((index) = perf_cpu_map__has_any_cpu_or_is_empty(map); \
         (each) = perf_cpu_map__cpu((map), (index)), (index) < perf_cpu_map__nr(map); ++(index))

#endif
