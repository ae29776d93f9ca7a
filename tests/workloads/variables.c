/* Truth: `fill` faults once on each page of these, at byte 72 of the page:
 *
 *   variable       section   pages of 4 KiB
 *   initialised    .data                 20
 *   zeroed         .bss                 300
 *   (no name)      anonymous memory      50 */
#include <stddef.h>
#include <sys/mman.h>

#define PAGE 4096
#define ALIGNED __attribute__((aligned(PAGE)))

ALIGNED char initialised[20 * PAGE] = { 1 };
ALIGNED char zeroed[300 * PAGE];

__attribute__((noipa)) void fill(volatile char *memory, size_t size)
{
	for (size_t at = 72; at < size; at += PAGE)
		memory[at] = 2;
}

int main(void)
{
	madvise(zeroed, sizeof(zeroed), MADV_NOHUGEPAGE);
	fill(initialised, sizeof(initialised));
	fill(zeroed, sizeof(zeroed));
	fill(mmap(NULL, 50 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 50 * PAGE);
	return 0;
}
