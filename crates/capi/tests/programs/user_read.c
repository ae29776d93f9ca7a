/* On arm64 with kernel.perf_user_access=1: a thread reads its own counter without the kernel. */
#include "check.h"

static struct perf_evsel *evsel;

/* The fewest instructions from one read to the next. */
static long long cost(void)
{
    long long least = 1 << 30;

    for (int i = 0; i < 100; i++) {
        struct perf_counts_values first, second;

        perf_evsel__read(evsel, 0, 0, &first);
        perf_evsel__read(evsel, 0, 0, &second);
        if ((long long)(second.val - first.val) < least)
            least = second.val - first.val;
    }
    return least;
}

static void *read_elsewhere(void *result)
{
    *(long long *)result = count(evsel, 0, 0);
    return NULL;
}

/* With a limit it cannot be stopped and started, which is what puts its page right. */
static void mapped_while_running_under_a_limit(struct perf_event_attr attr)
{
    attr.sample_period = 1 << 30;
    evsel = open_here(attr);
    EXPECT(perf_evsel__refresh(evsel, 1), 0);
    long long before = count(evsel, 0, 0);
    EXPECT(perf_evsel__mmap(evsel, 0), 0);
    EXPECT_NEAR(count(evsel, 0, 0), before, 1 << 28);
    perf_evsel__munmap(evsel);
    EXPECT_NEAR(count(evsel, 0, 0), before, 1 << 28);
    EXPECT(perf_evsel__mmap(evsel, 0), 0);
    perf_evsel__close_cpu(evsel, 0);
    EXPECT(count(evsel, 0, 0), -EINVAL);
    dispose(evsel);
}

int main(void)
{
    /* The kernel's instructions count too, so that a system call shows. */
    struct perf_event_attr attr = event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, 0);
    long long elsewhere;
    pthread_t other;
    int status;

    begin();
    attr.exclude_kernel = 0;
    attr.config1 = 2;
    evsel = open_here(attr);
    EXPECT(perf_evsel__enable(evsel), 0);
    spin(100000);
    long long by_kernel = cost(), before = count(evsel, 0, 0);
    EXPECT(perf_evsel__mmap(evsel, 0), 0);
    long long direct = cost(), between = count(evsel, 0, 0);
    CHECK(direct > 0 && 3 * direct < by_kernel);

    pthread_create(&other, NULL, read_elsewhere, &elsewhere);
    pthread_join(other, NULL);
    if (!fork())
        _exit(count(evsel, 0, 0) < elsewhere);
    wait(&status);
    EXPECT(status, 0);
    EXPECT(perf_evsel__disable(evsel), 0);
    CHECK(before < between && between < elsewhere && elsewhere < count(evsel, 0, 0));
    printf("perf_evsel__read: %lld instructions in user space, %lld through the kernel\n", direct, by_kernel);
    dispose(evsel);
    mapped_while_running_under_a_limit(attr);
}
