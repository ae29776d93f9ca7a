/* 10,000 rounds of opening and closing, with failures half-way, leave no descriptor or mapping. */
#include "check.h"
#include <dirent.h>
#include <limits.h>

static int descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;

    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static int mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096];
    int count = 0;

    while (fgets(line, sizeof(line), maps))
        count += !!strstr(line, "[perf_event]");
    fclose(maps);
    return count;
}

int main(void)
{
    begin();
    struct perf_thread_map *second_is_gone = perf_thread_map__new_array(2, (pid_t[]){0, INT_MAX});
    struct perf_event_attr attr = faults(0), unknown = event(PERF_TYPE_SOFTWARE, 999, 0);
    LIBPERF_OPTS(perf_evsel_open_opts, cannot_signal, .signal = SIGIO);
    /* With one event held open, the kernel does not patch its code in every round. */
    struct perf_evsel *held = open_here(attr);
    int before = descriptors(), wrong = 0;

    for (int round = 0; round < 10000; round++) {
        struct perf_evsel *evsel = perf_evsel__new(&attr);
        struct perf_evlist *list = perf_evlist__new();
        bool maps = round % 500 == 0;

        wrong += perf_evsel__open(evsel, NULL, second_is_gone) != -ESRCH;
        wrong += perf_evsel__open_opts(evsel, NULL, this_thread(), &cannot_signal) != -EINVAL;
        wrong += perf_evsel__open(evsel, NULL, this_thread()) != 0;
        wrong += perf_evsel__open(evsel, usable_cpus(), this_thread()) != 0;
        wrong += maps && (perf_evsel__mmap(evsel, 1) != 0 || mappings() == 0);
        if (round % 3 == 0)
            perf_evsel__close(evsel);
        perf_evsel__delete(evsel);

        add(list, attr);
        perf_evlist__set_maps(list, NULL, this_thread());
        wrong += perf_evlist__open(list) != 0;
        wrong += maps && perf_evlist__mmap(list, 1) != 0;
        if (round % 3 == 1) {
            add(list, unknown);
            wrong += perf_evlist__open(list) != -ENOENT || descriptors() != before;
        }
        perf_evlist__delete(list);
    }
    EXPECT(wrong, 0);
    EXPECT(descriptors(), before);
    EXPECT(mappings(), 0);
    perf_thread_map__put(second_is_gone);
    dispose(held);
}
