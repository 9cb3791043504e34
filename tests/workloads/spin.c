/* spin [MS]: three quarters of that CPU time in heavy(), and a quarter in light(). */
#include "workload.h"

#ifndef HEAVY_SECTION
#define HEAVY_SECTION ".text"
#endif

KEEP __attribute__((section(HEAVY_SECTION))) void heavy(double ms)
{
	burn(ms);
}

KEEP void light(double ms)
{
	burn(ms);
}

KEEP void work(double ms)
{
	for (int i = 0; i < 5; i++) {
		heavy(ms * 0.15);
		light(ms * 0.05);
	}
}

int main(int argc, char **argv)
{
	pause_at("ready");
	work((double)argument(argc, argv, 1, 300));
	pause_at("done");
	return 0;
}
