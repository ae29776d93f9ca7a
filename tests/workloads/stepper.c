/* Single-steps an x86 program with all its threads, and follows its calls, returns and signals.
 * The first time that it meets an instruction at some depth, it writes a snapshot with the true
 * callers. See crates/symbols/tests/suite/snapshot.rs for the format.
 * Usage: stepper OUTPUT all|entry PROGRAM [ARGUMENT...]
 * With "entry", the dynamic linker's start-up runs at full speed. */
#define _GNU_SOURCE
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_DEPTH = 256, MAX_TASKS = 8, MAX_STACK = 1 << 17, SEEN_SLOTS = 1 << 20 };

struct caller {
	uint64_t pc, slot; /* returned to once the stack pointer is above the slot */
	int exact;
};

static struct task {
	pid_t id;
	int depth, entering_handler, started, waiting;
	uint64_t pc, sp, top;
	struct caller callers[MAX_DEPTH];
} tasks[MAX_TASKS];

static FILE *out;
static int memory, word, maps_changed = 1;

static FILE *open_proc(pid_t id, const char *name)
{
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/%s", id, name);
	return fopen(path, "r");
}

static uint64_t peek(uint64_t address)
{
	uint64_t value = 0;

	return pread(memory, &value, word, address) == word ? value : 0;
}

static struct task *task_of(pid_t id)
{
	struct task *task = tasks;

	while (task->id && task->id != id)
		if (++task == tasks + MAX_TASKS)
			abort();
	task->id = id;
	return task;
}

static int is_new(uint64_t key)
{
	static uint64_t seen[SEEN_SLOTS];
	size_t slot = key * 0x9e3779b97f4a7c15 >> 44;

	while (seen[slot] && seen[slot] != key)
		slot = (slot + 1) % SEEN_SLOTS;
	return seen[slot] ? 0 : (seen[slot] = key, 1);
}

static void push(struct task *task, uint64_t pc, uint64_t slot, int exact)
{
	if (task->depth == MAX_DEPTH)
		abort();
	task->callers[task->depth++] = (struct caller){ pc, slot, exact };
}

static void track(struct task *task, uint64_t pc, uint64_t sp)
{
	if (task->entering_handler) {
		push(task, task->pc, sp + 4 * word, 1);
		push(task, peek(sp), sp, 1);
		task->entering_handler = 0;
	} else if (sp == task->sp - word && peek(sp) - task->pc - 2 < 14 && peek(sp) != pc) {
		push(task, peek(sp), sp, 0);
	} else if (task->depth) {
		struct caller *last = &task->callers[task->depth - 1];

		task->depth -= last->pc == pc && sp > last->slot;
	}
	task->pc = pc;
	task->sp = sp;
}

static void snapshot(struct task *task, struct user_regs_struct *r)
{
	static char stack[MAX_STACK];
	uint64_t values[] = { r->rax, r->rbx, r->rcx, r->rdx, r->rsi, r->rdi, r->rbp, r->rsp,
			      r->rip, r->eflags, r->cs, r->ss, r->r8, r->r9, r->r10, r->r11,
			      r->r12, r->r13, r->r14, r->r15 };
	uint64_t size = task->top - r->rsp;

	if (maps_changed) {
		FILE *maps = open_proc(task->id, "maps");

		fputs("unmap\n", out);
		while (fgets(stack, sizeof stack, maps))
			fprintf(out, "map %s", stack);
		fclose(maps);
		maps_changed = 0;
	}
	fputs("registers", out);
	for (size_t i = 0; i < sizeof values / sizeof *values; i++)
		fprintf(out, " %lx", values[i]);
	fprintf(out, "\ntruth %llx", r->rip);
	for (int i = task->depth; i--;)
		fprintf(out, " %lx", task->callers[i].pc - !task->callers[i].exact);
	/* The walk that the kernel makes for perf. */
	fprintf(out, "\nchain %llx", r->rip);
	for (uint64_t fp = r->rbp, n = 1; n < 127 && peek(fp + word); fp = peek(fp), n++)
		fprintf(out, " %lx", peek(fp + word));
	ssize_t length = pread(memory, stack, size < MAX_STACK ? size : 0, r->rsp);
	length = length < 0 ? 0 : length;
	fprintf(out, "\nstack %zx\n", length);
	fwrite(stack, 1, length, out);
}

