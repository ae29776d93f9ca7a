/* Null pointers, indices out of range and calls out of order get errors. */
#include "check.h"
#include <limits.h>

static void bad_index(struct perf_evsel *evsel, int index, int error)
{
    EXPECT(count(evsel, index, 0), -EINVAL);
    EXPECT(count(evsel, 0, index), -EINVAL);
    EXPECT(perf_evsel__enable_cpu(evsel, index), -1);
    EXPECT(errno, error);
    EXPECT(perf_evsel__enable_thread(evsel, index), -1);
    EXPECT(perf_evsel__disable_cpu(evsel, index), -1);
    EXPECT(perf_evsel__refresh_cpu(evsel, 1, index), -error);
    EXPECT(perf_evsel__period_cpu(evsel, 1, index), -error);
    EXPECT(perf_evsel__set_signal_cpu(evsel, F_OWNER_TID, SIGIO, NULL, index), -error);
    errno = 0;
    EXPECT(perf_evsel__check_fd_cpu(evsel, index, 3), -1);
    EXPECT(errno, 0);
    CHECK(!perf_evsel__mmap_base(evsel, index, index));
    perf_evsel__close_cpu(evsel, index);
    EXPECT(errno, error);
}

static void not_open(struct perf_evsel *evsel, int error)
{
    bad_index(evsel, 0, error);
    EXPECT(perf_evsel__enable(evsel), -1);
    EXPECT(perf_evsel__disable(evsel), -1);
    EXPECT(perf_evsel__refresh(evsel, 1), -error);
    EXPECT(perf_evsel__period(evsel, 1), -error);
    EXPECT(perf_evsel__set_signal(evsel, F_OWNER_TID, SIGIO, NULL), -error);
    EXPECT(perf_evsel__mmap(evsel, 1), -EINVAL);
    perf_evsel__munmap(evsel);
    dispose(evsel);
}

static void bad_values(void)
{
    struct perf_evsel *evsel = open_here(faults(100));

    bad_index(evsel, -1, EINVAL);
    bad_index(evsel, 1, EINVAL);
    bad_index(evsel, INT_MAX, EINVAL);
    EXPECT(perf_evsel__read(evsel, 0, 0, NULL), -EINVAL);
    EXPECT(perf_evsel__refresh(evsel, -1), -EINVAL);
    EXPECT(perf_evsel__period(evsel, 0), -EINVAL);
    EXPECT(perf_evsel__mmap(evsel, -1), -1);
    EXPECT(perf_evsel__set_signal(evsel, 3, SIGIO, NULL), -EINVAL);
    EXPECT(perf_evsel__set_signal(evsel, F_OWNER_TID, SIGKILL, NULL), -EINVAL);
    EXPECT(perf_evsel__set_signal(evsel, F_OWNER_TID, UINT_MAX, NULL), -EINVAL);
    EXPECT(count(evsel, 0, 0), 0);
    perf_evsel__attr(evsel)->size = UINT_MAX;
    EXPECT(perf_evsel__open(evsel, NULL, this_thread()), -E2BIG);
    dispose(evsel);
}

static void versions_of_structs(void)
{
    struct perf_event_attr attr = faults(100);
    struct {
        struct perf_evsel_open_opts opts;
        long later;
    } newer = {{.sz = sizeof(newer)}, 0};
    struct perf_evsel_open_opts older = {.sz = offsetof(struct perf_evsel_open_opts, fcntl_flags), .signal = -5};
    struct perf_evsel_open_opts unsized = {0};
    LIBPERF_OPTS(perf_evsel_open_opts, no_signal, .owner_type = F_OWNER_PID);

    attr.size = PERF_ATTR_SIZE_VER0;
    void *oldest = memcpy(malloc(attr.size), &attr, attr.size);
    struct perf_evsel *evsel = perf_evsel__new(oldest);
    free(oldest);
    EXPECT(perf_evsel__open_opts(evsel, NULL, this_thread(), NULL), 0);
    EXPECT(perf_evsel__open_opts(evsel, NULL, this_thread(), &older), 0);
    EXPECT(perf_evsel__open_opts(evsel, NULL, this_thread(), &newer.opts), 0);
    newer.later = 1;
    EXPECT(perf_evsel__open_opts(evsel, NULL, this_thread(), &newer.opts), -EINVAL);
    EXPECT(perf_evsel__open_opts(evsel, NULL, this_thread(), &unsized), -EINVAL);
    EXPECT(perf_evsel__open_opts(evsel, NULL, this_thread(), &no_signal), -EINVAL);
    not_open(evsel, EBADF);
}

