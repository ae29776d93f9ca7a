/* In the x86 guest: rdpmc and multiplexing give the rates that pmu-registers.c states. */
#include "check.h"

/* In each microsecond. */
#define INSTRUCTIONS 2000
#define BRANCHES 400
#define EXPECT_WITHIN(actual, wanted, percent) \
    EXPECT_NEAR(actual, (wanted) / 100 * (100 - (percent)), (wanted) / 50 * (percent))

/* The loop has two instructions, and each lasts 2 ns. */
static void run_for(long microseconds)
{
    long turns = microseconds * 250;

    __asm__ volatile("1: sub $1, %0\n\tjnz 1b" : "+r"(turns) : : "cc");
}

/* The system calls of 100 reads. */
static long long system_calls_to_read(struct perf_evsel *evsel)
{
    FILE *file = fopen("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id", "r");
    struct perf_event_attr attr = event(PERF_TYPE_TRACEPOINT, 0, 0);

    EXPECT(fscanf(file, "%llu", &attr.config), 1);
    fclose(file);
    attr.exclude_kernel = 0;
    struct perf_evsel *calls = open_here(attr);
    perf_evsel__enable(calls);
    for (int i = 0; i < 100; i++)
        count(evsel, 0, 0);
    /* The last call is the one that reads this count. */
    long long made = count(calls, 0, 0) - 1;
    dispose(calls);
    return made;
}

static void read_by_rdpmc(__u64 config, long long rate)
{
    struct perf_evsel *evsel = open_here(event(PERF_TYPE_HARDWARE, config, 0));

    EXPECT(perf_evsel__enable(evsel), 0);
    run_for(10000);
    EXPECT(perf_evsel__mmap(evsel, 0), 0);
    run_for(10000);
    EXPECT_WITHIN(count(evsel, 0, 0), 20000 * rate, 1);
    EXPECT(system_calls_to_read(evsel), 0);
    long long direct = count(evsel, 0, 0);
    EXPECT(perf_evsel__disable(evsel), 0);
    EXPECT_NEAR(count(evsel, 0, 0), direct, direct / 100);
    EXPECT(system_calls_to_read(evsel), 100);
    dispose(evsel);
}

/* Events that have a counter at the end are read by rdpmc, and the others by the kernel. */
static void multiplex(void)
{
    struct perf_event_attr attr = event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 0);
    struct perf_counts_values counts[12];
    struct perf_evsel *evsels[12];

    attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    for (int i = 0; i < 12; i++)
        EXPECT(perf_evsel__mmap(evsels[i] = open_here(attr), 0), 0);
    for (int i = 0; i < 12; i++)
        perf_evsel__enable(evsels[i]);
    run_for(150000);
    for (int i = 0; i < 12; i++)
        perf_evsel__read(evsels[i], 0, 0, &counts[i]);
    for (int i = 0; i < 12; i++) {
        __s8 scaled;

        perf_counts_values__scale(&counts[i], true, &scaled);
        EXPECT(scaled, 1);
        EXPECT_WITHIN(counts[i].val, 150000LL * BRANCHES, 4);
        dispose(evsels[i]);
    }
}

int main(void)
{
    begin();
    read_by_rdpmc(PERF_COUNT_HW_INSTRUCTIONS, INSTRUCTIONS);
    read_by_rdpmc(PERF_COUNT_HW_BRANCH_INSTRUCTIONS, BRANCHES);
    multiplex();
}
