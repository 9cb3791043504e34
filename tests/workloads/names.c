/* Threads and a function whose names would break an output that took them for anything but text. */
#include <pthread.h>
#include <sys/prctl.h>

#include "workload.h"

KEEP void *awkward(void *name) __asm__("\"semi;colon <b> \033[31m\"");

void *awkward(void *name)
{
	prctl(PR_SET_NAME, name);
	burn(50);
	return NULL;
}

int main(void)
{
	char *names[] = { "split-in-two--\xc3\xa9", "byte\xff", "\"q\\\n<b>\033[2J" };

	for (int i = 0; i < 3; i++) {
		pthread_t thread;

		pthread_create(&thread, NULL, awkward, names[i]);
		pthread_join(thread, NULL);
	}
	return 0;
}
