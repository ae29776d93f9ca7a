/* The kernel's surprises around overflow, each of which must be handled or refused. */
#include "check.h"
#include <linux/hw_breakpoint.h>

static struct perf_evsel *watched;
static volatile int signals, last_fd, refreshes;

static void on_overflow(int signal UNUSED, siginfo_t *info, void *context UNUSED)
{
    signals++;
    last_fd = info->si_fd;
    if (refreshes > 0 && refreshes--)
        perf_evsel__refresh(watched, 1);
}

static int watch(struct perf_event_attr attr)
{
    struct sigaction action = calling(on_overflow);

    perf_evsel__delete(watched);
    watched = open_here(attr);
    signals = 0;
    return perf_evsel__set_signal(watched, F_OWNER_TID, SIGRTMIN, &action);
}

static void changing_the_period_while_running(int limit, int wanted)
{
    EXPECT(watch(faults(1000)), 0);
    EXPECT(perf_evsel__refresh(watched, limit), 0);
    fault(1500);
    EXPECT(perf_evsel__period(watched, 200), 0);
    fault(100);
    EXPECT(signals, 1);
    fault(1000);
    EXPECT(signals, wanted);
}

static void refreshing_in_the_handler(void)
{
    EXPECT(watch(faults(50)), 0);
    refreshes = 6;
    EXPECT(perf_evsel__refresh(watched, 1), 0);
    fault(1000);
    EXPECT(signals, 7);
    EXPECT(count(watched, 0, 0), 350);
}

/* Were the handler installed last, the first page fault after arming would kill the program. */
static void arming_a_running_event(void)
{
    struct sigaction action = calling(on_overflow);
    struct perf_event_attr attr = faults(1);
    LIBPERF_OPTS(perf_evsel_open_opts, opts, .open_flags = PERF_FLAG_FD_CLOEXEC, .fcntl_flags = O_NONBLOCK,
                 .signal = SIGRTMIN + 1, .sigact = &action);

    attr.disabled = 0;
    struct perf_evlist *list = perf_evlist__new();
    struct perf_evsel *evsel = add(list, attr);
    EXPECT(perf_evsel__open_opts(evsel, NULL, this_thread(), &opts), 0);
    EXPECT(perf_evlist__mmap(list, 1), 0);
    signals = 0;
    fault(20);
    EXPECT_FAULTS(signals, 20);
    EXPECT(fcntl(last_fd, F_GETFD), FD_CLOEXEC);
    EXPECT(fcntl(last_fd, F_GETFL) & (O_NONBLOCK | O_ASYNC), O_NONBLOCK | O_ASYNC);

    if (!fork()) {
        perf_evlist__delete(list);
        _exit(0);
    }
    while (wait(NULL) > 0)
        continue;
    signals = 0;
    fault(20);
    CHECK(signals >= 20);

    /* The ring keeps the event open. */
    perf_evlist__close(list);
    signals = 0;
    fault(20);
    EXPECT(signals, 0);
    perf_evlist__delete(list);
}

static void closing(void)
{
    EXPECT(watch(faults(10)), 0);
    EXPECT(perf_evsel__mmap(watched, 1), 0);
    EXPECT(perf_evsel__enable(watched), 0);
    fault(10);
    EXPECT(fcntl(last_fd, F_GETFD), 0);
    EXPECT(perf_evsel__set_close_on_exec(watched), 0);
    EXPECT(fcntl(last_fd, F_GETFD), FD_CLOEXEC);
    perf_evsel__close(watched);
    signals = 0;
    fault(100);
    EXPECT(signals, 0);
    CHECK(!perf_evsel__has_fd(watched, last_fd) && !perf_evsel__has_fd(watched, -1));
    EXPECT(perf_evsel__open(watched, NULL, this_thread()), 0);
    CHECK(perf_evsel__has_fd(watched, last_fd));
    EXPECT(fcntl(last_fd, F_GETFD), FD_CLOEXEC);
}

static void refusals(void)
{
    struct perf_event_attr attr = faults(0);

    EXPECT(watch(attr), -EINVAL);
    CHECK(strstr(last_message, "never overflows"));
    EXPECT(perf_evsel__refresh(watched, 1), -EINVAL);
    EXPECT(perf_evsel__period(watched, 10), -EINVAL);

    attr = faults(100);
    attr.inherit = 1;
    EXPECT(watch(attr), -EINVAL);
    CHECK(strstr(last_message, "each thread"));
    EXPECT(perf_evsel__refresh(watched, 1), -EINVAL);
    EXPECT(perf_evsel__mmap(watched, 1), -1);
    CHECK(strstr(last_message, "each CPU"));

    attr = faults(100);
    attr.sample_type = PERF_SAMPLE_PERIOD;
    EXPECT(watch(attr), -EINVAL);
    CHECK(strstr(last_message, "PERF_SAMPLE_PERIOD"));
    EXPECT(perf_evsel__refresh(watched, 1), -EINVAL);
    EXPECT(perf_evsel__period(watched, 10), -EINVAL);

    perf_evsel__attr(watched)->sigtrap = 1;
    EXPECT(perf_evsel__open(watched, NULL, this_thread()), -EINVAL);
    CHECK(strstr(last_message, "remove_on_exec"));
}

