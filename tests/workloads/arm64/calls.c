/* Truth: `spin` runs for 3,000,000 cycles under _start;shallow, and then for 1,000,000 under
 * _start;deep, whose frame is over 4 KiB. Build with -nostdlib -static. */
#define KEEP __attribute__((noipa))

KEEP static void spin(long iterations)
{
	__asm__ volatile("1: subs %0, %0, 1\n b.ne 1b" : "+r"(iterations) : : "cc");
}

KEEP static void shallow(void)
{
	spin(1500000);
	__asm__ volatile("");
}

KEEP static void deep(void)
{
	volatile char frame[4096];

	frame[0] = 0;
	spin(500000 + frame[0]);
	frame[1] = 0;
}

void _start(void)
{
	shallow();
	deep();
	__asm__ volatile("mov x0, 0\n mov x8, 93\n svc 0"); /* exit */
}
