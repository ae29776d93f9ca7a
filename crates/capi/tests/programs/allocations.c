/* Reading a group allocates nothing, and neither does what a signal handler may call. */
#include "check.h"

static volatile int allocations;

void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t);

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    allocations++;
    return __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    allocations++;
    return __libc_realloc(old, size);
}

int main(void)
{
    begin();
    struct perf_event_attr attr = faults(100);
    int before = allocations;
    struct perf_evlist *list = perf_evlist__new();

    CHECK(allocations > before);
    attr.read_format = PERF_FORMAT_GROUP;
    struct perf_evsel *leader = add(list, attr), *member = add(list, faults(0));
    perf_evlist__set_leader(list);
    perf_evlist__set_maps(list, NULL, this_thread());
    EXPECT(perf_evlist__open(list), 0);

    before = allocations;
    EXPECT(perf_evsel__refresh(leader, 2), 0);
    EXPECT(perf_evsel__refresh(member, 2), -EINVAL);
    fault(500);
    EXPECT(count(leader, 0, 0), 200);
    EXPECT(perf_evsel__read_group(leader, 0, 0, (struct perf_counts_values[2]){0}, 2), 2);
    EXPECT(perf_evsel__check_fd(leader, 0), -1);
    CHECK(!perf_evsel__has_fd(leader, 0) && perf_evlist__next(list, leader) == member);
    EXPECT(allocations, before);
    perf_evlist__delete(list);
}
