#include "host/kernel_types.h"

#include <sys/mman.h>

#include "base/table.h"
#include "base/vec.h"

struct selection {
	const struct btf *all;
	struct btf *chosen;
	uint32_t *new_ids; /* by the kernel's id */
};

void kernel_types_open(struct kernel_types *types)
{
	types->fd = memfd_create("kernel-types", MFD_CLOEXEC);
	snprintf(types->path, sizeof(types->path), "/proc/self/fd/%d", types->fd);
}

static uint32_t choose(struct selection *selection, uint32_t id)
{
	if (id && !selection->new_ids[id])
		selection->new_ids[id] = btf__add_type(selection->chosen, selection->all,
						       btf__type_by_id(selection->all, id));
	return selection->new_ids[id];
}

/* Choosing moves the chosen types, so each reference is found anew. NULL past the last. */
static uint32_t *reference(const struct btf *btf, uint32_t id, int index)
{
	struct btf_type *type = (struct btf_type *)btf__type_by_id(btf, id);

	if (btf_is_composite(type))
		return index < btf_vlen(type) ? &btf_members(type)[index].type : NULL;
	if (btf_is_array(type) && index < 2)
		return index ? &btf_array(type)->index_type : &btf_array(type)->type;
	return !index && (btf_is_mod(type) || btf_is_typedef(type) || btf_is_ptr(type))
		       ? &type->type
		       : NULL;
}

/* What a pointer points to matters to no relocation, and would bring in every type there is. */
static void choose_members(struct selection *selection)
{
	for (uint32_t id = 1; id < btf__type_cnt(selection->chosen); id++) {
		bool is_pointer = btf_is_ptr(btf__type_by_id(selection->chosen, id));

		for (int i = 0; reference(selection->chosen, id, i); i++) {
			uint32_t member = is_pointer ? 0
						     : choose(selection,
							      *reference(selection->chosen, id, i));

			*reference(selection->chosen, id, i) = member;
		}
	}
}

static void choose_same_names(struct selection *selection, const struct btf *object)
{
	scoped(table) struct table names = {};

	for (uint32_t id = 1; id < btf__type_cnt(object); id++) {
		const struct btf_type *type = btf__type_by_id(object, id);
		const char *name = btf__name_by_offset(object, type->name_off);
		const char *flavour = strstr(name, "___") ?: strchr(name, '\0');

		if (*name && (btf_is_composite(type) || btf_is_typedef(type)))
			table_get_bytes(&names, name, flavour - name, 0);
	}
	for (uint32_t id = 1; id < btf__type_cnt(selection->all); id++) {
		const struct btf_type *type = btf__type_by_id(selection->all, id);
		const char *name = btf__name_by_offset(selection->all, type->name_off);

		if ((btf_is_composite(type) || btf_is_typedef(type)) &&
		    table_find_bytes(&names, name, strlen(name)))
			choose(selection, id);
	}
}

int kernel_types_select(struct kernel_types *types, const struct btf *object)
{
	struct selection selection = {};
	uint32_t size_bytes;
	const void *bytes;
	bool is_written;

	types->all = types->all ?: btf__load_vmlinux_btf();
	if (!types->all)
		return -errno;
	selection.all = types->all;
	selection.chosen = btf__new_empty();
	selection.new_ids = xcalloc(btf__type_cnt(types->all), sizeof(uint32_t));
	choose_same_names(&selection, object);
	choose_members(&selection);
	bytes = btf__raw_data(selection.chosen, &size_bytes);
	is_written = ftruncate(types->fd, 0) == 0 &&
		     pwrite(types->fd, bytes, size_bytes, 0) == size_bytes;
	btf__free(selection.chosen);
	free(selection.new_ids);
	return is_written ? 0 : -errno;
}

int kernel_types_tracepoint_arguments(struct kernel_types *types, const char *name)
{
	scoped(memory) char *type_name = concat("btf_trace_", name, NULL);
	const struct btf_type *pointer;
	int id;

	types->all = types->all ?: btf__load_vmlinux_btf();
	id = types->all ? btf__find_by_name_kind(types->all, type_name, BTF_KIND_TYPEDEF) : -1;
	if (id <= 0)
		return -1;
	/* It names a pointer to a function, whose first parameter is the kernel's own. */
	pointer = btf__type_by_id(types->all, btf__type_by_id(types->all, id)->type);
	return btf_vlen(btf__type_by_id(types->all, pointer->type)) - 1;
}

void kernel_types_release(struct kernel_types *types)
{
	btf__free(types->all);
	types->all = NULL;
}

void kernel_types_cleanup(struct kernel_types *types)
{
	kernel_types_release(types);
	if (*types->path)
		close(types->fd);
}
