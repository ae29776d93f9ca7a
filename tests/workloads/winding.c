/* Takes every kind of turn that a trace has to follow. It calls probe() after each, always from
 * main() and then after_turn(), so that is the stack there.
 * Usage: winding [ROUNDS of sorting and formatting]
 * With -DBARE it needs no C library, and only computes. */
#ifndef BARE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#endif

#define APART __attribute__((noipa))

static volatile int sink;

APART void probe(void)
{
    sink++;
}

APART void after_turn(void)
{
    probe();
    sink++;
}

APART int tail_callee(int value)
{
    return value * 3 + sink;
}

APART int tail_caller(int value)
{
    return tail_callee(value + 1);
}

/* Deeper than the hardware's return stack. */
APART void recurse(int depth)
{
    if (depth)
        recurse(depth - 1);
    sink++;
}

APART int choose(int value)
{
    static int (*const ways[])(int) = { tail_callee, tail_caller };
    switch (value % 7) {
    case 0: return ways[value & 1](value) + 1;
    case 1: return sink + 5;
    case 2: return sink * 9;
    case 3: return sink ^ 3;
    case 4: return sink - 11;
    case 5: return sink << 2;
    default: return 0;
    }
}

APART void compute(void)
{
    for (int value = 0; value < 300; value++)
        sink = choose(value * value + sink % 5);
    recurse(100);
#ifdef __i386__
    __asm__ volatile("call 1f; 1: pop %%eax; mov $5, %%ecx; 2: loop 2b" ::: "eax", "ecx");
#endif
}

#ifdef BARE
void _start(void)
{
    compute();
    after_turn();
#ifdef __i386__
    __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
#endif
}
#else
static volatile int may_leap = 1;
static jmp_buf landing;
static sigjmp_buf recovery;

APART void leap(int depth)
{
    if (depth)
        leap(depth - 1);
    else if (may_leap)
        longjmp(landing, 1);
    sink++;
}

APART void on_signal(int number)
{
    sink = tail_caller(number);
    if (number == SIGSEGV)
        siglongjmp(recovery, 1);
}

APART void fault(void)
{
    volatile int *volatile nowhere = NULL;
    *nowhere = 1;
}

static int compare(const void *left, const void *right)
{
    return strcmp(left, right);
}

APART void sort_and_format(int rounds)
{
    static char lines[40][32];
    for (unsigned state = 1; rounds > 0; rounds--) {
        for (int line = 0; line < 40; line++) {
            state = state * 1103515245 + 12345;
            char *scratch = malloc(1 + state % 500);
            snprintf(lines[line], sizeof lines[line], "%u %s %x", state >> state % 24, "word" + state % 4, state);
            sink = strtol(lines[line], NULL, 10) + (scratch != NULL);
            free(scratch);
        }
        qsort(lines, 40, sizeof lines[0], compare);
    }
}

int main(int argc, char **argv)
{
    compute();
    after_turn();
    sink = tail_caller(sink);
    after_turn();
    if (!setjmp(landing))
        leap(5);
    after_turn();
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    after_turn();
    signal(SIGSEGV, on_signal);
    if (!sigsetjmp(recovery, 1))
        fault();
    after_turn();
    sort_and_format(argc > 1 ? atoi(argv[1]) : 1);
    after_turn();
    return 0;
}
#endif
