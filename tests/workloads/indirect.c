/* A library with an IFUNC, a function in two versions and an alias, and with -DCALLER a program
 * that calls each 1,000 times. */
#include "workload.h"

int chosen(int value);
int versioned(int value);
int old_versioned(int value);
int aliased(int value);

#ifdef CALLER
__asm__(".symver old_versioned, versioned@OLD");

int main(void)
{
	int sum = 0;

	for (int i = 0; i < 1000; i++)
		sum += chosen(i) + versioned(i) + old_versioned(i) + aliased(i);
	return sum == 0;
}
#else
static KEEP int plain(int value)
{
	return value + 1;
}

static KEEP int fancy(int value)
{
	return value + 2;
}

int wants_fancy;

static __attribute__((used)) void *choose(void)
{
	return wants_fancy ? fancy : plain;
}

int chosen(int value) __attribute__((ifunc("choose")));

KEEP int first_version(int value)
{
	return value + 3;
}

KEEP int second_version(int value)
{
	return value + 4;
}

__asm__(".symver first_version, versioned@OLD");
__asm__(".symver second_version, versioned@@NEW");

KEEP int aliased(int value)
{
	return value + 5;
}

int aliased_too(int value) __attribute__((alias("aliased")));
#endif
