#include "record/spool.h"

#include <fcntl.h>
#include <poll.h>

#include "base/util.h"

#define SPARE_PLACE "/dev/shm" /* for when /tmp is part of a read-only root */

int spool_open(struct spool *spool, const char *path, struct output *capture, struct error *err)
{
	scoped(file) FILE *temporary = tmpfile();
	const char *place = temporary ? "/tmp" : SPARE_PLACE;
	int result;

	if (!temporary)
		temporary = fdopen(open(SPARE_PLACE, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), "w+");
	if (!temporary)
		return error_set(err, -EIO,
				 "cannot make a file in /tmp or " SPARE_PLACE
				 ", which a capture passes through on its "
				 "way to %s; name a regular file",
				 path);
	/* Or else /dev/fd/N would take it for a descriptor that we were started with. */
	fcntl(fileno(temporary), F_SETFD, FD_CLOEXEC);
	result = output_open_stream(&spool->stream, path, true, err);
	if (result)
		return result;
	spool->file = fcntl(fileno(temporary), F_DUPFD_CLOEXEC, 0);
	*capture = (struct output){ spool->file,
				    concat(spool->stream.path, " by way of ", place, NULL) };
	return 0;
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
static bool send_block(struct spool *spool)
{
	char block[PIPE_BUF];
	ssize_t size_bytes = pread(spool->file, block, sizeof(block), spool->sent_bytes);

	if (size_bytes > 0)
		size_bytes = write(spool->stream.fd, block, size_bytes);
	if (size_bytes < 0)
		spool->failure = errno;
	else
		spool->sent_bytes += size_bytes;
	return size_bytes > 0;
}

bool spool_send_some(struct spool *spool)
{
	off_t before_bytes = spool->sent_bytes;

	while (!spool->failure && poll(&(struct pollfd){ spool->stream.fd, POLLOUT }, 1, 0) > 0 &&
	       send_block(spool))
		;
	if (!spool->is_read_back && spool->sent_bytes > before_bytes)
		(void)!fallocate(spool->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
				 spool->sent_bytes);
	return !spool->failure;
}

int spool_finish(struct spool *spool, struct error *err)
{
	int result = 0;

	while (!spool->failure && send_block(spool))
		;
	if (spool->failure)
		result =
			error_set(err, -spool->failure,
				  "cannot write %s: %s; have it read to its end, or name a regular "
				  "file",
				  spool->stream.path, strerror(spool->failure));
	spool_cleanup(spool);
	return result;
}

void spool_cleanup(struct spool *spool)
{
	output_cleanup(&spool->stream);
}
