#include "record/hold.h"

#include <bpf/libbpf.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/proc.h"

union hold_request hold_current(const struct hold *hold)
{
	return (union hold_request){ .bits = hold->channel.request ? *hold->channel.request : 0 };
}

/* Both listeners hear the doorbell, and the first to take the request serves it. */
static void answer(struct hold *hold)
{
	struct hold_job job = { .channel = &hold->channel };
	pthread_t tracer;
	uint64_t asked;

	pthread_mutex_lock(&hold->doorbell_lock);
	ring_buffer__consume(hold->doorbell);
	pthread_mutex_unlock(&hold->doorbell_lock);
	job.request = hold_current(hold);
	asked = job.request.bits;
	if (job.request.stage != HOLD_ASKED)
		return;
	job.request.stage = HOLD_SEIZING;
	if (!atomic_compare_exchange_strong(hold->channel.request, &asked, job.request.bits))
		return;
	if (pthread_create(&tracer, NULL, hold_tracer_run, &job) == 0)
		pthread_join(tracer, NULL);
	else
		*hold->channel.request = 0;
}

static void *listen_for_requests(void *context)
{
	const struct hold_listener *listener = context;
	struct epoll_event ready = {};

	while (epoll_wait(listener->epoll, &ready, 1, -1) < 0 ||
	       ready.data.fd != listener->hold->channel.stop)
		answer(listener->hold);
	return NULL;
}

/* A target spins until it is answered, so a listener goes before all else on its CPU. */
static void start_listener(struct hold_listener *listener, struct hold *hold, int doorbell, int cpu)
{
	cpu_set_t only;

	*listener = (struct hold_listener){ hold, epoll_create1(EPOLL_CLOEXEC) };
	epoll_ctl(listener->epoll, EPOLL_CTL_ADD, hold->channel.stop,
		  &(struct epoll_event){ EPOLLIN, .data.fd = hold->channel.stop });
	epoll_ctl(listener->epoll, EPOLL_CTL_ADD, doorbell,
		  &(struct epoll_event){ EPOLLIN | EPOLLET, .data.fd = doorbell });
	if (listener->epoll < 0 ||
	    pthread_create(&listener->thread, NULL, listen_for_requests, listener) != 0)
		return;
	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	pthread_setaffinity_np(listener->thread, sizeof(only), &only);
	pthread_setschedparam(listener->thread, SCHED_FIFO, &(struct sched_param){ 1 });
}

static int ignore_ring(void *context, void *data, size_t size_bytes)
{
	return 0;
}

int hold_open(struct hold *hold, int request_map, int doorbell_map, struct error *err)
{
	void *request = mmap(NULL, sizeof(*hold->channel.request), PROT_READ | PROT_WRITE,
			     MAP_SHARED, request_map, 0);
	scoped(vec) id_vec cpus = proc_allowed_cpus();

	if (request == MAP_FAILED)
		return error_set(err, -errno, "cannot map a BPF map: %m; free some memory");
	*hold = (struct hold){ .channel.request = request,
			       .doorbell = ring_buffer__new(doorbell_map, ignore_ring, NULL, NULL),
			       .doorbell_lock = PTHREAD_MUTEX_INITIALIZER,
			       .channel.arrivals = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
			       .channel.resumed = eventfd(0, EFD_CLOEXEC),
			       .channel.stop = eventfd(0, EFD_CLOEXEC) };
	if (!hold->doorbell || hold->channel.arrivals < 0 || hold->channel.resumed < 0 ||
	    hold->channel.stop < 0)
		return error_set(err, -EMFILE, "there are no descriptors left; raise `ulimit -n`");
	for (size_t i = 0; i < MIN(cpus.count, ARRAY_SIZE(hold->listeners)); i++)
		start_listener(&hold->listeners[i], hold, doorbell_map, (int)cpus.items[i]);
	return 0;
}

void hold_launch(struct hold *hold, pid_t pid)
{
	sem_t seized;
	struct hold_job job = { .channel = &hold->channel,
				.request = { .pid = pid,
					     .tid = pid,
					     .stage = HOLD_SEIZING,
					     .cause = HOLD_FOR_EXEC },
				.seized = &seized };

	sem_init(&seized, false, 0);
	if (pthread_create(&hold->launch_tracer, NULL, hold_tracer_run, &job) == 0)
		sem_wait(&seized);
}

bool hold_take_turn(struct hold *hold)
{
	eventfd_t ignored;

	return hold->channel.request && eventfd_read(hold->channel.arrivals, &ignored) == 0 &&
	       atomic_exchange(&hold->channel.needs_recorder, false);
}

void hold_resume(struct hold *hold)
{
	eventfd_write(hold->channel.resumed, 1);
}

void hold_cleanup(struct hold *hold)
{
	if (!hold->channel.request)
		return;
	eventfd_write(hold->channel.stop, 1);
	if (hold->launch_tracer)
		pthread_join(hold->launch_tracer, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(hold->listeners); i++) {
		if (hold->listeners[i].thread)
			pthread_join(hold->listeners[i].thread, NULL);
		if (hold->listeners[i].hold)
			close(hold->listeners[i].epoll);
	}
	/* A request that is never free is never waited for, so no target spins from now on. */
	*hold->channel.request = (union hold_request){ .stage = HOLD_SEIZED }.bits;
	munmap((void *)hold->channel.request, sizeof(*hold->channel.request));
	hold->channel.request = NULL;
	ring_buffer__free(hold->doorbell);
	close(hold->channel.arrivals);
	close(hold->channel.resumed);
	close(hold->channel.stop);
}
