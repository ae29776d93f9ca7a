/* Truth: nearly all CPU time is in spin, under work. The argument says how main reaches work:
 *
 *   signal     main, outer, inner, the C library's raise, then handler on a signal stack
 *   fault      main, outer, inner, which faults, then handler on a signal stack
 *   coroutine  main, outer, inner, switch_stack, which has no unwind data, on a stack of its own
 *   context    fiber, on a stack from makecontext, while main, outer and inner wait
 *   generated  main, outer, inner, generated code with a frame of 64 KiB
 *   frameless  main, outer, inner, never_returns, which has no unwind data and no frame pointer
 *   noise      main, outer, inner, no_record, with a frame of 64 KiB and a frame pointer that
 *              points to the addresses of functions that never ran
 */
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define STACK_SIZE (256 << 10)
#define KEEP __attribute__((noipa))

static volatile int calls;
static int *volatile nowhere;

KEEP static void spin(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

KEEP static void work(void)
{
	while (clock() < CLOCKS_PER_SEC * 3 / 10)
		spin();
	_exit(0);
}

KEEP static void handler(int number)
{
	work();
	calls += number;
}

KEEP static void fiber(void)
{
	work();
	calls++;
}

KEEP static void never_ran(void)
{
	calls++;
}

#ifdef __x86_64__
void switch_stack(void (*function)(void), void *top);
void never_returns(void (*function)(void));
void no_record(void (*function)(void), void *frame_pointer);
__asm__(".text\n"
	".type switch_stack, @function\n"
	"switch_stack:\n"
	"	push %rbp; mov %rsp, %rbp; mov %rsi, %rsp; call *%rdi; leave; ret\n"
	".size switch_stack, . - switch_stack\n"
	".type never_returns, @function\n"
	"never_returns:\n"
	"	push %rax; call *%rdi; ud2\n"
	".size never_returns, . - never_returns\n"
	".type no_record, @function\n"
	"no_record:\n"
	"	.cfi_startproc\n"
	"	push %rbp; .cfi_adjust_cfa_offset 8; .cfi_offset %rbp, -16\n"
	"	sub $65536, %rsp; .cfi_adjust_cfa_offset 65536\n"
	"	mov %rsi, %rbp; call *%rdi; ud2\n"
	"	.cfi_endproc\n"
	".size no_record, . - no_record\n");

/* push %rbp; mov %rsp, %rbp; sub $65536, %rsp; call *%rdi; leave; ret */
static const char generated[] = "\x55\x48\x89\xe5\x48\x81\xec\0\0\1\0\xff\xd7\xc9\xc3";
#endif

KEEP static void inner(const char *how, char *stack)
{
	static ucontext_t context;

	if (!strcmp(how, "signal"))
		raise(SIGSEGV);
	if (!strcmp(how, "fault"))
		*nowhere = 0;
	if (!strcmp(how, "context")) {
		getcontext(&context);
		context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_SIZE };
		makecontext(&context, fiber, 0);
		setcontext(&context);
	}
#ifdef __x86_64__
	static void *table[2] = { table, (char *)never_ran + 1 };

	if (!strcmp(how, "coroutine"))
		switch_stack(work, stack + STACK_SIZE);
	if (!strcmp(how, "frameless"))
		never_returns(work);
	if (!strcmp(how, "noise"))
		no_record(work, table);
	if (!strcmp(how, "generated")) {
		memcpy(stack, generated, sizeof(generated));
		mprotect(stack, STACK_SIZE, PROT_READ | PROT_EXEC);
		((void (*)(void (*)(void)))stack)(work);
	}
#endif
	never_ran();
	calls++;
}

KEEP static void outer(const char *how, char *stack)
{
	inner(how, stack);
	calls++;
}

int main(int argc, char **argv)
{
	char *stack = mmap(0, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = STACK_SIZE }, 0);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK }, 0);
	outer(argv[argc - 1], stack);
	return 1;
}
