/*
 * Samples page faults through a ring, and prints which pages of a buffer were touched.
 *
 *     cc sample.c $(pkg-config --cflags --libs corescope)
 */
#include <perf/event.h>
#include <perf/evlist.h>
#include <perf/evsel.h>
#include <perf/mmap.h>
#include <perf/threadmap.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGES 8

int main(void)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof(attr), .config = PERF_COUNT_SW_PAGE_FAULTS,
        .sample_period = 1, .sample_type = PERF_SAMPLE_ADDR, .disabled = 1, .exclude_kernel = 1,
    };
    struct perf_thread_map *self = perf_thread_map__new_array(1, &(pid_t){0});
    struct perf_evlist *list = perf_evlist__new();
    size_t page_size = getpagesize();
    volatile char *buffer = mmap(NULL, PAGES * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct perf_mmap *ring;
    union perf_event *record;

    perf_evlist__add(list, perf_evsel__new(&attr));
    perf_evlist__set_maps(list, NULL, self);
    perf_thread_map__put(self);
    if (buffer == MAP_FAILED || perf_evlist__open(list) || perf_evlist__mmap(list, 4)) {
        perror("sample");
        return 1;
    }

    perf_evlist__enable(list);
    buffer[5 * page_size] = 1;
    buffer[2 * page_size] = 1;
    buffer[7 * page_size] = 1;
    perf_evlist__disable(list);

    perf_evlist__for_each_mmap(list, ring, false) {
        if (perf_mmap__read_init(ring) < 0)
            continue;
        while ((record = perf_mmap__read_event(ring))) {
            if (record->header.type == PERF_RECORD_SAMPLE) {
                size_t page = (record->sample.array[0] - (uintptr_t)buffer) / page_size;

                if (page < PAGES)
                    printf("page %zu\n", page);
            }
            perf_mmap__consume(ring);
        }
        perf_mmap__read_done(ring);
    }
    perf_evlist__delete(list);
}
