#include "record/hold_queue.h"

#include <signal.h>
#include <sys/eventfd.h>

#include "base/util.h"

/* A recorder that ends no turn for this long does not keep a thread waiting. */
#define RECORDER_WAIT_NS (2 * NS_PER_S)
/* It gets a tracer out of waitid(). */
#define INTERRUPTING_SIGNAL SIGRTMIN

static void do_nothing(int number)
{
}

bool hold_queue_open(struct hold_queue *queue)
{
	pthread_condattr_t monotonic;

	*queue = (struct hold_queue){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.arrivals = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE),
	};
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&queue->changed, &monotonic);
	sigaction(INTERRUPTING_SIGNAL, &(struct sigaction){ .sa_handler = do_nothing }, NULL);
	return queue->arrivals >= 0;
}

static void await_change(struct hold_queue *queue, uint64_t until_ns)
{
	struct timespec until = timespec_of(until_ns);

	pthread_cond_timedwait(&queue->changed, &queue->lock, &until);
}

void hold_queue_add(struct hold_queue *queue, struct held_thread *thread)
{
	sigset_t interrupting;

	sigemptyset(&interrupting);
	sigaddset(&interrupting, INTERRUPTING_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &interrupting, NULL);
	thread->tracer = pthread_self();
	pthread_mutex_lock(&queue->lock);
	vec_push(&queue->threads, thread);
	pthread_mutex_unlock(&queue->lock);
}

void hold_queue_remove(struct hold_queue *queue, struct held_thread *thread, uint64_t stopped_ns)
{
	pthread_mutex_lock(&queue->lock);
	queue->counted_until_ns = MAX(queue->counted_until_ns, stopped_ns);
	queue->held_ns += take_delta(now_ns(), &queue->counted_until_ns);
	for (size_t i = queue->threads.count; i-- > 0;) {
		if (queue->threads.items[i] == thread)
			vec_remove(&queue->threads, i, 1);
	}
	pthread_mutex_unlock(&queue->lock);
}

/* A thread keeps its place from turn to turn, so the first to be held is the first to go on. */
bool hold_queue_await_turn(struct hold_queue *queue, struct held_thread *thread)
{
	uint64_t until_ns = now_ns() + RECORDER_WAIT_NS, turns_ended;
	bool was_served;

	pthread_mutex_lock(&queue->lock);
	turns_ended = queue->turns_ended;
	thread->turn = TURN_WANTED;
	eventfd_write(queue->arrivals, 1);
	while (thread->turn == TURN_WANTED && !queue->is_closing && now_ns() < until_ns) {
		await_change(queue, until_ns);
		if (take_delta(queue->turns_ended, &turns_ended))
			until_ns = now_ns() + RECORDER_WAIT_NS;
	}
	/* Once the recorder has begun, it counts on the thread's staying where it is. */
	while (thread->turn == TURN_BEGUN)
		pthread_cond_wait(&queue->changed, &queue->lock);
	was_served = thread->turn == TURN_UNWANTED;
	thread->turn = TURN_UNWANTED;
	pthread_mutex_unlock(&queue->lock);
	return was_served;
}

bool hold_queue_has_process(struct hold_queue *queue, pid_t pid)
{
	bool is_held = false;

	pthread_mutex_lock(&queue->lock);
	vec_for_each(thread, &queue->threads)
		is_held |= (pid_t)(*thread)->request.pid == pid;
	pthread_mutex_unlock(&queue->lock);
	return is_held;
}

struct held_thread *hold_queue_begin_turn(struct hold_queue *queue)
{
	struct held_thread *first = NULL;
	eventfd_t ignored;

	if (eventfd_read(queue->arrivals, &ignored) != 0)
		return NULL;
	pthread_mutex_lock(&queue->lock);
	vec_for_each(thread, &queue->threads) {
		if (!first && (*thread)->turn == TURN_WANTED)
			first = *thread;
	}
	if (first)
		first->turn = TURN_BEGUN;
	pthread_mutex_unlock(&queue->lock);
	return first;
}

void hold_queue_end_turn(struct hold_queue *queue, struct held_thread *thread)
{
	pthread_mutex_lock(&queue->lock);
	thread->turn = TURN_UNWANTED;
	queue->turns_ended++;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_broadcast(&queue->changed);
}

void hold_queue_cleanup(struct hold_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	queue->is_closing = true;
	pthread_cond_broadcast(&queue->changed);
	/* A signal that comes just before the waitid() is lost, so they are repeated. */
	while (queue->threads.count) {
		vec_for_each(thread, &queue->threads)
			pthread_kill((*thread)->tracer, INTERRUPTING_SIGNAL);
		await_change(queue, now_ns() + NS_PER_MS);
	}
	vec_free(&queue->threads);
	pthread_mutex_unlock(&queue->lock);
	close(queue->arrivals);
}
