/* Truth: runs exactly 2 * ITERATIONS + 4 instructions in user space.
 * Build with -DITERATIONS=N -nostdlib -static. */
#ifndef ITERATIONS
#define ITERATIONS 1000000
#endif
#define TEXT(x) #x
#define EXPANDED(x) TEXT(x)

__asm__(".text\n"
	".globl _start\n"
	"_start:	ldr x1, 2f\n"
	"1:	subs x1, x1, 1\n"
	"	b.ne 1b\n"
	"	mov x0, 0\n"
	"	mov x8, 93\n" /* exit */
	"	svc 0\n"
	"	.balign 8\n"
	"2:	.quad " EXPANDED(ITERATIONS) "\n");
