/* Prints the executable mappings as "map" lines of a snapshot. Needs _GNU_SOURCE. */
#include <link.h>
#include <stdio.h>

static int print_object(struct dl_phdr_info *info, __attribute__((unused)) size_t size, void *program)
{
	for (const ElfW(Phdr) *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++) {
		unsigned long start = info->dlpi_addr + p->p_vaddr;

		if (p->p_type == PT_LOAD && p->p_flags & PF_X)
			printf("map %lx-%lx r-xp %lx 0 0 %s\n", start, start + p->p_memsz,
			       (unsigned long)p->p_offset,
			       *info->dlpi_name ? info->dlpi_name : (char *)program);
	}
	return 0;
}

static void print_maps(char *program)
{
	dl_iterate_phdr(print_object, program);
}
