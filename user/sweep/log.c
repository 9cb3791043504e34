#include "sweep/log.h"

#include <fcntl.h>

#include "base/util.h"

#define LINE_BYTES 400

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

char *log_last_line(int log)
{
	off_t size_bytes = lseek(log, 0, SEEK_END);
	char tail[LINE_BYTES + 1] = "";
	ssize_t length = pread(log, tail, LINE_BYTES, MAX(size_bytes - LINE_BYTES, 0));

	while (length > 0 && strchr("\r\n", tail[length - 1]))
		tail[--length] = '\0';
	return xstrdup(strrchr(tail, '\n') ? strrchr(tail, '\n') + 1 : tail);
}
