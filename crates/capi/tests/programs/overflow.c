/* Counting overflows, and telling which event had them: of page faults, or with an argument of cycles. */
#include "check.h"

#define THREADS 4

struct tally {
    int in, hup;
};

static bool hardware;
static long period = 100;
static struct perf_evsel *watched;
static struct perf_evlist *list;
static __thread volatile struct tally by_cpu[2], by_event[3];
static volatile int strays;

static struct perf_event_attr sampled(long period)
{
    return hardware ? event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, period) : faults(period);
}

static void work(int periods)
{
    hardware ? spin(periods * period) : fault(periods * period);
}

/* A hardware counter runs on until its interrupt has stopped it. */
#define EXPECT_PERIODS(actual, periods) EXPECT_NEAR(actual, (periods) * period, hardware ? period / 10 : 0)

static void note(volatile struct tally *tally, const siginfo_t *info)
{
    tally->in += info->si_code == POLL_IN;
    tally->hup += info->si_code == POLL_HUP;
}

static void note_cpu(int signal UNUSED, siginfo_t *info, void *context UNUSED)
{
    int matches = 0;

    for (int cpu = 0; cpu < 2; cpu++)
        if (perf_evsel__check_fd_cpu(watched, cpu, info->si_fd) == 0) {
            note(&by_cpu[cpu], info);
            matches++;
        }
    if (matches != 1 || perf_evsel__check_fd(watched, info->si_fd) != 0)
        strays++;
}

static void note_event(int signal UNUSED, siginfo_t *info, void *context UNUSED)
{
    struct perf_evsel *evsel;
    int index = 0;

    perf_evlist__for_each_evsel(list, evsel) {
        if (perf_evsel__has_fd(evsel, info->si_fd))
            note(&by_event[index], info);
        if (perf_evsel__has_fd(evsel, info->si_fd) != (perf_evsel__check_fd(evsel, info->si_fd) == 0))
            strays++;
        index++;
    }
}

static void expect_tally(volatile struct tally *tally, int in, int hup)
{
    EXPECT(tally->in, in);
    EXPECT(tally->hup, hup);
    tally->in = tally->hup = 0;
}

static void refresh_and_period(int owner_type, int signal)
{
    struct sigaction action = calling(note_cpu);

    watched = open_here(sampled(period));
    EXPECT(perf_evsel__set_signal(watched, owner_type, signal, &action), 0);
    EXPECT(perf_evsel__refresh(watched, 3), 0);
    work(10);
    expect_tally(&by_cpu[0], 2, 1);
    EXPECT_PERIODS(count(watched, 0, 0), 3);

    EXPECT(perf_evsel__period(watched, 2 * period), 0);
    work(3);
    EXPECT_PERIODS(count(watched, 0, 0), 3);
    EXPECT(perf_evsel__refresh(watched, 2), 0);
    work(10);
    expect_tally(&by_cpu[0], 1, 1);
    EXPECT_PERIODS(count(watched, 0, 0), 7);
    dispose(watched);
}

static pthread_barrier_t barrier;
static pid_t tids[THREADS];

/* Visits each CPU, and checks that this thread gets its own signals and no others. */
static void *worker(void *tid)
{
    int thread = (pid_t *)tid - tids, cpu;

    tids[thread] = gettid();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    perf_cpu_map__for_each_idx(cpu, usable_cpus()) {
        move_to(cpu);
        work(12);
    }
    int cpus = perf_cpu_map__nr(usable_cpus());
    if (list) {
        expect_tally(&by_event[0], 4 * cpus, cpus);
        expect_tally(&by_event[1], 0, 0);
        expect_tally(&by_event[2], cpus, cpus);
        return NULL;
    }
    for (cpu = 0; cpu < cpus; cpu++) {
        expect_tally(&by_cpu[cpu], 2 + cpu, 1);
        if (!hardware)
            EXPECT(count(watched, cpu, thread), (3 + cpu) * (1 + cpu) * period);
    }
    return NULL;
}

static void with_workers(void (*arm)(struct perf_cpu_map *, struct perf_thread_map *))
{
    pthread_t workers[THREADS];

    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&workers[i], NULL, worker, &tids[i]);
    pthread_barrier_wait(&barrier);
    struct perf_thread_map *threads = perf_thread_map__new_array(THREADS, tids);
    arm(usable_cpus(), threads);
    perf_thread_map__put(threads);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i], NULL);
    pthread_barrier_destroy(&barrier);
}

/* Each CPU gets a signal, a period and a limit of its own. */
static void arm_each_cpu(struct perf_cpu_map *cpus, struct perf_thread_map *threads)
{
    struct perf_event_attr attr = sampled(1000 * period);
    struct sigaction action = calling(note_cpu);
    int cpu;

    watched = perf_evsel__new(&attr);
    EXPECT(perf_evsel__open(watched, cpus, threads), 0);
    perf_cpu_map__for_each_idx(cpu, cpus) {
        EXPECT(perf_evsel__set_signal_cpu(watched, F_OWNER_TID, SIGRTMIN + 1 + cpu, &action, cpu), 0);
        EXPECT(perf_evsel__period_cpu(watched, (1 + cpu) * period, cpu), 0);
        EXPECT(perf_evsel__refresh_cpu(watched, 3 + cpu, cpu), 0);
    }
}

/* The first and the last event sometimes overflow together, and the second never does. */
static void arm_three_events(struct perf_cpu_map *cpus, struct perf_thread_map *threads)
{
    struct sigaction action = calling(note_event);
    LIBPERF_OPTS(perf_evsel_open_opts, opts, .signal = SIGRTMIN, .owner_type = F_OWNER_TID, .sigact = &action);

    list = perf_evlist__new();
    struct perf_evsel *often = add(list, sampled(period)), *never = add(list, sampled(1000 * period));
    struct perf_evsel *seldom = add(list, sampled(2 * period));
    add(list, sampled(0));
    perf_evlist__set_maps(list, cpus, threads);
    EXPECT(perf_evlist__open_opts(list, &opts), 0);
    EXPECT(perf_evsel__refresh(often, 5), 0);
    EXPECT(perf_evsel__refresh(never, 1), 0);
    EXPECT(perf_evsel__refresh(seldom, 2), 0);
}

static void which_event(void)
{
    arm_three_events(NULL, this_thread());
    work(12);
    expect_tally(&by_event[0], 4, 1);
    expect_tally(&by_event[1], 0, 0);
    expect_tally(&by_event[2], 1, 1);
    EXPECT_PERIODS(count(perf_evlist__next(list, NULL), 0, 0), 5);
    perf_evlist__delete(list);
    list = NULL;
}

int main(int argc, char **argv UNUSED)
{
    if ((hardware = argc > 1))
        period = 200000;
    begin();
    refresh_and_period(F_OWNER_TID, SIGRTMIN);
    refresh_and_period(F_OWNER_PID, SIGIO);
    EXPECT(setpgid(0, 0), 0);
    refresh_and_period(F_OWNER_PGRP, 0);
    which_event();
    with_workers(arm_each_cpu);
    dispose(watched);
    with_workers(arm_three_events);
    perf_evlist__delete(list);
    EXPECT(strays, 0);
    printf("CPUs: %d\n", perf_cpu_map__nr(usable_cpus()));
}
