#include "stacks/unwind/virtual_machine.h"

#include "arch/machine.h"
#include "base/proc.h"
#include "stacks/elf/golang.h"
#include "stacks/elf/symbols.h"
#include "stacks/unwind/space.h"

#define V8_EXPORT "_ZN2v87Isolate10GetCurrentEv"
#define HOTSPOT_EXPORT "gHotSpotVMStructs"
#define MAX_HOTSPOT_FIELDS 4096
/* A JVM runs a few generated stubs before it has an interpreter. */
#define MAX_SEARCHES 16
#define MAX_INTERPRETER_BYTES (16 << 20)

/* A row of the table in which HotSpot describes its own classes to debuggers. */
struct hotspot_field {
	uint64_t class_name, name, type_name; /* the addresses of C strings */
	uint64_t is_static;
	uint64_t offset;  /* of a member */
	uint64_t address; /* of a static one */
};

typedef vec(struct hotspot_field) hotspot_field_vec;

void virtual_machine_note(struct virtual_machine *machine, const struct mapping *mapping)
{
	struct symbol symbol;

	if (!machine->go_layout.curg_in_m)
		machine->go_layout = golang_find_layout(mapping->image);
	/* Without a hash table, each search would read all the exports. */
	if (!mapping->image->export_hash_offset)
		return;
	if (symbols_find_export(mapping->image, V8_EXPORT, &symbol))
		machine->v8 = mapping->image;
	else if (symbols_find_export(mapping->image, HOTSPOT_EXPORT, &symbol))
		machine->hotspot_fields = symbol.address + space_load_bias(mapping);
}

static uint64_t read_word(pid_t pid, uint64_t address)
{
	uint64_t word = 0;

	proc_read_memory(pid, address, &word, sizeof(word));
	return word;
}

static bool is_text(pid_t pid, uint64_t address, const char *text)
{
	char found[32] = "";

	proc_read_memory(pid, address, found, sizeof(found) - 1);
	return strcmp(found, text) == 0;
}

static struct hotspot_field find_field(pid_t pid, const hotspot_field_vec *fields,
				       const char *class_name, const char *name)
{
	vec_for_each(field, fields) {
		if (!field->class_name)
			break;
		if (is_text(pid, field->name, name) && is_text(pid, field->class_name, class_name))
			return *field;
	}
	return (struct hotspot_field){};
}

/* The interpreter is generated at the start, into one buffer. */
static struct address_range find_interpreter(pid_t pid, uint64_t table)
{
	scoped(vec) hotspot_field_vec fields = {};
	uint64_t queue, start, size_bytes;

	fields.count = proc_read_memory(pid, table, vec_reserve(&fields, MAX_HOTSPOT_FIELDS),
					MAX_HOTSPOT_FIELDS * sizeof(*fields.items)) /
		       sizeof(*fields.items);
	queue = read_word(pid, find_field(pid, &fields, "AbstractInterpreter", "_code").address);
	start = read_word(pid,
			  queue + find_field(pid, &fields, "StubQueue", "_stub_buffer").offset);
	size_bytes = (uint32_t)read_word(
		pid, queue + find_field(pid, &fields, "StubQueue", "_buffer_limit").offset);
	return queue && size_bytes <= MAX_INTERPRETER_BYTES
		       ? (struct address_range){ start, start + size_bytes }
		       : (struct address_range){};
}

static bool is_interpreted(struct virtual_machine *machine, pid_t pid, uint64_t pc)
{
	if (!machine->interpreter.end && machine->searches++ < MAX_SEARCHES)
		machine->interpreter =
			find_interpreter(pid, read_word(pid, machine->hotspot_fields));
	return pc >= machine->interpreter.start && pc < machine->interpreter.end;
}

bool virtual_machine_mend_rule(struct space *space, const struct mapping *mapping, uint64_t pc,
			       bool in_call, struct unwind_rule *rule)
{
	struct virtual_machine *machine = &space->machine;
	/* Beside Python, generated code may well be another compiler's. */
	bool is_v8s = machine->v8 && (mapping->image == machine->v8 ||
				      (!mapping->is_file && !space_has_interpreter(space)));

	/* All of V8's code that calls has a frame pointer. An innermost frame may be unfinished. */
	if (is_v8s && (in_call || rule->flags & RULE_NONE))
		*rule = machine_frame_pointer_rule();
	else if (machine->hotspot_fields && !mapping->image &&
		 is_interpreted(machine, space->pid, pc))
		*rule = machine_hotspot_interpreter_rule();
	else
		return false;
	return true;
}
