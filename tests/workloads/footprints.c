/* Single-steps an x86 program of one thread, and writes down the address of each instruction.
 * OUTPUT gets a 64-bit word for each, and OUTPUT.maps the mappings at the end.
 * Usage: footprints OUTPUT PROGRAM [ARGUMENT...] */
#define _GNU_SOURCE
#include <err.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
/* In a word: the code is 32-bit; a signal kept the instruction from running. */
#define NARROW (UINT64_C(1) << 62)
#define INTERRUPTED (UINT64_C(1) << 61)
#define NARROW_SEGMENT 0x23

static void copy_maps(pid_t child, const char *output)
{
    char name[4096];
    snprintf(name, sizeof name, "/proc/%d/maps", child);
    FILE *from = fopen(name, "r");
    snprintf(name, sizeof name, "%s.maps", output);
    FILE *to = fopen(name, "w");
    if (!from || !to)
        err(1, "%s", name);
    for (int byte; (byte = getc(from)) != EOF;)
        putc(byte, to);
    fclose(to);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "see the first comment of the source for the arguments");
    pid_t child = fork();
    if (child == 0) {
        personality(ADDR_NO_RANDOMIZE);
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(argv[2], argv + 2);
        err(1, "%s", argv[2]);
    }
    FILE *out = fopen(argv[1], "w");
    int status;
    if (!out || waitpid(child, &status, 0) < 0 || !WIFSTOPPED(status) ||
        ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACEEXIT))
        err(1, "cannot start");
    uint64_t next = 0;
    while (status >> 16 != PTRACE_EVENT_EXIT) {
        struct user_regs_struct registers;
        if (!WIFSTOPPED(status) || ptrace(PTRACE_GETREGS, child, 0, &registers))
            errx(1, "the program is gone");
        uint64_t here = registers.rip | (registers.cs == NARROW_SEGMENT ? NARROW : 0);
        long signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
        if (next && !(signal && next == here))
            fwrite(&next, sizeof next, 1, out);
        next = here | (signal ? INTERRUPTED : 0);
        ptrace(PTRACE_SINGLESTEP, child, 0, signal);
        waitpid(child, &status, 0);
    }
    fwrite(&next, sizeof next, 1, out);
    copy_maps(child, argv[1]);
    ptrace(PTRACE_CONT, child, 0, 0);
    waitpid(child, &status, 0);
    return fclose(out) || !WIFEXITED(status) || WEXITSTATUS(status);
}
#else
int main(void)
{
    errx(1, "this takes an x86-64 machine");
}
#endif
