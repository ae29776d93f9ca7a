/* Prints its mappings, and then passes from `begin` through frames of every shape: large,
 * variable, variadic, with saved floating-point registers, set up late, left by a tail call,
 * called back from libc, and bound lazily. */
#define _GNU_SOURCE
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "print_maps.h"

#define KEEP __attribute__((noipa))

static volatile long sink;
static volatile double real = 1.5;

KEEP long leaf(long n)
{
	return n + sink;
}

KEEP long leaf_with_frame(long n)
{
	volatile long values[20];

	for (int i = 0; i < 3; i++)
		values[i] = n;
	return values[1];
}

KEEP long large(long n)
{
	volatile char buffer[4500];

	buffer[n] = 1;
	return leaf_with_frame(n) + buffer[n];
}

KEEP long variable(long n)
{
	volatile char buffer[n];

	buffer[0] = 1;
	return leaf(n) + buffer[0];
}

KEEP long variadic(int count, ...)
{
	va_list list;
	long sum = 0;

	va_start(list, count);
	while (count--)
		sum += leaf(va_arg(list, long));
	va_end(list);
	return sum;
}

KEEP double floating(double a, double b)
{
	return leaf(1) * a + leaf(2) * b;
}

KEEP long late(long n)
{
	if (!n)
		return 0;
	sink += late(n - 1);
	return leaf(n) + n;
}

KEEP long tail_call(long n)
{
	return variable(leaf(n) & 15 ? n : 8);
}

KEEP int compare(const void *a, const void *b)
{
	return strcmp(a, b) * 2;
}

KEEP void begin(void)
{
	char words[3][8] = { "b", "c", "a" };

	sink += large(2) + variadic(2, 1L, 2L) + (long)floating(real, real);
	sink += late(2) + tail_call(9);
	qsort(words, 3, sizeof *words, compare);
	sink += words[0][0];
}

int main(int argc, char **argv)
{
	print_maps(argv[0]);
	fflush(stdout);
	begin();
	return argc != 1;
}
