/*
 * Counts the page faults and CPU time of touching 1,000 pages, as one group.
 *
 *     cc count.c $(pkg-config --cflags --libs corescope)
 */
#include <linux/perf_event.h>
#include <perf/evlist.h>
#include <perf/evsel.h>
#include <perf/threadmap.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static struct perf_evsel *add(struct perf_evlist *list, enum perf_sw_ids event)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof(attr), .config = event, .disabled = 1, .exclude_kernel = 1,
    };
    struct perf_evsel *evsel = perf_evsel__new(&attr);

    perf_evlist__add(list, evsel);
    return evsel;
}

int main(void)
{
    struct perf_thread_map *self = perf_thread_map__new_array(1, &(pid_t){0});
    struct perf_evlist *list = perf_evlist__new();
    struct perf_evsel *faults = add(list, PERF_COUNT_SW_PAGE_FAULTS);
    struct perf_evsel *time = add(list, PERF_COUNT_SW_TASK_CLOCK);
    struct perf_counts_values counts;
    size_t size = 1000 * getpagesize();
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    perf_evlist__set_leader(list);
    perf_evlist__set_maps(list, NULL, self);
    perf_thread_map__put(self);
    if (memory == MAP_FAILED || perf_evlist__open(list)) {
        perror("count");
        return 1;
    }

    madvise(memory, size, MADV_NOHUGEPAGE);
    perf_evlist__enable(list);
    for (int page = 0; page < 1000; page++)
        memory[page * getpagesize()] = 1;
    perf_evlist__disable(list);

    if (perf_evsel__read(faults, 0, 0, &counts) == 0)
        printf("%llu page faults\n", (unsigned long long)counts.val);
    if (perf_evsel__read(time, 0, 0, &counts) == 0)
        printf("%llu ns\n", (unsigned long long)counts.val);
    perf_evlist__delete(list);
}
