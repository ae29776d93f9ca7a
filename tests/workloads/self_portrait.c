/* Writes one snapshot of itself, on any architecture, and exits. See
 * crates/symbols/tests/suite/snapshot.rs for the format. Truth:
 *
 *   main > recurse x3 > variable_frame > interrupted > (signal) > on_signal > middle > leaf
 *
 * Usage: self_portrait plain|siginfo > OUTPUT */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "print_maps.h"

#define KEEP __attribute__((noipa))
#define UNUSED __attribute__((unused))
#define TRAMPOLINE(name, code) \
	__asm__(".text; .balign 8; nop; nop; .type " #name ", %function; " #name ": " code \
		"; .size " #name ", . - " #name)

/* An emulator puts its signal trampolines in no file, where the kernel has them in the vdso.
 * These copies take their place in the snapshot. */
#if defined(__aarch64__)
TRAMPOLINE(restore, "restore_rt: mov x8, #139; svc #0");
#elif defined(__riscv)
TRAMPOLINE(restore, "restore_rt: li a7, 139; ecall");
#elif defined(__s390x__)
TRAMPOLINE(restore, "svc 119");
TRAMPOLINE(restore_rt, "svc 173");
#elif defined(__i386__)
TRAMPOLINE(restore, "pop %eax; mov $119, %eax; int $0x80");
TRAMPOLINE(restore_rt, "mov $173, %eax; int $0x80");
#else
#define LIBC_HAS_TRAMPOLINES
#endif
__attribute__((visibility("hidden"))) extern const char restore[], restore_rt[];

static int *volatile nowhere;
static volatile int sink;
static int wants_siginfo;
static char *program;
static uintptr_t trampoline;
extern void *__libc_stack_end;

/* In perf's order. Returns the stack pointer. */
static uintptr_t print_registers(const mcontext_t *m)
{
#define PRINT(value) printf(" %lx", (unsigned long)(value))
#define PRINT_ALL(array, count) for (int i = 0; i < (count); i++) PRINT((array)[i])
#if defined(__aarch64__)
	PRINT_ALL(m->regs, 31);
	PRINT(m->sp);
	PRINT(m->pc);
	return m->sp;
#elif defined(__arm__)
	PRINT_ALL((const unsigned long *)m + 3, 16);
	return m->arm_sp;
#elif defined(__riscv)
	PRINT_ALL(m->__gregs, 32);
	return m->__gregs[REG_SP];
#elif defined(__s390x__)
	PRINT_ALL(m->gregs, 16);
	PRINT_ALL((const unsigned long *)m->fpregs.fprs, 16);
	PRINT(m->psw.mask);
	PRINT(m->psw.addr);
	return m->gregs[15];
#elif defined(__i386__)
	int order[] = { REG_EAX, REG_EBX, REG_ECX, REG_EDX, REG_ESI, REG_EDI, REG_EBP, REG_ESP, REG_EIP };
	for (int i = 0; i < 9; i++)
		PRINT(m->gregs[order[i]]);
	return m->gregs[REG_ESP];
#else
	int order[] = { REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_RIP };
	for (int i = 0; i < 9; i++)
		PRINT(m->gregs[order[i]]);
	return m->gregs[REG_RSP];
#endif
}

static void on_fault(UNUSED int number, UNUSED siginfo_t *info, void *context)
{
	print_maps(program);
	printf("registers");
	uintptr_t *sp = (uintptr_t *)print_registers(&((ucontext_t *)context)->uc_mcontext);
	/* On s390x a function saves registers in its caller's frame. */
	uintptr_t *top = (uintptr_t *)__libc_stack_end + 20;

#ifndef LIBC_HAS_TRAMPOLINES
	/* The top 16 bits may hold a pointer signature, which stays. */
	for (uintptr_t *slot = sp; slot < top; slot++)
		if (!((uint64_t)(*slot ^ trampoline) << 16))
			*slot ^= trampoline ^ (uintptr_t)(wants_siginfo ? restore_rt : restore);
#endif
	printf("\nstack %zx\n", (top - sp) * sizeof *sp);
	fwrite(sp, sizeof *sp, top - sp, stdout);
	fflush(stdout);
	_exit(0);
}

KEEP void leaf(void)
{
	*nowhere = 1;
	sink++;
}

KEEP void middle(void)
{
	leaf();
	sink++;
}

KEEP void on_signal(UNUSED int number)
{
	struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO };

	trampoline = (uintptr_t)__builtin_return_address(0);
	sigaction(SIGSEGV, &action, NULL);
	middle();
	sink++;
}

KEEP void interrupted(void)
{
	*nowhere = 1;
	sink++;
}

KEEP void variable_frame(int size)
{
	volatile char buffer[size];

	buffer[0] = 0;
	interrupted();
	sink += buffer[0];
}

KEEP void recurse(int depth)
{
	volatile char pad[1100];

	pad[0] = 0;
	depth > 1 ? recurse(depth - 1) : variable_frame(100);
	sink += pad[0];
}

int main(int argc, char **argv)
{
	program = argv[0];
	wants_siginfo = argc > 1 && !strcmp(argv[1], "siginfo");
	struct sigaction action = { .sa_handler = on_signal,
				    .sa_flags = SA_NODEFER | (wants_siginfo ? SA_SIGINFO : 0) };

	sigaction(SIGSEGV, &action, NULL);
	recurse(3);
	return 1;
}
