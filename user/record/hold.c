#include "record/hold.h"

#include <bpf/libbpf.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/proc.h"
#include "record/hold_tracer.h"

#define SLOTS_BYTES (HOLD_MAX_CPUS * sizeof(struct hold_slot))

_Static_assert(HOLD_MAX_CPUS >= CPU_SETSIZE, "a listener's CPU has a slot");

static union hold_request request_in(const struct hold_slot *slot)
{
	return (union hold_request){ .bits = __atomic_load_n(&slot->request, __ATOMIC_SEQ_CST) };
}

static void close_slot(struct hold_slot *slot)
{
	slot->request = (union hold_request){ .stage = HOLD_CLOSED }.bits;
}

/* Both listeners hear the doorbell, and the first to take a request serves it. */
static void serve(struct hold *hold, struct hold_slot *slot)
{
	union hold_request asked = request_in(slot), taken = asked;

	taken.stage = HOLD_SEIZING;
	if (asked.stage != HOLD_ASKED ||
	    !__sync_bool_compare_and_swap(&slot->request, asked.bits, taken.bits))
		return;
	if (now_ns() < slot->asked_ns + HOLD_EXPIRY_NS)
		hold_tracer_start(&hold->queue, taken);
	__atomic_store_n(&slot->request, 0, __ATOMIC_SEQ_CST);
}

static void answer(struct hold *hold)
{
	pthread_mutex_lock(&hold->doorbell_lock);
	ring_buffer__consume(hold->doorbell);
	pthread_mutex_unlock(&hold->doorbell_lock);
	for (size_t cpu = 0; cpu < hold->cpus; cpu++)
		serve(hold, &hold->slots[cpu]);
}

static void *listen_for_requests(void *context)
{
	const struct hold_listener *listener = context;
	struct epoll_event ready = {};

	while (epoll_wait(listener->epoll, &ready, 1, -1) < 0 ||
	       ready.data.fd != listener->hold->stop)
		answer(listener->hold);
	return NULL;
}

/* A target spins until it is answered, so a listener goes before all else on its CPU. */
static void start_listener(struct hold_listener *listener, struct hold *hold, int doorbell, int cpu)
{
	cpu_set_t only;

	*listener = (struct hold_listener){ hold, epoll_create1(EPOLL_CLOEXEC) };
	epoll_ctl(listener->epoll, EPOLL_CTL_ADD, hold->stop,
		  &(struct epoll_event){ EPOLLIN, .data.fd = hold->stop });
	epoll_ctl(listener->epoll, EPOLL_CTL_ADD, doorbell,
		  &(struct epoll_event){ EPOLLIN | EPOLLET, .data.fd = doorbell });
	if (listener->epoll < 0 ||
	    pthread_create(&listener->thread, NULL, listen_for_requests, listener) != 0)
		return;
	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	if (pthread_setaffinity_np(listener->thread, sizeof(only), &only) == 0 &&
	    pthread_setschedparam(listener->thread, SCHED_FIFO, &(struct sched_param){ 1 }) == 0)
		hold->slots[cpu].has_listener = true;
}

static int ignore_ring(void *context, void *data, size_t size_bytes)
{
	return 0;
}

int hold_open(struct hold *hold, int slots_map, int doorbell_map, struct error *err)
{
	void *slots = mmap(NULL, SLOTS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, slots_map, 0);
	scoped(vec) id_vec cpus = proc_allowed_cpus();

	if (slots == MAP_FAILED)
		return error_set(err, -errno, "cannot map a BPF map: %m; free some memory");
	*hold = (struct hold){ .slots = slots,
			       .cpus = MIN((size_t)libbpf_num_possible_cpus(), HOLD_MAX_CPUS),
			       .doorbell = ring_buffer__new(doorbell_map, ignore_ring, NULL, NULL),
			       .doorbell_lock = PTHREAD_MUTEX_INITIALIZER,
			       .stop = eventfd(0, EFD_CLOEXEC) };
	if (!hold_queue_open(&hold->queue) || !hold->doorbell || hold->stop < 0)
		return error_set(err, -EMFILE, "there are no descriptors left; raise `ulimit -n`");
	for (size_t i = 0; i < MIN(cpus.count, ARRAY_SIZE(hold->listeners)); i++)
		start_listener(&hold->listeners[i], hold, doorbell_map, (int)cpus.items[i]);
	/* Nothing could answer there while the thread spins, or be sure to preempt it. */
	if (cpus.count == 1 && !hold->slots[cpus.items[0]].has_listener)
		close_slot(&hold->slots[cpus.items[0]]);
	return 0;
}

void hold_launch(struct hold *hold, pid_t pid)
{
	hold_tracer_start_ahead(&hold->queue, pid);
}

/* The slots come first: a thread joins the queue before its request is freed. */
bool hold_has_process(struct hold *hold, pid_t pid)
{
	if (!hold->slots)
		return false;
	for (size_t cpu = 0; cpu < hold->cpus; cpu++) {
		if ((pid_t)request_in(&hold->slots[cpu]).pid == pid)
			return true;
	}
	return hold_queue_has_process(&hold->queue, pid);
}

struct held_thread *hold_take_turn(struct hold *hold)
{
	return hold->slots ? hold_queue_begin_turn(&hold->queue) : NULL;
}

void hold_resume(struct hold *hold, struct held_thread *thread)
{
	hold_queue_end_turn(&hold->queue, thread);
}

void hold_cleanup(struct hold *hold)
{
	if (!hold->slots)
		return;
	eventfd_write(hold->stop, 1);
	for (size_t i = 0; i < ARRAY_SIZE(hold->listeners); i++) {
		if (hold->listeners[i].thread)
			pthread_join(hold->listeners[i].thread, NULL);
		if (hold->listeners[i].hold)
			close(hold->listeners[i].epoll);
	}
	for (size_t cpu = 0; cpu < hold->cpus; cpu++)
		close_slot(&hold->slots[cpu]);
	hold_queue_cleanup(&hold->queue);
	munmap(hold->slots, SLOTS_BYTES);
	hold->slots = NULL;
	ring_buffer__free(hold->doorbell);
	close(hold->stop);
}
