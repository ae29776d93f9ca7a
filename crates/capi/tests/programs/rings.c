/* Samples of page faults at known addresses, read from rings. */
#include "check.h"

static char *pages;
static int found[4096];

/* A sample has 24 bytes, so some run over the end of the ring. */
static struct perf_event_attr samples(void)
{
    struct perf_event_attr attr = faults(1);

    attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_ADDR;
    attr.wakeup_events = 1;
    return attr;
}

static void touch_range(struct perf_evlist *list, int first, int count)
{
    perf_evlist__enable(list);
    touch(pages + first * getpagesize(), count);
    perf_evlist__disable(list);
}

/* Puts the numbers of the sampled pages in `found`, and returns how many there are. */
static int drain(struct perf_mmap *ring)
{
    union perf_event *record;
    int count = 0;

    EXPECT(perf_mmap__read_init(ring), 0);
    while ((record = perf_mmap__read_event(ring))) {
        __u64 page = (record->sample.array[1] - (__u64)pages) / getpagesize();

        if (record->header.type == PERF_RECORD_SAMPLE && page < 4096)
            found[count++] = page;
        perf_mmap__consume(ring);
    }
    perf_mmap__read_done(ring);
    return count;
}

static bool runs(int count, int first, int step)
{
    for (int i = 0; i < count; i++)
        if (found[i] != first + i * step)
            return false;
    return true;
}

static struct perf_evlist *map(struct perf_event_attr attr, int events, struct perf_cpu_map *cpus,
                               struct perf_thread_map *threads)
{
    struct perf_evlist *list = perf_evlist__new();

    pages = fresh_pages(4096);
    while (events--)
        add(list, attr);
    /* Given NULL for the CPUs, libperf maps nothing. */
    cpus = cpus ? perf_cpu_map__get(cpus) : perf_cpu_map__new_any_cpu();
    perf_evlist__set_maps(list, cpus, threads);
    perf_cpu_map__put(cpus);
    EXPECT(perf_evlist__open(list), 0);
    EXPECT(perf_evlist__mmap(list, 4), 0);
    return list;
}

static void wrapping(void)
{
    struct perf_evlist *list = map(samples(), 1, NULL, this_thread());
    struct perf_mmap *ring = perf_evlist__next_mmap(list, NULL, false);

    CHECK(!perf_evlist__next_mmap(list, ring, false) && !perf_evlist__next_mmap(list, NULL, true));
    EXPECT(perf_evlist__poll(list, 0), 0);
    for (int first = 0; first < 4000; first += 100) {
        touch_range(list, first, 100);
        EXPECT(perf_evlist__poll(list, 5000), 1);
        EXPECT(perf_evlist__filter_pollfd(list, POLLHUP), 1);
        EXPECT(drain(ring), 100);
        CHECK(runs(100, first, 1));
    }
    perf_evlist__munmap(list);
    perf_evlist__delete(list);
}

static void a_ring_for_each_cpu(void)
{
    struct perf_evlist *list = map(samples(), 2, usable_cpus(), this_thread());
    struct perf_mmap *ring;
    int cpu;

    perf_cpu_map__for_each_idx(cpu, usable_cpus()) {
        move_to(cpu);
        touch_range(list, 100 * cpu, 20 + cpu);
    }
    cpu = 0;
    perf_evlist__for_each_mmap(list, ring, false) {
        EXPECT(drain(ring), 2 * (20 + cpu));
        EXPECT(found[1], 100 * cpu++);
    }
    EXPECT(cpu, perf_cpu_map__nr(usable_cpus()));
    perf_evlist__delete(list);
}

static void overwriting(void)
{
    struct perf_event_attr attr = samples();

    attr.write_backward = 1;
    struct perf_evlist *list = map(attr, 1, NULL, this_thread());
    struct perf_mmap *ring = perf_evlist__next_mmap(list, NULL, true);
    int room = 4 * getpagesize() / 24;

    CHECK(!perf_evlist__next_mmap(list, NULL, false));
    touch_range(list, 0, 10);
    EXPECT(drain(ring), 10);
    CHECK(runs(10, 9, -1));
    EXPECT(drain(ring), 0);
    touch_range(list, 10, 4000);
    int kept = drain(ring);
    EXPECT_FAULTS((room < 4000 ? room : 4000) - kept, 0);
    CHECK(kept > 100 && runs(kept, 4009, -1));
    perf_evlist__delete(list);
}

/* The records of processes that have gone can still be read, and then their rings go too. */
static void hanging_up(void)
{
    struct perf_mmap *ring;
    pid_t children[2];
    int go[2], index = 0;

    CHECK(!pipe(go));
    char *theirs = fresh_pages(4096);
    for (int i = 0; i < 2; i++)
        if (!(children[i] = fork())) {
            close(go[1]);
            if (read(go[0], &index, 1) == 0)
                touch(theirs, 30 + i);
            _exit(0);
        }
    struct perf_thread_map *threads = perf_thread_map__new_array(2, children);
    struct perf_evlist *list = map(samples(), 1, NULL, threads);
    perf_thread_map__put(threads);
    pages = theirs;
    perf_evlist__enable(list);
    close(go[1]);
    while (wait(NULL) > 0)
        continue;
    EXPECT(perf_evlist__poll(list, 5000), 2);
    EXPECT(perf_evlist__filter_pollfd(list, POLLHUP), 0);
    perf_evlist__for_each_mmap(list, ring, false) {
        EXPECT(drain(ring), 30 + index++);
        EXPECT(perf_mmap__read_init(ring), -ENOENT);
        CHECK(!perf_mmap__read_event(ring));
    }
    EXPECT(index, 2);
    perf_evlist__delete(list);
}

int main(void)
{
    begin();
    wrapping();
    overwriting();
    a_ring_for_each_cpu();
    hanging_up();
}
