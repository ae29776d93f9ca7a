/* A JIT compiler that writes jit-PID.dump in its folder, on CLOCK_MONOTONIC.
 * Truth: generated code takes these page faults, each called from `main;run`:
 *
 *   function   faults
 *   first          30
 *   second         20   in the memory that `first` had
 *   steady         10   in memory of its own
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

typedef void (*code)(volatile char *, int, long);

extern const char __start_pattern[], __stop_pattern[];
static long page;
static int dump;
static volatile int calls;

/* What is "compiled" is a copy of this, which refers to nothing outside itself. */
KEEP __attribute__((section("pattern"), used)) void pattern_code(volatile char *next, int pages, long step)
{
	volatile int left = pages;

	for (; left > 0; left--, next += step)
		*next = 1;
}

static code compile(char *memory, const char *name)
{
	static uint64_t index;
	size_t size = __stop_pattern - __start_pattern, name_size = strlen(name) + 1;
	struct timespec now;

	mprotect(memory, page, PROT_READ | PROT_WRITE);
	memcpy(memory, __start_pattern, size);
	__builtin___clear_cache(memory, memory + size);
	clock_gettime(CLOCK_MONOTONIC, &now);
	struct {
		uint32_t kind, size;
		uint64_t time;
		uint32_t pid, tid;
		uint64_t vma, address, code_size, index;
	} load = { 0, sizeof load + name_size + size, now.tv_sec * 1000000000ull + now.tv_nsec,
		   getpid(), getpid(), (uintptr_t)memory, (uintptr_t)memory, size, index++ };
	if (write(dump, &load, sizeof load) < 0 || write(dump, name, name_size) < 0 || write(dump, memory, size) < 0)
		_exit(1);
	/* This mapping comes after the announcement, and must not undo it. */
	mprotect(memory, page, PROT_READ | PROT_EXEC);
	return (code)memory;
}

static char *fresh(int pages)
{
	char *memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(memory, pages * page, MADV_NOHUGEPAGE);
	return memory;
}

KEEP void run(code function, int pages)
{
	function(fresh(pages), pages, page);
	calls++;
}

int main(void)
{
	uint32_t header[10] = { 0x4a695444, 1, sizeof header, 0, 0, getpid() };
	char path[32];

	page = sysconf(_SC_PAGESIZE);
	snprintf(path, sizeof path, "jit-%d.dump", getpid());
	dump = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
	if (write(dump, header, sizeof header) < 0 ||
	    mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) == MAP_FAILED)
		return 1;

	char *reused = fresh(1), *own = fresh(1);
	run(compile(reused, "first"), 30);
	run(compile(reused, "second"), 20);
	run(compile(own, "steady"), 10);
	return 0;
}
