/*
 * Gets a signal at every 100th page fault, three times, after which the event stops.
 *
 *     cc overflow.c $(pkg-config --cflags --libs corescope)
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/perf_event.h>
#include <perf/evsel.h>
#include <perf/threadmap.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

static struct perf_evsel *faults;
static volatile sig_atomic_t overflows, stopped;

static void on_overflow(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    if (perf_evsel__has_fd(faults, info->si_fd)) {
        overflows++;
        stopped = info->si_code == POLL_HUP;
    }
}

int main(void)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof(attr), .config = PERF_COUNT_SW_PAGE_FAULTS,
        .sample_period = 100, .disabled = 1, .exclude_kernel = 1,
    };
    struct sigaction action = {.sa_sigaction = on_overflow, .sa_flags = SA_SIGINFO | SA_RESTART};
    LIBPERF_OPTS(perf_evsel_open_opts, opts, .open_flags = PERF_FLAG_FD_CLOEXEC, .signal = SIGRTMIN,
                 .owner_type = F_OWNER_TID, .sigact = &action);
    struct perf_thread_map *self = perf_thread_map__new_array(1, &(pid_t){0});
    struct perf_counts_values counts;

    faults = perf_evsel__new(&attr);
    if (perf_evsel__open_opts(faults, NULL, self, &opts) || perf_evsel__refresh(faults, 3)) {
        perror("overflow");
        return 1;
    }

    while (!stopped) {
        char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (page == MAP_FAILED)
            return 1;
        *page = 1;
        munmap(page, 1);
    }

    if (perf_evsel__read(faults, 0, 0, &counts) == 0)
        printf("%d overflows in %llu page faults\n", overflows, (unsigned long long)counts.val);
    perf_evsel__delete(faults);
    perf_thread_map__put(self);
}
