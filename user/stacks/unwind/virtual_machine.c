#include "stacks/unwind/virtual_machine.h"

#include "arch/machine.h"
#include "stacks/elf/golang.h"
#include "stacks/elf/symbols.h"
#include "stacks/unwind/space.h"

#define V8_EXPORT "_ZN2v87Isolate10GetCurrentEv"
#define HOTSPOT_EXPORT "gHotSpotVMStructs"
/* A JVM runs a few generated stubs before it has an interpreter. */
#define MAX_SEARCHES 16
#define MAX_FRAME_WORDS (1 << 20)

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

static bool mend_hotspot_rule(struct virtual_machine *machine, pid_t pid, uint64_t pc, bool in_call,
			      struct pc_info *info)
{
	struct hotspot_blob blob;

	if (!machine->jvm.interpreter.end && machine->searches++ < MAX_SEARCHES)
		machine->jvm = hotspot_read(pid, machine->hotspot_fields);
	if (pc >= machine->jvm.interpreter.start && pc < machine->jvm.interpreter.end) {
		info->rule = machine_hotspot_interpreter_rule();
		return true;
	}
	blob = hotspot_blob_at(&machine->jvm, pid, pc);
	info->compile_id = blob.compile_id;
	info->checked_ns = now_ns();
	/* Decoding comes first, as some calls are made with more on the stack than the frame. */
	if (in_call && info->rule.flags & RULE_NONE && blob.frame_words > 0 &&
	    blob.frame_words <= MAX_FRAME_WORDS)
		info->rule = machine_hotspot_compiled_rule(blob.frame_words);
	else if (blob.only_jumps && !in_call)
		info->rule = machine_hotspot_compiled_rule(1);
	else
		return false;
	return true;
}

bool virtual_machine_mend_rule(struct space *space, const struct mapping *mapping, uint64_t pc,
			       bool in_call, struct pc_info *info)
{
	struct virtual_machine *machine = &space->machine;
	/* Beside Python, generated code may well be another compiler's. */
	bool is_v8s = machine->v8 && (mapping->image == machine->v8 ||
				      (!mapping->is_file && !space_has_interpreter(space)));

	/* All of V8's code that calls has a frame pointer. An innermost frame may be unfinished. */
	if (is_v8s && (in_call || info->rule.flags & RULE_NONE)) {
		info->rule = machine_frame_pointer_rule();
		return true;
	}
	return machine->hotspot_fields && !mapping->image &&
	       mend_hotspot_rule(machine, space->pid, pc, in_call, info);
}

bool virtual_machine_has_replaced(const struct space *space, uint64_t pc,
				  const struct pc_info *info)
{
	uint32_t id = hotspot_blob_at(&space->machine.jvm, space->pid, pc).compile_id;

	/* With no method there now, the last one is still the best guess for an earlier sample. */
	return id && id != info->compile_id;
}