static void ownership(void)
{
    struct perf_evlist *list = perf_evlist__new(), *other = perf_evlist__new();
    struct perf_evsel *leader = add(list, faults(0)), *member = add(list, faults(0));

    perf_evlist__add(other, leader);
    EXPECT(errno, EBUSY);
    perf_evlist__add(other, NULL);
    perf_evlist__remove(other, leader);
    perf_evlist__set_leader(other);
    CHECK(!perf_evlist__next(other, NULL) && !perf_evlist__next(other, leader));
    perf_evsel__delete(leader);
    CHECK(strstr(last_message, "before deleting") && perf_evlist__next(list, NULL) == leader);
    EXPECT(perf_evlist__mmap(list, 1), -1);
    EXPECT(perf_evlist__poll(list, -1), 0);
    perf_evlist__set_leader(list);
    perf_evlist__remove(list, leader);
    perf_evsel__delete(leader);
    EXPECT(perf_evsel__open(member, NULL, this_thread()), -ENOTCONN);
    perf_evlist__delete(list);
    perf_evlist__delete(other);
}

static void null_handles(void)
{
    not_open(NULL, EINVAL);
    CHECK(!perf_evsel__new(NULL) && !perf_evsel__attr(NULL) && !perf_evsel__cpus(NULL) && !perf_evsel__threads(NULL));
    EXPECT(perf_evsel__open(NULL, NULL, NULL), -EINVAL);
    EXPECT(perf_evsel__open_opts(NULL, NULL, NULL, NULL), -EINVAL);
    EXPECT(perf_evsel__set_close_on_exec(NULL), -EINVAL);
    CHECK(!perf_evsel__has_fd(NULL, 0));
    perf_counts_values__scale(NULL, true, NULL);

    void (*const on_list[])(struct perf_evlist *) = {
        perf_evlist__close, perf_evlist__enable, perf_evlist__disable, perf_evlist__munmap, perf_evlist__set_leader,
    };
    for (size_t i = 0; i < sizeof(on_list) / sizeof(*on_list); i++) {
        errno = 0;
        on_list[i](NULL);
        EXPECT(errno, EINVAL);
    }
    perf_evlist__add(NULL, NULL);
    perf_evlist__remove(NULL, NULL);
    perf_evlist__set_maps(NULL, NULL, NULL);
    perf_evlist__delete(NULL);
    EXPECT(perf_evlist__open(NULL), -EINVAL);
    EXPECT(perf_evlist__open_opts(NULL, NULL), -EINVAL);
    EXPECT(perf_evlist__mmap(NULL, 1), -1);
    EXPECT(perf_evlist__poll(NULL, 0), -1);
    EXPECT(perf_evlist__filter_pollfd(NULL, POLLHUP), 0);
    EXPECT(perf_evlist__nr_groups(NULL), 0);
    CHECK(!perf_evlist__next(NULL, NULL) && !perf_evlist__next_mmap(NULL, NULL, false));

    EXPECT(perf_mmap__read_init(NULL), -EINVAL);
    CHECK(!perf_mmap__read_event(NULL));
    perf_mmap__consume(NULL);
    perf_mmap__read_done(NULL);
}

static void bad_maps(void)
{
    CHECK(!perf_cpu_map__read(NULL) && !perf_cpu_map__new("0-2000000000") && !perf_cpu_map__new("1\xff"));
    EXPECT(perf_cpu_map__cpu(usable_cpus(), -1).cpu, -1);
    CHECK(!perf_thread_map__new_array(-1, NULL) && !perf_thread_map__get(NULL) && !perf_thread_map__comm(NULL, 0));
    perf_thread_map__set_pid(NULL, 0, 7);
    perf_thread_map__set_pid(this_thread(), 1, 7);
    perf_thread_map__put(NULL);
    EXPECT(perf_thread_map__pid(this_thread(), 1), -1);
    EXPECT(perf_thread_map__pid(NULL, 0), -1);
}

int main(void)
{
    begin();
    bad_values();
    versions_of_structs();
    ownership();
    null_handles();
    bad_maps();
    libperf_init(NULL);
    last_message[0] = 0;
    EXPECT(perf_evsel__set_signal(NULL, 3, SIGIO, NULL), -EINVAL);
    EXPECT(last_message[0], 0);
}
