/* What the test programs share. Each prints the answers that it checks, and exits with 1 at a wrong one. */
#ifndef CHECK_H
#define CHECK_H

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <perf/core.h>
#include <perf/cpumap.h>
#include <perf/event.h>
#include <perf/evlist.h>
#include <perf/evsel.h>
#include <perf/mmap.h>
#include <perf/threadmap.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(actual, wanted) expect(__LINE__, #actual, (long long)(actual), (wanted), 0)
#define EXPECT_NEAR(actual, wanted, excess) expect(__LINE__, #actual, (long long)(actual), (wanted), (excess))
/* A memory checker takes page faults of its own. */
#define EXPECT_FAULTS(actual, wanted) EXPECT_NEAR(actual, wanted, getenv("MEMORY_CHECKER") ? 5000 : 0)
#define CHECK(condition) EXPECT(!!(condition), 1)
#define UNUSED __attribute__((unused))

static char answers[1 << 20];

static inline void expect(int line, const char *what, long long actual, long long wanted, long long excess)
{
    if (actual < wanted || actual > wanted + excess) {
        fprintf(stderr, "line %d: %s is %lld, not %lld (errno %d)\n", line, what, actual, wanted, errno);
        _exit(1);
    }
    printf("line %d: %lld\n", line, actual);
}

static char last_message[256];

static inline int keep_message(enum libperf_print_level level, const char *format, va_list arguments)
{
    return level <= LIBPERF_WARN ? vsnprintf(last_message, sizeof(last_message), format, arguments) : 0;
}

/* Takes now the page faults that code, data, stack and output would otherwise add to a count. */
static inline void begin(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    volatile char stack[1 << 16];
    char line[4096], access[5];
    unsigned long start, end;

    for (size_t i = 0; i < sizeof(stack); i++)
        stack[i] = 0;
    memset(answers, 1, sizeof(answers));
    setvbuf(stdout, answers, _IOFBF, sizeof(answers));
    while (!getenv("MEMORY_CHECKER") && fgets(line, sizeof(line), maps))
        if (sscanf(line, "%lx-%lx %4s", &start, &end, access) == 3 && access[0] == 'r')
            madvise((void *)start, end - start, access[1] == 'w' ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
    fclose(maps);
    libperf_init(keep_message);
    EXPECT(!last_message[0], 1);
}

static inline char *fresh_pages(size_t count)
{
    size_t size = count * getpagesize();
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    madvise(pages, size, MADV_NOHUGEPAGE);
    return pages;
}

__attribute__((no_sanitize_address)) static inline void touch(volatile char *pages, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pages[i * getpagesize()] = 1;
}

/* Takes exactly `count` page faults. */
static inline void fault(size_t count)
{
    char *pages = fresh_pages(count);

    touch(pages, count);
    munmap(pages, count * getpagesize());
}

/* Takes at least `cycles`. */
static inline void spin(long cycles)
{
    for (volatile long i = 0; i < cycles; i++)
        continue;
}

/* A disabled event in user code. */
static inline struct perf_event_attr event(__u32 type, __u64 config, __u64 period)
{
    return (struct perf_event_attr){
        .type = type, .size = sizeof(struct perf_event_attr), .config = config, .sample_period = period,
        .disabled = 1, .exclude_kernel = 1, .exclude_hv = 1,
    };
}

static inline struct perf_event_attr faults(__u64 period)
{
    return event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, period);
}

static struct perf_thread_map *kept_thread;
static struct perf_cpu_map *kept_cpus;

__attribute__((destructor)) static void put_kept_maps(void)
{
    perf_thread_map__put(kept_thread);
    perf_cpu_map__put(kept_cpus);
}

static inline struct perf_thread_map *this_thread(void)
{
    return kept_thread ? kept_thread : (kept_thread = perf_thread_map__new_array(1, &(pid_t){0}));
}

static inline struct perf_evsel *open_here(struct perf_event_attr attr)
{
    struct perf_evsel *evsel = perf_evsel__new(&attr);

    EXPECT(perf_evsel__open(evsel, NULL, this_thread()), 0);
    return evsel;
}

static inline struct perf_evsel *add(struct perf_evlist *list, struct perf_event_attr attr)
{
    struct perf_evsel *evsel = perf_evsel__new(&attr);

    perf_evlist__add(list, evsel);
    return evsel;
}

static inline void dispose(struct perf_evsel *evsel)
{
    perf_evsel__close(evsel);
    perf_evsel__delete(evsel);
}

/* The count, or the negated error. */
static inline long long count(struct perf_evsel *evsel, int cpu_index, int thread_index)
{
    struct perf_counts_values counts;
    int error = perf_evsel__read(evsel, cpu_index, thread_index, &counts);

    return error ? error : (long long)counts.val;
}

/* Two of the CPUs that this process may use, or its only one. */
static inline struct perf_cpu_map *usable_cpus(void)
{
    char list[32] = "";
    cpu_set_t allowed;

    if (kept_cpus)
        return kept_cpus;
    sched_getaffinity(0, sizeof(allowed), &allowed);
    for (int cpu = 0, found = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            sprintf(list + strlen(list), found++ ? ",%d" : "%d", cpu);
    return kept_cpus = perf_cpu_map__new(list);
}

static inline void move_to(int cpu_index)
{
    cpu_set_t only;

    CPU_ZERO(&only);
    CPU_SET(perf_cpu_map__cpu(usable_cpus(), cpu_index).cpu, &only);
    if (sched_setaffinity(0, sizeof(only), &only))
        abort();
}

static inline struct sigaction calling(void (*handler)(int, siginfo_t *, void *))
{
    return (struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART};
}

#endif
