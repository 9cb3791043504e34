#include "sources/waits/snapshots.h"

#include <bpf/bpf.h>

#include "snapshot.skel.h"

#define READ_BYTES 65536

int snapshots_open(struct snapshots *snapshots, const struct features *features,
		   struct kernel_types *types, struct error *err)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types->path);
	struct snapshot_bpf *bpf = snapshot_bpf__open_opts(&options);
	struct bpf_map *map;
	int result;

	if (!bpf)
		xmalloc_failed(0);
	bpf->rodata->host.pid_namespace = features->pid_namespace;
	bpf_object__for_each_map(map, bpf->obj)
		bpf_map__set_autocreate(map, !starts_with(bpf_map__name(map), "shared_"));
	result = FIRST_OF(kernel_types_select(types, bpf_object__btf(bpf->obj)),
			  snapshot_bpf__load(bpf), snapshot_bpf__attach(bpf));
	if (result) {
		snapshot_bpf__destroy(bpf);
		return error_set(err, result,
				 "the kernel refused the BPF programs that list threads (%s); set "
				 "OPSCOPE_DEBUG=1 to see why",
				 strerror(-result));
	}
	snapshots->bpf = bpf;
	return 0;
}

void snapshots_cleanup(struct snapshots *snapshots)
{
	snapshot_bpf__destroy(snapshots->bpf);
	table_clear(&snapshots->served);
}

bool snapshots_add_process(struct snapshots *snapshots, pid_t pid)
{
	return bpf_map_update_elem(bpf_map__fd(snapshots->bpf->maps.wanted), &pid, &(bool){ true },
				   BPF_ANY) == 0;
}

/* A read that has skipped a million objects, and has nothing to show, fails with EAGAIN. */
byte_vec snapshots_iterate(const struct bpf_link *link)
{
	scoped(fd) int fd = bpf_iter_create(bpf_link__fd(link));
	byte_vec bytes = {};
	ssize_t got;

	do {
		got = read(fd, vec_reserve(&bytes, bytes.count + READ_BYTES) + bytes.count,
			   READ_BYTES);
		bytes.count += MAX(got, 0);
	} while (got > 0 || (got < 0 && errno == EAGAIN));
	return bytes;
}

/* For what begins with a struct thread_id. */
static int compare_ids(const void *left, const void *right)
{
	const struct thread_id *a = left, *b = right;

	return COMPARE(a->pid, b->pid) ?: COMPARE(a->tid, b->tid);
}

thread_copy_vec snapshots_list(struct snapshots *snapshots)
{
	scoped(vec) byte_vec bytes = snapshots_iterate(snapshots->bpf->links.list_threads);
	const struct thread_snapshot *threads = (const void *)bytes.items;
	thread_copy_vec copies = {};

	for (size_t i = 0; i < bytes.count / sizeof(*threads); i++)
		vec_push(&copies, { threads[i] });
	vec_sort(&copies, compare_ids);
	return copies;
}

void snapshots_recheck(struct snapshots *snapshots, thread_copy_vec *copies)
{
	scoped(thread_copies) thread_copy_vec later = snapshots_list(snapshots);

	vec_for_each(copy, copies) {
		const struct thread_copy *now = thread_copies_find(&later, copy->thread.id);

		copy->has_run = !now || copy->thread.state == THREAD_RUNNING ||
				now->thread.state == THREAD_RUNNING ||
				now->thread.switches != copy->thread.switches;
	}
}

struct thread_copy *thread_copies_find(const thread_copy_vec *copies, struct thread_id id)
{
	if (!copies->count)
		return NULL;
	return bsearch(&id, copies->items, copies->count, vec_item_bytes(copies), compare_ids);
}

void thread_copies_cleanup(thread_copy_vec *copies)
{
	vec_for_each(copy, copies)
		free(copy->stack);
	vec_free(copies);
}

bool snapshots_is_served(struct snapshots *snapshots, pid_t pid, int fd)
{
	if (!snapshots->has_listed_sockets) {
		scoped(vec) byte_vec bytes =
			snapshots_iterate(snapshots->bpf->links.list_served_sockets);
		const struct served_socket *sockets = (const void *)bytes.items;

		for (size_t i = 0; i < bytes.count / sizeof(*sockets); i++)
			table_get(&snapshots->served, &sockets[i], bool);
		snapshots->has_listed_sockets = true;
	}
	return table_find(&snapshots->served, (&(struct served_socket){ pid, fd }));
}
