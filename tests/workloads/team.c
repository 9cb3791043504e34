/*
 * An OpenMP team of two, which prints how long its threads worked.
 *   team uneven    one thread has a tenth of the other's work, and waits for it
 *   team even      both have the same
 */
#include "workload.h"

/* The compiler that lints this has no omp.h. */
int omp_get_thread_num(void);

KEEP static void share_of_work(double ms)
{
	burn(ms);
}

int main(int argc, char **argv)
{
	int is_uneven = is_mode(argc, argv, "uneven");
	double worked_ms = 0;

	for (int step = 0; step < 10; step++) {
#pragma omp parallel num_threads(2) reduction(+ : worked_ms)
		{
			double start_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID);

			share_of_work(is_uneven && omp_get_thread_num() ? 8 : 80);
			worked_ms += clock_ms(CLOCK_THREAD_CPUTIME_ID) - start_ms;
		}
	}
	printf("worked=%.0f spun=%.0f\n", worked_ms * 1e6,
	       (clock_ms(CLOCK_PROCESS_CPUTIME_ID) - worked_ms) * 1e6);
	return 0;
}
