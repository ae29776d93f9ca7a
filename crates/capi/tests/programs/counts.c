/* Counts of known numbers of page faults. With -DEXPORTED_ONLY, this uses only what libperf.so exports. */
#include "check.h"

static void every_read_format(void)
{
    for (__u64 format = 0; format < PERF_FORMAT_LOST << 1; format++) {
        struct perf_evlist *list = perf_evlist__new();
        struct perf_event_attr attr = faults(0);
        struct perf_counts_values counts;

        attr.read_format = format;
        struct perf_evsel *leader = add(list, attr);
        struct perf_evsel *member = add(list, event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN, 0));
        perf_evsel__attr(member)->disabled = 0;
        perf_evlist__set_leader(list);
        perf_evlist__set_maps(list, NULL, this_thread());
        EXPECT(perf_evlist__open(list), 0);
        fault(5);
        perf_evlist__enable(list);
        fault(40 + format);
        perf_evlist__disable(list);
        fault(5);
        EXPECT(perf_evsel__read(leader, 0, 0, &counts), 0);
        EXPECT_FAULTS(counts.val, 40 + format);
        EXPECT_FAULTS(count(member, 0, 0), 40 + format);
        EXPECT(counts.ena > 0, !!(format & PERF_FORMAT_TOTAL_TIME_ENABLED));
        EXPECT(counts.run > 0, !!(format & PERF_FORMAT_TOTAL_TIME_RUNNING));
        EXPECT(counts.id > 0, !!(format & PERF_FORMAT_ID));
        EXPECT(counts.lost, 0);
#ifndef EXPORTED_ONLY
        struct perf_counts_values both[3] = {[2].val = 7};
        EXPECT(perf_evsel__read_group(leader, 0, 0, both, 3), format & PERF_FORMAT_GROUP ? 2 : -EINVAL);
        if (format & PERF_FORMAT_GROUP) {
            CHECK(!memcmp(&both[0], &counts, sizeof(counts)) && both[2].val == 7);
            EXPECT(both[1].val, count(member, 0, 0));
            CHECK(both[1].ena == counts.ena && both[1].run == counts.run);
            EXPECT(both[1].id > counts.id, !!(format & PERF_FORMAT_ID));
        }
#endif
        perf_evlist__close(list);
        perf_evlist__delete(list);
    }
}

static void large_group(void)
{
    struct perf_evlist *list = perf_evlist__new();
    struct perf_event_attr attr = faults(0);

    attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID;
    struct perf_evsel *leader = add(list, attr), *member = add(list, attr);
    for (int i = 0; i < 100; i++)
        add(list, faults(0));
    perf_evlist__set_leader(list);
    perf_evlist__set_maps(list, NULL, this_thread());
    EXPECT(perf_evsel__open(member, NULL, this_thread()), -ENOTCONN);
    EXPECT(perf_evlist__open(list), 0);
    EXPECT(perf_evsel__enable(leader), 0);
    fault(30);
    EXPECT(perf_evsel__disable(leader), 0);
    EXPECT_FAULTS(count(leader, 0, 0), 30);
    EXPECT(count(member, 0, 0), -ENOSPC);
#ifndef EXPORTED_ONLY
    struct perf_counts_values *some = malloc(3 * sizeof(*some));
    EXPECT(perf_evsel__read_group(leader, 0, 0, some, 3), 102);
    EXPECT_FAULTS(some[0].val, 30);
    EXPECT(some[2].val, 0); /* It was never enabled. */
    EXPECT(perf_evsel__read_group(leader, 0, 0, NULL, 0), 102);
    EXPECT(perf_evsel__read_group(leader, 0, 0, NULL, 1), -EINVAL);
    EXPECT(perf_evsel__read_group(leader, 0, 0, some, -1), -EINVAL);
    EXPECT(perf_evsel__read_group(leader, 1, 0, some, 1), -EINVAL);
    EXPECT(perf_evsel__read_group(member, 0, 0, some, 1), -EINVAL);
    EXPECT(perf_evsel__read_group(NULL, 0, 0, some, 1), -EINVAL);
    free(some);
#endif
    perf_evlist__delete(list);
}

