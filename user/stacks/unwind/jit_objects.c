#include "stacks/unwind/jit_objects.h"

#include "base/proc.h"
#include "stacks/elf/demangle.h"
#include "stacks/elf/symbols.h"
#include "stacks/unwind/space.h"

#define DESCRIPTOR "__jit_debug_descriptor"
#define MAX_OBJECTS 16384
#define MAX_FUNCTIONS (1 << 18) /* the objects that come after so many are not read */
#define MAX_OBJECT_BYTES (16 << 20)
#define MAX_BYTES_AT_ONCE (256 << 20)
#define MAX_NAME_BYTES 256
#define ABI_TAG "[abi:"

/* These do not export the descriptor. Searching every file's symbols would take too long. */
static const char *const hiding_libraries[] = { "libllvmlite.", "libjax_common.", "xla_extension.",
						"libtensorflow_cc." };

struct jit_descriptor {
	uint32_t version, action;
	uint64_t relevant_entry, first_entry;
};

struct jit_entry {
	uint64_t next, previous, address, size_bytes;
};

struct jit_function {
	uint64_t start, end;
	char *name;
};

/* By its address and size. */
struct jit_object {
	vec(struct jit_function) functions;
	uint64_t read_ns;
	uint64_t listed_ns;
};

static void forget_functions(struct jit_object *object)
{
	vec_for_each(function, &object->functions)
		free(function->name);
	vec_free(&object->functions);
}

/* Numba's tags hold a hash of its options, and are far longer than the name. */
static char *plain_name(const char *symbol)
{
	scoped(memory) char *name = demangle(symbol);
	char *tag = strstr(name, ABI_TAG);

	return xstrndup(name, MIN(tag ? (size_t)(tag - name) : strlen(name), MAX_NAME_BYTES));
}

/* The compiler has written into each section's header the address at which it loaded it. */
static void add_functions(struct jit_object *object, Elf *elf, Elf_Scn *table, size_t names)
{
	Elf_Data *data = elf_getdata(table, NULL);
	GElf_Sym symbol;

	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(elf, names, symbol.st_name);
		GElf_Shdr code;

		if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size && name && *name &&
		    gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &code) && code.sh_addr)
			vec_push(&object->functions,
				 { code.sh_addr + symbol.st_value,
				   code.sh_addr + symbol.st_value + symbol.st_size,
				   plain_name(name) });
	}
}

static void read_object(struct jit_object *object, pid_t pid, const struct jit_entry *entry)
{
	scoped(memory) char *bytes = xmalloc(entry->size_bytes);
	Elf *elf =
		elf_memory(bytes, proc_read_memory(pid, entry->address, bytes, entry->size_bytes));
	GElf_Shdr header;
	GElf_Ehdr file;

	forget_functions(object);
	for (Elf_Scn *section = NULL; gelf_getehdr(elf, &file) && file.e_type == ET_REL &&
				      (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB) {
			add_functions(object, elf, section, header.sh_link);
			break;
		}
	}
	elf_end(elf);
}

/* Freed code can give way to other code, whose object is where the old one was. */
static bool is_current(const struct space *space, const struct jit_object *object)
{
	const struct mapping *mapping =
		object->functions.count ? space_mapping_at(space, object->functions.items[0].start)
					: NULL;

	return object->read_ns && (!mapping || mapping->mapped_ns < object->read_ns);
}

static void read_list(struct space *space, uint64_t address)
{
	struct jit_objects *jit = &space->jit_objects;
	struct jit_descriptor descriptor = {};
	struct jit_entry entry = {};
	uint64_t read_bytes = 0, functions = 0;

	proc_read_memory(space->pid, address, &descriptor, sizeof(descriptor));
	entry.next = descriptor.version == 1 ? descriptor.first_entry : 0;
	for (int i = 0; entry.next && i < MAX_OBJECTS && functions < MAX_FUNCTIONS; i++) {
		struct jit_object *object;

		if (proc_read_memory(space->pid, entry.next, &entry, sizeof(entry)) !=
		    sizeof(entry))
			return;
		if (entry.size_bytes > MAX_OBJECT_BYTES)
			continue;
		object =
			table_get(&jit->objects, (&(uint64_t[]){ entry.address, entry.size_bytes }),
				  struct jit_object);
		if (!is_current(space, object)) {
			read_bytes += entry.size_bytes;
			if (read_bytes > MAX_BYTES_AT_ONCE)
				continue;
			read_object(object, space->pid, &entry);
			object->read_ns = jit->read_ns;
		}
		object->listed_ns = jit->read_ns;
		functions += object->functions.count;
	}
}

static uint64_t find_descriptor(const struct image *image)
{
	struct symbol symbol;

	if (symbols_find_export(image, DESCRIPTOR, &symbol))
		return symbol.address;
	for (size_t i = 0; i < ARRAY_SIZE(hiding_libraries); i++) {
		if (starts_with(image->name, hiding_libraries[i]) &&
		    symbols_find_local(image, DESCRIPTOR, &symbol))
			return symbol.address;
	}
	return 0;
}

static void read_lists(struct space *space)
{
	struct jit_objects *jit = &space->jit_objects;

	jit->read_ns = now_ns();
	vec_for_each(mapping, &space->mappings) {
		uint64_t *descriptor = table_find(&jit->descriptors, &mapping->image);

		if (mapping->image && !descriptor) {
			descriptor = table_get(&jit->descriptors, &mapping->image, uint64_t);
			*descriptor = find_descriptor(mapping->image);
		}
		if (descriptor && *descriptor)
			read_list(space, *descriptor + space_load_bias(mapping));
	}
	table_for_each(struct jit_object, object, &jit->objects) {
		if (object->listed_ns != jit->read_ns) {
			forget_functions(object);
			table_remove(&jit->objects, object);
		}
	}
}

/* Code is listed before it runs, so the lists need reading only for code that is newer than they.
 */
const char *jit_objects_name(struct space *space, const struct mapping *mapping, uint64_t pc)
{
	if (mapping->mapped_ns >= space->jit_objects.read_ns)
		read_lists(space);
	table_for_each(const struct jit_object, object, &space->jit_objects.objects) {
		vec_for_each(function, &object->functions) {
			if (pc >= function->start && pc < function->end)
				return function->name;
		}
	}
	return NULL;
}

void jit_objects_cleanup(struct jit_objects *jit)
{
	table_for_each(struct jit_object, object, &jit->objects)
		forget_functions(object);
	table_clear(&jit->objects);
	table_clear(&jit->descriptors);
}
