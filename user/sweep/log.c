#include "sweep/log.h"

#include <fcntl.h>

#include "base/secrets.h"
#include "base/util.h"

#define SHOWN_LINE_BYTES 400
/* Far more is masked than is shown, as the end of a secret cannot be recognised alone. */
#define MASKED_LINE_BYTES (16 << 10)
/* A longer body would take too long to search for secrets. */
#define MAX_SEARCHED_BODY_BYTES (64 << 10)

static off_t middle_bytes(int log)
{
	return lseek(log, 0, SEEK_END) - 2L * LOG_END_BYTES;
}

void log_trim(int log)
{
	off_t bytes = middle_bytes(log);

	if (bytes > 0)
		fallocate(log, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, LOG_END_BYTES, bytes);
}

void log_finish(int log)
{
	off_t bytes = middle_bytes(log);
	scoped(memory) char *tail = bytes > 0 ? xmalloc(LOG_END_BYTES) : NULL;

	if (tail && pread(log, tail, LOG_END_BYTES, LOG_END_BYTES + bytes) == LOG_END_BYTES &&
	    ftruncate(log, LOG_END_BYTES) == 0) {
		dprintf(log, "\n[opscope left out %ld bytes here]\n", bytes);
		(void)!write(log, tail, LOG_END_BYTES);
	}
}

/* The empty word keeps an option at the end of one list from taking the next list's first word. */
static void add_words(text_vec *words, const char *const *added, size_t count)
{
	for (size_t i = 0; i < count; i++)
		vec_push(words, added[i] ?: "");
	vec_push(words, "");
}

char *log_mask(const char *line, const struct plan *plan)
{
	const char *texts[] = { plan->url, plan->ready_url, plan->under, plan->model, plan->image };
	scoped(vec) text_vec words = {};

	/* A model's command is our own script. */
	if (!plan->model)
		add_words(&words, plan->command.items, plan->command.count);
	add_words(&words, plan->engine_arguments.items, plan->engine_arguments.count);
	add_words(&words, plan->headers.items, plan->headers.count);
	add_words(&words, texts, ARRAY_SIZE(texts));
	if (plan->body && strlen(plan->body) <= MAX_SEARCHED_BODY_BYTES)
		add_words(&words, &plan->body, 1);
	return secrets_mask_output(line, words.items, words.count);
}

char *log_last_line(int log, const struct plan *plan)
{
	off_t size_bytes = lseek(log, 0, SEEK_END);
	scoped(memory) char *tail = xcalloc(MASKED_LINE_BYTES + 1, 1);
	scoped(memory) char *line = NULL;
	ssize_t length =
		pread(log, tail, MASKED_LINE_BYTES, MAX(size_bytes - MASKED_LINE_BYTES, 0));
	char *start = tail + MAX(length, 0);

	while (start > tail && strchr("\r\n", start[-1]))
		*--start = '\0';
	while (start > tail && start[-1] != '\n' && start[-1] != '\0')
		start--;
	line = log_mask(start, plan);
	return xstrdup(line + strlen(line) - MIN(strlen(line), SHOWN_LINE_BYTES));
}
