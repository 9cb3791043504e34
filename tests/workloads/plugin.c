/* A library to load at run time. It is built twice, with one layout and two names. */
#include "workload.h"

#ifndef SPINNER
#define SPINNER spin_in_plugin
#endif

KEEP void SPINNER(double ms)
{
	burn(ms);
}

void plugin_run(double ms)
{
	SPINNER(ms);
}
