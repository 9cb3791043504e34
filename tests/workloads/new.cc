// Leaks ten arrays of 1 MiB from new, after 100 rounds of each other form, which leave nothing.
// With an argument, it first catches three failures of new.
#include <cstdint>
#include <new>

#include "workload.h"

struct alignas(256) aligned {
	char bytes[512];
};

static void *volatile sink;

KEEP static void leak_array()
{
	sink = new char[1 << 20];
}

template <typename type> static type *seen(type *block)
{
	sink = block;
	return block;
}

// 5 blocks, of 5,628 bytes.
KEEP static void use_forms()
{
	delete seen(new long);
	delete[] seen(new char[100]);
	delete[] seen(new (std::nothrow) char[3984]);
	delete seen(new aligned);
	delete[] seen(new aligned[2]);
}

KEEP static int fail(size_t size_bytes)
{
	try {
		sink = new char[size_bytes];
	} catch (const std::bad_alloc &) {
		return 1;
	}
	return 0;
}

int main(int argc, char **argv)
{
	int caught = 0;

	for (int i = 0; argc > 1 && i < 3; i++)
		caught += fail(SIZE_MAX / 4);
	for (int i = 0; i < 100; i++)
		use_forms();
	for (int i = 0; i < 10; i++)
		leak_array();
	printf("caught %d\n", caught);
	return 0;
}
