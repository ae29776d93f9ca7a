/*
 * What reading a group of two costs: by a raw read, through our library and through libperf.
 *
 * Usage: read OUR_LIBRARY.so LIBPERF.so
 */
#include <dlfcn.h>
#include <err.h>
#include <linux/perf_event.h>
#include <perf/evlist.h>
#include <perf/evsel.h>
#include <perf/threadmap.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define READS 1000
#define ROUNDS 1001

/* Both libraries have the same names, so each is loaded by itself. */
#define IN(library, function) ((__typeof__(function) *)dlsym(library, #function))

struct group {
    struct perf_evsel *leader, *member;
    __typeof__(perf_evsel__read) *read;
    __typeof__(perf_evsel__read_group) *read_group;
};

static struct group ours, theirs;
static int raw_leader;
static struct perf_counts_values counts[2];

static struct perf_event_attr attr_of(bool is_leader)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE, .size = sizeof(struct perf_event_attr), .exclude_kernel = 1, .disabled = is_leader,
        .config = is_leader ? PERF_COUNT_SW_PAGE_FAULTS : PERF_COUNT_SW_PAGE_FAULTS_MIN,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | (is_leader ? PERF_FORMAT_GROUP : 0),
    };
}

static struct group open_group(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    struct perf_event_attr leader = attr_of(true), member = attr_of(false);

    if (!library)
        errx(1, "%s", dlerror());
    struct perf_evlist *list = IN(library, perf_evlist__new)();
    struct group group = {IN(library, perf_evsel__new)(&leader), IN(library, perf_evsel__new)(&member),
                          IN(library, perf_evsel__read), IN(library, perf_evsel__read_group)};

    IN(library, perf_evlist__add)(list, group.leader);
    IN(library, perf_evlist__add)(list, group.member);
    IN(library, perf_evlist__set_leader)(list);
    IN(library, perf_evlist__set_maps)(list, NULL, IN(library, perf_thread_map__new_array)(1, &(pid_t){0}));
    if (IN(library, perf_evlist__open)(list) || IN(library, perf_evsel__enable)(group.leader))
        err(1, "%s", path);
    return group;
}

static void open_raw(void)
{
    struct perf_event_attr leader = attr_of(true), member = attr_of(false);

    raw_leader = syscall(SYS_perf_event_open, &leader, 0, -1, -1, 0);
    if (syscall(SYS_perf_event_open, &member, 0, -1, raw_leader, 0) < 0 || ioctl(raw_leader, PERF_EVENT_IOC_ENABLE, 0))
        err(1, "perf_event_open");
}

static bool raw(void)
{
    __u64 words[5];
    bool is_whole = read(raw_leader, words, sizeof(words)) == sizeof(words);

    counts[0].val = words[3];
    counts[1].val = words[4];
    return is_whole;
}

static bool our_group(void)
{
    return ours.read_group(ours.leader, 0, 0, counts, 2) == 2;
}

static bool our_leader(void)
{
    return !ours.read(ours.leader, 0, 0, &counts[0]);
}

static bool their_leader(void)
{
    return !theirs.read(theirs.leader, 0, 0, &counts[0]);
}

/* libperf has no other way to a member's count. */
static bool their_group(void)
{
    return their_leader() && !theirs.read(theirs.member, 0, 0, &counts[1]);
}

static struct way {
    const char *name;
    bool (*read)(void);
    int counts;
    double nanoseconds[ROUNDS], ratios[ROUNDS];
} ways[] = {
    {.name = "both counts, by a raw read", .read = raw, .counts = 2},
    {.name = "both counts, by our perf_evsel__read_group", .read = our_group, .counts = 2},
    {.name = "both counts, by libperf's perf_evsel__read", .read = their_group, .counts = 2},
    {.name = "the leader's, by our perf_evsel__read", .read = our_leader, .counts = 1},
    {.name = "the leader's, by libperf's perf_evsel__read", .read = their_leader, .counts = 1},
};

#define WAYS (int)(sizeof(ways) / sizeof(*ways))

/* Every way must see the same page faults. The first pass takes those of the reading code itself. */
static void check_answers(void)
{
    uint64_t seen[2][WAYS][2];

    for (int pass = -1; pass < 2; pass++) {
        for (volatile char *pages = malloc(1 << 24), *page = pages; page < pages + (1 << 24); page += 4096)
            *page = 1;
        for (int way = 0; way < WAYS; way++) {
            if (!ways[way].read())
                err(1, "%s", ways[way].name);
            for (int event = 0; event < 2; event++)
                seen[pass > 0][way][event] = counts[event].val;
        }
    }
    uint64_t faults = seen[1][0][0] - seen[0][0][0];
    for (int way = 0; way < WAYS; way++)
        for (int event = 0; event < ways[way].counts; event++)
            if (!faults || seen[1][way][event] - seen[0][way][event] != faults)
                errx(1, "%s: the answer differs", ways[way].name);
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values)
{
    qsort(values, ROUNDS, sizeof(*values), ascending);
    return values[ROUNDS / 2];
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "give our shared library and libperf's");
    ours = open_group(argv[1]);
    theirs = open_group(argv[2]);
    open_raw();
    check_answers();
    for (int round = 0; round < ROUNDS; round++)
        for (struct way *way = ways; way < ways + WAYS; way++) {
            double start = now();

            for (int i = 0; i < READS; i++)
                way->read();
            way->nanoseconds[round] = (now() - start) / READS;
            way->ratios[round] = way->nanoseconds[round] / ways[0].nanoseconds[round];
        }
    for (struct way *way = ways; way < ways + WAYS; way++)
        printf("%6.0f ns  %.3f  %s\n", median(way->nanoseconds), median(way->ratios), way->name);
}
