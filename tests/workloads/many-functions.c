/*
 * Has 2,000 functions, numbered_0000 to numbered_1999. Each of two threads, neither of them the
 * main one, calls function N 1 + N % 3 times. Afterwards it prints how many bytes of its code have
 * changed since it started, which is the number of breakpoints.
 */
#include <pthread.h>

#include "workload.h"

/* clang-format off */
#define TEN(DO, n) DO(n##0) DO(n##1) DO(n##2) DO(n##3) DO(n##4) DO(n##5) DO(n##6) DO(n##7) \
	DO(n##8) DO(n##9)
#define HUNDRED(DO, n) TEN(DO, n##0) TEN(DO, n##1) TEN(DO, n##2) TEN(DO, n##3) TEN(DO, n##4) \
	TEN(DO, n##5) TEN(DO, n##6) TEN(DO, n##7) TEN(DO, n##8) TEN(DO, n##9)
#define THOUSAND(DO, n) HUNDRED(DO, n##0) HUNDRED(DO, n##1) HUNDRED(DO, n##2) HUNDRED(DO, n##3) \
	HUNDRED(DO, n##4) HUNDRED(DO, n##5) HUNDRED(DO, n##6) HUNDRED(DO, n##7) HUNDRED(DO, n##8) \
	HUNDRED(DO, n##9)
#define DEFINE(n) KEEP static void numbered_##n(void) { total += 1##n; total ^= 2##n; }
#define LIST(n) numbered_##n,

static volatile long total;

THOUSAND(DEFINE, 0)
THOUSAND(DEFINE, 1)

static void (*const functions[])(void) = { THOUSAND(LIST, 0) THOUSAND(LIST, 1) };
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker defines them */
extern const char __executable_start[], etext[];

static void *call_all(void *unused)
{
	for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); i++) {
		for (size_t call = 0; call <= i % 3; call++)
			functions[i]();
	}
	return NULL;
}

int main(void)
{
	size_t size_bytes = etext - __executable_start, changed = 0;
	char *original = memcpy(malloc(size_bytes), __executable_start, size_bytes);
	pthread_t threads[2];

	pause_at("ready");
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, call_all, NULL);
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	pause_at("done");
	for (size_t i = 0; i < size_bytes; i++)
		changed += original[i] != ((const volatile char *)__executable_start)[i];
	printf("breakpoints %zu\n", changed);
	free(original);
	return 0;
}
