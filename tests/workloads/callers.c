/* Short calls, each with one true stack: main > left > left_leaf, and main > right > inner > right_leaf.
 *
 * The two leaves take the same time, and their frames differ in size, so a walk from one's address
 * with the other's stack pointer goes wrong. Usage: callers ROUNDS */
#include <stdlib.h>

static volatile long sink;

__attribute__((noipa)) void left_leaf(void)
{
	for (int i = 0; i < 37; i++)
		sink++;
}

__attribute__((noipa)) void right_leaf(void)
{
	volatile long frame[5];

	for (int i = 0; i < 37; i++)
		frame[2] = sink++;
	sink += frame[2];
}

__attribute__((noipa)) void left(void)
{
	left_leaf();
	sink++;
}

__attribute__((noipa)) void inner(void)
{
	right_leaf();
	sink++;
}

__attribute__((noipa)) void right(void)
{
	inner();
	sink++;
}

int main(int count, char **words)
{
	for (long round = count > 1 ? atol(words[1]) : 0; round > 0; round--) {
		left();
		right();
	}
	return 0;
}
