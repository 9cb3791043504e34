/* I/O by file and socket. The kernel keeps the totals, and this names and copies them. */
#include <arpa/inet.h>
#include <bpf/bpf.h>

#include "io_maps.h"
#include "sources/source.h"

#include "io.skel.h"

#define FIRST_EPHEMERAL_PORT 32768
#define MAX_NAMES 100000
#define OTHER_FILES "[other files]"

struct written {
	struct io_totals totals[IO_OPERATIONS];
	uint32_t name;
};

struct io_source {
	struct source base;
	struct io_bpf *bpf;
	struct table written; /* by struct file_key */
};

static int io_load(struct source *source, struct error *err)
{
	struct io_source *io = (void *)source;
	struct cpu_event fault = { { PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS_MAJ,
				     .sample_period = 1 } };
	bool has_find_vma = source->context->features.has_find_vma;

	io->bpf = source_open_object(source, io);
	bpf_program__set_autoload(io->bpf->progs.on_major_fault, has_find_vma);
	bpf_program__set_autoload(io->bpf->progs.on_major_fault_by_tree, !has_find_vma);
	return source_load_object(source, err)
		       ?: cpu_events_add(&source->events, &fault,
					 has_find_vma ? io->bpf->progs.on_major_fault
						      : io->bpf->progs.on_major_fault_by_tree,
					 "count major faults", err);
}

/* A port that the kernel chose is left out, so that the connections to one service share a row. */
static char *endpoint_text(int family, const struct socket_address *end,
			   const struct socket_address *other)
{
	bool is_chosen = end->port >= FIRST_EPHEMERAL_PORT && other->port &&
			 other->port < FIRST_EPHEMERAL_PORT;
	char address[INET6_ADDRSTRLEN];
	scoped(memory) char *port = string_printf(is_chosen || !end->port ? "*" : "%u", end->port);

	return string_printf(family == AF_INET6 ? "[%s]:%s" : "%s:%s",
			     inet_ntop(family, end->address, address, sizeof(address)), port);
}

static char *socket_text(const struct file_key *key, const struct file_name *name)
{
	const typeof(name->socket) *socket = &name->socket;
	scoped(memory) char *local = NULL;
	scoped(memory) char *peer = NULL;

	if (socket->family != AF_INET && socket->family != AF_INET6)
		return string_printf("%s:[%llu]", socket->family == AF_UNIX ? "unix" : "socket",
				     key->inode);
	local = endpoint_text(socket->family, &socket->local, &socket->peer);
	peer = endpoint_text(socket->family, &socket->peer, &socket->local);
	return concat(socket->protocol == IPPROTO_TCP	? "tcp "
		      : socket->protocol == IPPROTO_UDP ? "udp "
							: "ip ",
		      local, " -> ", peer, NULL);
}

static char *name_text(const struct file_key *key, const struct file_name *name)
{
	scoped(memory) char *path = xstrdup("");

	if (name->type == FILE_TYPE_SOCKET)
		return socket_text(key, name);
	if (name->type == FILE_TYPE_PIPE && !name->is_whole)
		return string_printf("pipe:[%llu]", key->inode);
	for (const char *part = name->parts; part < name->parts + IO_PATH_BYTES && *part;
	     part += strlen(part) + 1)
		path = reconcat(path, "/", part, path, NULL);
	if (!*path)
		return xstrdup(OTHER_FILES);
	/* One part and no root is a file that is in no directory, such as a memfd. */
	return name->is_whole	       ? xstrdup(path)
	       : strchr(path + 1, '/') ? concat("...", path, NULL)
				       : xstrdup(path + 1);
}

static uint32_t name_of(struct io_source *io, const struct file_key *key,
			const struct file_name *name)
{
	struct dictionary *dictionary = source_dictionary(&io->base);
	scoped(memory) char *text = name_text(key, name);

	if (dictionary->transient_strings >= MAX_NAMES &&
	    !table_find_bytes(&dictionary->string_ids, text, strlen(text)))
		return source_string(&io->base, OTHER_FILES);
	return dictionary_add_transient(dictionary, text);
}

#define DELTA(field) take_delta(now->field, (uint64_t *)&before->field)

/* Returns whether anything had changed. */
static bool write_deltas(struct io_source *io, const struct file_key *key,
			 const struct file_stats *stats, uint64_t time_ns)
{
	static const char *const operations[] = { "read", "write", "sync", "major_fault" };
	struct written *written = table_get(&io->written, key, struct written);
	bool has_changed = false;

	written->name = written->name ?: name_of(io, key, &stats->name);
	for (int i = 0; i < IO_OPERATIONS; i++) {
		const struct io_totals *now = &stats->totals[i];
		struct io_totals *before = &written->totals[i];

		if (memcmp(now, before, sizeof(*now)) == 0)
			continue;
		source_write(&io->base, RECORD_CALLS, time_ns, key->process,
			     .calls = { .kind = CALLS_FILE,
					.subject = written->name,
					.name = source_string(&io->base, operations[i]),
					.variant = stats->name.type,
					.calls = DELTA(calls),
					.errors = DELTA(errors),
					.total_ns = DELTA(total_ns),
					.max_ns = DELTA(max_ns) ? now->max_ns : 0,
					.bytes = DELTA(bytes) });
		has_changed = true;
	}
	return has_changed;
}

static void io_flush(struct source *source, uint64_t time_ns)
{
	struct io_source *io = (void *)source;
	struct io_bpf__bss *counts = io->bpf->bss;
	int map = bpf_map__fd(io->bpf->maps.files);
	scoped(vec) vec(struct file_key) keys = {};
	struct file_stats stats;
	struct file_key next;

	while (bpf_map_get_next_key(map, keys.count ? vec_last(&keys) : NULL, &next) == 0)
		vec_push(&keys, next);
	vec_for_each(key, &keys) {
		/* A file that has been idle since the last flush is dropped from the map. */
		if (bpf_map_lookup_elem(map, key, &stats) != 0 ||
		    write_deltas(io, key, &stats, time_ns) ||
		    bpf_map_lookup_and_delete_elem(map, key, &stats) != 0)
			continue;
		write_deltas(io, key, &stats, time_ns);
		table_remove(&io->written, table_find(&io->written, key));
		if (key->file_system)
			__sync_fetch_and_sub(&counts->file_count, 1);
	}
	source_write_cost(source, time_ns, source_tally(source).cost_ns, counts->lost_events);
	if (counts->lost_events)
		source_caveat(source, CAVEAT_UNCOUNTED_IO);
}

static bool io_set_resting(struct source *source, bool is_resting)
{
	struct io_bpf *bpf = ((struct io_source *)source)->bpf;

	bpf->bss->resumed_ns = now_ns();
	if (!is_resting)
		return source_resume_hooks(source);
	source_rest_hook(&bpf->links.on_call);
	source_rest_hook(&bpf->links.on_return);
	return true;
}

static void io_destroy(struct source *source)
{
	table_clear(&((struct io_source *)source)->written);
}

const struct source_ops io_ops = {
	.purpose = "reads, writes and major faults, by file and socket",
	.size_bytes = sizeof(struct io_source),
	.leeway = LEEWAY_SCALES,
	.rest_caveat = CAVEAT_RESTED,
	.load = io_load,
	.attach = source_attach_object,
	.set_resting = io_set_resting,
	.flush = io_flush,
	.destroy = io_destroy,
};
