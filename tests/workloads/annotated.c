/*
 * Uses all of opscope.h, as C or as C++. Each of 200 steps sleeps 1 ms in "load" and computes for
 * 1 ms in "compute", but the 150th loads for 60 ms. Prints how many arguments were evaluated.
 */
#include "opscope.h"
#include "workload.h"

static int evaluated;

static const char *named(const char *name)
{
	evaluated++;
	return name;
}

static KEEP void load(int step)
{
	OPSCOPE_SCOPE(named("load"));
	usleep(step == 150 ? 60000 : 1000);
}

static KEEP void take_step(int step)
{
	static char arena[200][100];

	load(step);
	OPSCOPE_START(named("compute"));
	burn(1);
	OPSCOPE_WORK(2e6, (evaluated++, 500));
	OPSCOPE_STOP();
	OPSCOPE_ALLOC(named(step % 2 ? "kept" : "brief"), arena[step], 100);
	if (step % 2 == 0)
		OPSCOPE_FREE(arena[step]);
	if (step % 50 == 0)
		OPSCOPE_INSTANT(named("checkpoint"));
	OPSCOPE_COUNTER("loss", 100.5 - step);
}

int main(void)
{
	pause_at("ready");
	for (int step = 0; step < 200; step++)
		take_step(step);
	pause_at("done");
	printf("evaluated %d\n", evaluated);
	return 0;
}
