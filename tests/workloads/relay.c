/*
 * relay TURNS: eight pairs of processes, in each of which two take turns to work and wake the
 * other. Each thread changes state slowly enough for a recording to keep every change.
 */
#include <sys/wait.h>

#include "workload.h"

#define PAIRS 8

static KEEP void take_turns(int from, int to, long turns)
{
	char token = 0;

	for (long i = 0; i < turns && write(to, &token, 1) == 1 && read(from, &token, 1) == 1;
	     i++) {
		burn(0.02);
		usleep(500);
	}
}

int main(int argc, char **argv)
{
	long turns = (argc > 1 ? strtol(argv[1], NULL, 10) : 1000) / PAIRS / 2;

	for (int pair = 0; pair < PAIRS; pair++) {
		int there[2], back[2];

		if (pipe(there) || pipe(back))
			return 1;
		for (int side = 0; side < 2; side++) {
			if (fork() == 0) {
				take_turns(side ? there[0] : back[0], side ? back[1] : there[1],
					   turns);
				return 0;
			}
		}
	}
	while (wait(NULL) > 0)
		continue;
	return 0;
}
