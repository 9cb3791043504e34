/* stacks MODE [DEPTH or KIB]: 300 ms of work, reached in an awkward way. The table in main has
 * the modes. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "workload.h"

#define SPIN_MS 300

static long depth;

static KEEP void spinner(void)
{
	burn(SPIN_MS);
}

static KEEP __attribute__((noreturn)) void never_returns(void)
{
	spinner();
	_exit(0);
}

static KEEP void ends_with_call(void)
{
	never_returns();
}

static KEEP void handler(int signal)
{
	spinner();
}

static KEEP void interrupted(void)
{
	static char stack[1 << 16];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
}

static KEEP void read_clock(void)
{
	for (double end_ms = clock_ms(CLOCK_MONOTONIC) + SPIN_MS;
	     clock_ms(CLOCK_MONOTONIC) < end_ms;)
		;
}

static KEEP void recurse(void) /* NOLINT(misc-no-recursion) */
{
	if (--depth > 0)
		recurse();
	else
		spinner();
}

static KEEP void huge_frame(void)
{
	char room[1 << 20];

	__asm__ volatile("" : : "r"(room) : "memory");
	spinner();
}

/*
 * Like MKL's kernels, it has no unwind table, is too long for samples to repeat an address, and
 * keeps its caller's stack pointer under a buffer of any size.
 */
void unrolled(long frame_bytes);
__asm__(".pushsection .text; .type unrolled, @function; unrolled:"
	"mov %rsp, %rax; sub %rdi, %rsp; mov %rax, (%rsp);"
	".rept 20000; sqrtsd %xmm0, %xmm0; .endr;"
	"mov (%rsp), %rsp; ret; .size unrolled, . - unrolled; .popsection");

static KEEP void call_unrolled(void)
{
	for (double end_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID) + SPIN_MS;
	     clock_ms(CLOCK_THREAD_CPUTIME_ID) < end_ms;)
		unrolled(depth << 10);
}

static KEEP void touch_stack(void)
{
	char room[2 << 20];

	explicit_bzero(room, sizeof(room));
}

static KEEP void call_unrolled_on_used_stack(void)
{
	touch_stack();
	call_unrolled();
}

static inline __attribute__((always_inline)) void inlined(void)
{
	spinner(); /* the inlined call */
}

static KEEP void holds_inlined(void)
{
	inlined(); /* the holding call */
}

static KEEP void *worker(void *unused)
{
	pause_at("started");
	spinner();
	return NULL;
}

static void leave_worker(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, worker, NULL);
	pthread_exit(NULL);
}

static KEEP void forker(void)
{
	if (fork() == 0)
		never_returns();
	wait(NULL);
}

static KEEP void run_generated(void)
{
	/* push rbx; call rdi; pop rbx; ret */
	static const unsigned char code[] = { 0x53, 0xff, 0xd7, 0x5b, 0xc3 };
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];
	FILE *map;

	memcpy(page, code, sizeof(code));
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	fprintf(map, "\nnot a line\n%p 5 stale\r\n%lx 5 JS:generated code\r\n", page,
		(unsigned long)page);
	fclose(map);
	((void (*)(void (*)(void)))page)(spinner);
	unlink(path);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{ "noreturn", ends_with_call },
		{ "signal", interrupted },
		{ "vdso", read_clock },
		{ "deep", recurse },
		{ "huge", huge_frame },
		{ "inline", holds_inlined },
		{ "orphan", leave_worker },
		{ "fork", forker },
		{ "jit", run_generated },
		{ "sparse", call_unrolled },
		{ "dense", call_unrolled_on_used_stack },
	};

	depth = argument(argc, argv, 2, 1);
	pause_at("ready");
	for (size_t i = 0; i < sizeof(modes) / sizeof(modes[0]); i++) {
		if (is_mode(argc, argv, modes[i].name))
			modes[i].run();
	}
	return 0;
}