static void membership(void)
{
    struct perf_evlist *list = perf_evlist__new();
    struct perf_evsel *first = add(list, faults(1)), *each;
    int periods = 0;

    CHECK(!perf_evsel__cpus(first) && !perf_evsel__threads(first));
    perf_evlist__set_maps(list, usable_cpus(), this_thread());
    struct perf_evsel *second = add(list, faults(2)), *third = add(list, faults(3));
    CHECK(perf_evsel__cpus(first) == usable_cpus() && perf_evsel__threads(third) == this_thread());
    perf_evlist__remove(list, second);
    perf_evlist__for_each_evsel(list, each)
        periods = periods * 10 + perf_evsel__attr(each)->sample_period;
    EXPECT(periods, 13);
    perf_evsel__delete(second);
#ifndef EXPORTED_ONLY
    EXPECT(perf_evlist__nr_groups(list), 0);
    perf_evlist__set_leader(list);
    EXPECT(perf_evlist__nr_groups(list), 1);
#endif
    perf_evlist__delete(list);
}

static void mapped(void)
{
    struct perf_evsel *evsel = open_here(faults(0));

    CHECK(!perf_evsel__mmap_base(evsel, 0, 0));
    EXPECT(perf_evsel__mmap(evsel, 3), -1);
    EXPECT(perf_evsel__mmap(evsel, 2), 0);
    EXPECT(perf_evsel__mmap(evsel, 2), -EINVAL);
    struct perf_event_mmap_page *page = perf_evsel__mmap_base(evsel, 0, 0);
    EXPECT(page->data_size, 2 * getpagesize());
    EXPECT(perf_evsel__enable(evsel), 0);
    fault(25);
    EXPECT_FAULTS(count(evsel, 0, 0), 25);
    perf_evsel__munmap(evsel);
    CHECK(!perf_evsel__mmap_base(evsel, 0, 0));
    EXPECT(count(evsel, 0, 1), -EINVAL);
    dispose(evsel);
}

#ifndef EXPORTED_ONLY
static void by_cpu_and_thread(void)
{
    struct perf_thread_map *twice = perf_thread_map__new_array(2, (pid_t[]){0, gettid()});
    struct perf_evlist *list = perf_evlist__new();
    struct perf_evsel *evsel = add(list, faults(0));
    int cpus = perf_cpu_map__nr(usable_cpus());

    perf_evlist__set_maps(list, usable_cpus(), twice);
    perf_thread_map__put(twice);
    EXPECT(perf_evlist__open(list), 0);
    for (int cpu = 0; cpu < cpus; cpu++) {
        move_to(cpu);
        fault(7);
        EXPECT(perf_evsel__enable_cpu(evsel, cpu), 0);
        fault(10 + cpu);
        EXPECT(perf_evsel__disable_cpu(evsel, cpu), 0);
    }
    EXPECT(perf_evsel__enable_thread(evsel, 1), 0);
    for (int cpu = 0; cpu < cpus; cpu++) {
        move_to(cpu);
        fault(100);
    }
    EXPECT(perf_evsel__disable(evsel), 0);
    for (int cpu = 0; cpu < cpus; cpu++) {
        EXPECT_FAULTS(count(evsel, cpu, 0), 10 + cpu);
        EXPECT_FAULTS(count(evsel, cpu, 1), 110 + cpu);
        perf_evsel__close_cpu(evsel, cpu);
        EXPECT(count(evsel, cpu, 1), -EINVAL);
        EXPECT(perf_evsel__enable_cpu(evsel, cpu), -1);
    }
    perf_evlist__delete(list);
}
#endif

static void scaling(uint64_t running, bool scale, int value, int outcome)
{
    struct perf_counts_values counts = {.val = 1000, .ena = 30, .run = running};
    __s8 scaled = 9;

    perf_counts_values__scale(&counts, scale, &scaled);
    EXPECT(counts.val, value);
    EXPECT(scaled, outcome);
}

int main(void)
{
    struct perf_event_attr unknown = event(PERF_TYPE_SOFTWARE, 999, 0);

    begin();
    struct perf_evsel *evsel = perf_evsel__new(&unknown);
    EXPECT(perf_evsel__open(evsel, NULL, this_thread()), -ENOENT);
    EXPECT(perf_evsel__mmap(evsel, 1), -EINVAL);
    perf_evsel__delete(evsel);
    every_read_format();
    large_group();
    membership();
    mapped();
#ifndef EXPORTED_ONLY
    by_cpu_and_thread();
#endif
    scaling(20, true, 1500, 1);
    scaling(30, true, 1000, 0);
    scaling(0, true, 0, -1);
    scaling(20, false, 1000, 0);
}
