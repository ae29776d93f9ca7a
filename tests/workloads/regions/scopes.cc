/* Truth: three calls of "step" inside "all", one of which throws, and then "after", which depends on "all". */
#include <corescope/region.h>

static void step(int number)
{
	CORESCOPE_REGION("step");
	if (number == 3)
		throw number;
}

int main()
{
	corescope_region_t done = 0;

	try {
		corescope::region all("all");

		done = all.handle();
		for (int number = 1;; number++)
			step(number);
	} catch (int) {
		corescope::region after("after");

		after.depends_on(done);
	}
}