static void run_to_entry(pid_t id)
{
	FILE *auxv = open_proc(id, "auxv");
	struct user_regs_struct r;
	uint64_t tag = 0, entry = 0;

	while (tag != AT_ENTRY)
		if (fread(&tag, word, 1, auxv) + fread(&entry, word, 1, auxv) != 2)
			abort();
	long code = ptrace(PTRACE_PEEKTEXT, id, entry, 0);
	ptrace(PTRACE_POKETEXT, id, entry, (code & ~0xffL) | 0xcc);
	ptrace(PTRACE_CONT, id, 0, 0);
	waitpid(id, NULL, 0);
	ptrace(PTRACE_POKETEXT, id, entry, code);
	ptrace(PTRACE_GETREGS, id, 0, &r);
	r.rip = entry;
	ptrace(PTRACE_SETREGS, id, 0, &r);
}

static void step(struct task *task, int signal)
{
	struct user_regs_struct r;

	if (ptrace(PTRACE_GETREGS, task->id, 0, &r))
		return;
	if (!task->top)
		task->top = r.rsp + 2 * word;
	maps_changed |= r.orig_rax == (word == 8 ? 9 : 192); /* mmap */
	track(task, r.rip, r.rsp);
	if (is_new(r.rip ^ (uint64_t)task->depth << 48 ^ (uint64_t)(task - tasks) << 58))
		snapshot(task, &r);
	task->entering_handler = signal == SIGUSR1 || signal == SIGUSR2;
	ptrace(PTRACE_SINGLESTEP, task->id, 0, task->entering_handler ? signal : 0);
}

/* A child may stop before or after its parent reports it, and waits for that report. */
static void adopt(struct task *parent, int shares_stack)
{
	unsigned long id;

	ptrace(PTRACE_GETEVENTMSG, parent->id, 0, &id);
	struct task *child = task_of(id);
	int waiting = child->waiting;

	if (shares_stack)
		*child = *parent;
	child->id = id;
	child->started = 1;
	if (waiting)
		step(child, 0);
	ptrace(PTRACE_SINGLESTEP, parent->id, 0, 0);
}

int main(int argc, char **argv)
{
	struct user_regs_struct r;
	int status;

	if (argc < 4 || !(out = fopen(argv[1], "we")))
		return 2;
	pid_t first = fork(), id;
	if (!first) {
		if (!ptrace(PTRACE_TRACEME, 0, 0, 0))
			execv(argv[3], argv + 3);
		_exit(127);
	}
	if (waitpid(first, &status, 0) < 0 || ptrace(PTRACE_GETREGS, first, 0, &r))
		return 77;
	ptrace(PTRACE_SETOPTIONS, first, 0,
	       PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE | PTRACE_O_TRACEVFORK);
	word = r.cs == 0x23 ? 4 : 8;
	memory = fileno(open_proc(first, "mem"));
	if (!strcmp(argv[2], "entry"))
		run_to_entry(first);
	task_of(first)->started = 1;
	step(tasks, 0);
	while ((id = waitpid(-1, &status, __WALL)) > 0) {
		struct task *task = task_of(id);

		if (!WIFSTOPPED(status) && id == first)
			return fclose(out) || status;
		if (!WIFSTOPPED(status))
			continue;
		if (status >> 16)
			adopt(task, status >> 16 == PTRACE_EVENT_VFORK);
		else if (task->started)
			step(task, WSTOPSIG(status));
		else
			task->waiting = 1;
	}
	return 1;
}
