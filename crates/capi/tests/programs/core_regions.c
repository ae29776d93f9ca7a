/* In the x86 guest: the region "first" runs for 10 ms on CPU 0, and "second" for 20 ms on CPU 1.
 * "both" holds them. Prints the name, accuracy, nanoseconds, cycles and instructions of each. */
#include "check.h"
#include <corescope/region.h>
#include <inttypes.h>

static void run_on(int cpu, const char *name, long microseconds)
{
    long turns = microseconds * 250;

    move_to(cpu);
    corescope_region_t region = corescope_region_begin(name);
    __asm__ volatile("1: sub $1, %0\n\tjnz 1b" : "+r"(turns) : : "cc");
    corescope_region_end(region);
}

static void print_total(const struct corescope_region_total *total, void *unused UNUSED)
{
    printf("%s %s %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", total->name,
           total->accuracy == CORESCOPE_MEASURED ? "measured" : "scaled", total->time_ns,
           total->counts[0], total->counts[1]);
}

int main(void)
{
    usable_cpus();
    if (corescope_region_keep_totals("cycles:u,instructions:u", NULL, 0) != CORESCOPE_REGION_OK)
        return 1;
    corescope_region_t both = corescope_region_begin("both");
    run_on(0, "first", 10000);
    run_on(1, "second", 20000);
    corescope_region_end(both);
    corescope_region_totals(print_total, NULL);
}