/* A timer honours its period even with PERF_SAMPLE_PERIOD. */
static void clock_with_sample_period(void)
{
    struct perf_event_attr attr = event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, 1000000);

    attr.sample_type = PERF_SAMPLE_PERIOD;
    EXPECT(watch(attr), 0);
    EXPECT(perf_evsel__refresh(watched, 3), 0);
    for (int i = 0; i < 5000 && signals < 3; i++)
        spin(1000000);
    EXPECT(signals, 3);
    CHECK(count(watched, 0, 0) >= 3000000);
}

enum start { BY_LIST, LEADER_FIRST, AT_OPEN };

static void member_under_a_leader_of_another_kind(struct perf_event_attr leads, struct perf_event_attr follows,
                                                  enum start start)
{
    struct perf_evlist *list = perf_evlist__new();
    struct perf_evsel *leader = add(list, leads), *member = add(list, follows);

    perf_evsel__attr(leader)->disabled = perf_evsel__attr(member)->disabled = start != AT_OPEN;
    perf_evlist__set_leader(list);
    perf_evlist__set_maps(list, NULL, this_thread());
    EXPECT(perf_evlist__open(list), 0);
    EXPECT(perf_evlist__poll(list, 0), 0);
    if (start == BY_LIST)
        perf_evlist__enable(list);
    if (start == LEADER_FIRST)
        EXPECT(perf_evsel__enable(leader) || perf_evsel__enable(member), 0);
    fault(10);
    CHECK(count(member, 0, 0) >= 10);
    perf_evlist__delete(list);
}

static void member_under_a_leader_that_has_stopped(void)
{
    struct perf_evlist *list = perf_evlist__new();
    struct perf_evsel *leader = add(list, faults(10));
    struct perf_evsel *member = add(list, event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, 0));

    perf_evlist__set_leader(list);
    perf_evlist__set_maps(list, NULL, this_thread());
    EXPECT(perf_evlist__open(list) || perf_evsel__refresh(leader, 1), 0);
    fault(50);
    EXPECT(perf_evsel__enable(member), 0);
    fault(50);
    EXPECT(count(leader, 0, 0), 10);
    perf_evlist__delete(list);
}

#ifdef __x86_64__
static void spent_breakpoint(void)
{
    static volatile long variable;
    struct perf_event_attr attr = event(PERF_TYPE_BREAKPOINT, 0, 10);

    attr.bp_type = HW_BREAKPOINT_W;
    attr.bp_addr = (__u64)&variable;
    attr.bp_len = sizeof(variable);
    EXPECT(watch(attr), 0);
    EXPECT(perf_evsel__refresh(watched, 2), 0);
    for (int i = 0; i < 100; i++) {
        variable = i;
        if (i == 15)
            EXPECT(perf_evsel__refresh(watched, 1), 0);
    }
    EXPECT(signals, 3);
    EXPECT(perf_evsel__refresh(watched, 1), -ESTALE);
    EXPECT(perf_evsel__open(watched, NULL, this_thread()), 0);
    EXPECT(perf_evsel__refresh(watched, 1), 0);
}
#endif

int main(void)
{
    begin();
    changing_the_period_while_running(0, 6);
    changing_the_period_while_running(3, 3);
    changing_the_period_while_running(1, 1);
    refreshing_in_the_handler();
    arming_a_running_event();
    closing();
    refusals();
    clock_with_sample_period();
    for (enum start start = BY_LIST; start <= AT_OPEN; start++) {
        struct perf_event_attr clock = event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, 0);
        struct perf_event_attr timer = event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, 1000000);

        member_under_a_leader_of_another_kind(faults(0), clock, start);
        member_under_a_leader_of_another_kind(clock, faults(0), start);
        member_under_a_leader_of_another_kind(timer, clock, start);
    }
    member_under_a_leader_that_has_stopped();
#ifdef __x86_64__
    spent_breakpoint();
#endif
    perf_evsel__delete(watched);
}
