#include "arch/epilogue.h"

#include "arch/x86_64/decode.h"
#include "base/vec.h"

#define MAX_INSTRUCTIONS 100000
#define MAX_OPEN_PATHS 64
#define MAX_STORES 24
#define MAX_REALIGNMENTS 8
#define SHORTCUT_SPACING 64
#define BUFFER_BYTES 4096

/*
 * base + offset, or *(base + offset) + addend. A base is a register as it was where the walk began
 * or, from UNWIND_REGISTERS up, a stack pointer that has since been realigned or loaded.
 */
struct symbolic {
	bool known;
	bool loaded;
	uint8_t base;
	int32_t offset;
	int32_t addend;
};

struct store {
	struct symbolic address;
	struct symbolic value;
};

struct exit_path {
	uint64_t address;
	struct symbolic regs[UNWIND_REGISTERS];
	struct store stores[MAX_STORES];
	size_t store_count;
	size_t checkpoint_count;
	struct symbolic origins[MAX_REALIGNMENTS]; /* of those stack pointers, if known */
	uint8_t realignments;
};

/* An instruction on the current path, and which registers still had their first values there. */
struct checkpoint {
	uint64_t address;
	register_mask untouched;
};

struct exit_walk {
	const struct code_reader *reader;
	vec(struct exit_path) open_paths;
	vec(struct checkpoint) checkpoints;
	struct table taken_targets;
	size_t instructions;
	uint64_t buffer_start;
	size_t buffer_bytes;
	uint8_t buffer[BUFFER_BYTES];
};

static bool fetch(struct exit_walk *walk, uint64_t address, struct instruction *instruction)
{
	uint64_t at = address - walk->buffer_start;

	if (at >= walk->buffer_bytes || walk->buffer_bytes - at < ZYDIS_MAX_INSTRUCTION_LENGTH) {
		walk->buffer_start = address;
		walk->buffer_bytes = walk->reader->read(walk->reader->context, address,
							walk->buffer, BUFFER_BYTES);
		at = 0;
	}
	return decode_instruction(walk->buffer + at, walk->buffer_bytes - at, address, instruction);
}

static struct symbolic plus(struct symbolic value, int64_t amount)
{
	int32_t *sum = value.loaded ? &value.addend : &value.offset;

	value.known &= !__builtin_add_overflow(*sum, amount, sum);
	return value;
}

static bool same_value(const struct symbolic *a, const struct symbolic *b)
{
	return a->known && b->known && a->loaded == b->loaded && a->base == b->base &&
	       a->offset == b->offset && a->addend == b->addend;
}

static struct store *find_store(struct exit_path *path, const struct symbolic *address)
{
	for (size_t i = 0; i < path->store_count; i++) {
		if (same_value(&path->stores[i].address, address))
			return &path->stores[i];
	}
	return NULL;
}

static struct symbolic load(struct exit_path *path, struct symbolic address)
{
	const struct store *store = find_store(path, &address);

	if (store)
		return store->value;
	address.known &= !address.loaded;
	address.loaded = true;
	return address;
}

static void store(struct exit_path *path, struct symbolic address, struct symbolic value)
{
	struct store *slot = find_store(path, &address);

	if (!slot && address.known && path->store_count < MAX_STORES)
		slot = &path->stores[path->store_count++];
	if (slot)
		*slot = (struct store){ address, value };
}

static struct symbolic address_of(const struct exit_path *path, const ZydisDecodedOperand *operand)
{
	int base = decode_register(operand->mem.base);

	if (base == NO_REGISTER || operand->mem.index != ZYDIS_REGISTER_NONE)
		return (struct symbolic){};
	return plus(path->regs[base], operand->mem.disp.value);
}

static struct symbolic value_of(struct exit_path *path, const ZydisDecodedOperand *operand)
{
	int reg = decode_whole_register(operand);

	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->size == 64)
		return load(path, address_of(path, operand));
	return reg == NO_REGISTER ? (struct symbolic){} : path->regs[reg];
}

static void forget(struct exit_path *path, register_mask registers)
{
	for (int i = 0; i < UNWIND_REGISTERS; i++)
		path->regs[i].known &= !(registers >> i & 1);
}

/*
 * A realigned frame may hold the old stack pointer, so it gets a base to track its stores by. So
 * does a stack pointer that has been loaded, for the registers that are then popped.
 */
static void name_new_stack(struct exit_path *path)
{
	struct symbolic *sp = &path->regs[DWARF_SP];

	if ((sp->known && !sp->loaded) || path->realignments == MAX_REALIGNMENTS)
		return;
	path->origins[path->realignments] = *sp;
	*sp = (struct symbolic){ .known = true, .base = UNWIND_REGISTERS + path->realignments++ };
}

static void pop_into(struct exit_path *path, int reg)
{
	struct symbolic popped = load(path, path->regs[DWARF_SP]);

	path->regs[DWARF_SP] = plus(path->regs[DWARF_SP], 8);
	if (reg != NO_REGISTER)
		path->regs[reg] = popped;
}

/* Returns false for an instruction whose results are of no use in finding the frame. */
static bool simulate(struct exit_path *path, const struct instruction *instruction)
{
	const ZydisDecodedOperand *to = &instruction->operands[0],
				  *from = &instruction->operands[1];
	int reg = instruction->info.operand_count_visible ? decode_whole_register(to) : NO_REGISTER;
	int sign = instruction->info.mnemonic == ZYDIS_MNEMONIC_SUB ? -1 : 1;

	switch (instruction->info.mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
		store(path, plus(path->regs[DWARF_SP], -8), value_of(path, to));
		path->regs[DWARF_SP] = plus(path->regs[DWARF_SP], -8);
		return true;
	case ZYDIS_MNEMONIC_POP:
		pop_into(path, reg);
		return true;
	case ZYDIS_MNEMONIC_LEAVE:
		path->regs[DWARF_SP] = path->regs[DWARF_FP];
		name_new_stack(path);
		pop_into(path, DWARF_FP);
		return true;
	case ZYDIS_MNEMONIC_CALL:
		forget(path, CALL_CLOBBERED_MASK);
		return true;
	case ZYDIS_MNEMONIC_MOV:
		if (reg != NO_REGISTER)
			path->regs[reg] = value_of(path, from);
		else if (to->type == ZYDIS_OPERAND_TYPE_MEMORY && value_of(path, from).known)
			store(path, address_of(path, to), value_of(path, from));
		return reg != NO_REGISTER;
	case ZYDIS_MNEMONIC_LEA:
		if (reg != NO_REGISTER)
			path->regs[reg] = address_of(path, from);
		return reg != NO_REGISTER;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		/* Another register may count a loop's turns, and the walk takes only one turn. */
		if (reg != DWARF_SP || from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return false;
		path->regs[reg] = plus(path->regs[reg], sign * from->imm.value.s);
		return true;
	default:
		return false;
	}
}

static register_mask untouched_registers(const struct exit_path *path)
{
	register_mask untouched = 0;

	for (int i = 0; i < UNWIND_REGISTERS; i++)
		untouched |=
			same_value(&path->regs[i], &(struct symbolic){ .known = true, .base = i })
			<< i;
	/* A store relative to the stack pointer may be what the epilogue reads. */
	for (size_t i = 0; i < path->store_count; i++)
		untouched &= ~(1 << path->stores[i].address.base);
	return untouched;
}

/* A rule holds at two points of a path if nothing that it reads changes between them. */
static bool rule_carries_over(const struct unwind_rule *rule, register_mask untouched)
{
	register_mask needed = 1 << rule->cfa_register | 1 << rule->frame_register;

	for (int i = 0; i < UNWIND_SAVED_REGISTERS; i++)
		needed |= (rule->saved[i].base == UNWIND_SAME) << unwind_saved_register(i);
	return (untouched & needed) == needed;
}

/* `top` is the CFA by the path's last stack pointer. */
static struct unwind_slot slot_of(const struct symbolic *value, int reg, int frame_register,
				  const struct symbolic *top)
{
	int32_t offset;

	if (same_value(value, &(struct symbolic){ .known = true, .base = reg }))
		return (struct unwind_slot){ .base = UNWIND_SAME };
	if (!value->known || !value->loaded || value->addend)
		return (struct unwind_slot){ .base = UNWIND_LOST };
	if (value->base == frame_register)
		return (struct unwind_slot){ .base = UNWIND_FROM_FRAME, .offset = value->offset };
	if (value->base == top->base &&
	    !__builtin_sub_overflow(value->offset, top->offset, &offset))
		return (struct unwind_slot){ .base = UNWIND_FROM_CFA, .offset = offset };
	return (struct unwind_slot){ .base = UNWIND_LOST };
}

static bool rule_at_return(const struct exit_path *path, struct unwind_rule *rule)
{
	struct symbolic top = plus(path->regs[DWARF_SP], 8), cfa = top;

	if (top.known && !top.loaded && top.base >= UNWIND_REGISTERS)
		cfa = plus(path->origins[top.base - UNWIND_REGISTERS], top.offset);
	if (!cfa.known || cfa.base >= UNWIND_REGISTERS)
		return false;
	*rule = (struct unwind_rule){
		.flags = RULE_DECODED | RULE_USES_FRAME | (cfa.loaded ? RULE_CFA_INDIRECT : 0),
		.cfa_register = cfa.base,
		.frame_register = cfa.base,
		.cfa_offset = cfa.offset,
		.cfa_addend = cfa.addend,
		.return_address = { .base = UNWIND_FROM_CFA, .offset = -8 },
	};
	for (int i = 0; i < UNWIND_SAVED_REGISTERS; i++) {
		int reg = (int)unwind_saved_register(i);

		rule->saved[i] = slot_of(&path->regs[reg], reg, cfa.base, &top);
	}
	return true;
}

static bool is_new_target(struct exit_walk *walk, uint64_t target)
{
	bool *taken = table_get(&walk->taken_targets, &target, bool), is_new = !*taken;

	*taken = true;
	return is_new;
}

static void open_path(struct exit_walk *walk, const struct exit_path *path, uint64_t target)
{
	struct exit_path *other;

	if (walk->open_paths.count >= MAX_OPEN_PATHS) {
		walk->open_paths.count--;
		memmove(walk->open_paths.items, walk->open_paths.items + 1,
			walk->open_paths.count * sizeof(*path));
	}
	other = vec_push(&walk->open_paths, *path);
	other->address = target;
	other->checkpoint_count = walk->checkpoints.count;
}

/* Conditional jumps are not taken: their other sides wait in open_paths. */
static bool follow(struct exit_walk *walk, struct exit_path *path, struct unwind_rule *rule)
{
	struct instruction instruction;

	walk->checkpoints.count = path->checkpoint_count;
	for (bool is_first = true; walk->instructions++ < MAX_INSTRUCTIONS; is_first = false) {
		const struct unwind_rule *known =
			table_find(walk->reader->shortcuts, &path->address);

		if (known && rule_carries_over(known, untouched_registers(path))) {
			*rule = *known;
			return true;
		}
		if (walk->instructions % SHORTCUT_SPACING == 0)
			vec_push(&walk->checkpoints, { path->address, untouched_registers(path) });
		if (!fetch(walk, path->address, &instruction) || instruction.flow == FLOW_TRAP ||
		    instruction.flow == FLOW_JUMP_COMPUTED)
			return false;
		/* A call that never returns has led into the next function. */
		if (instruction.info.mnemonic == ZYDIS_MNEMONIC_ENDBR64 && !is_first)
			return false;
		if (instruction.flow == FLOW_RETURN || instruction.flow == FLOW_JUMP_IMPORTED)
			return rule_at_return(path, rule);
		if (!simulate(path, &instruction))
			forget(path, decode_written_registers(&instruction));
		name_new_stack(path);
		if (instruction.flow == FLOW_BRANCH && is_new_target(walk, instruction.target))
			open_path(walk, path, instruction.target);
		if (instruction.flow != FLOW_JUMP)
			path->address += instruction.info.length;
		else if (is_new_target(walk,
				       ~instruction.target)) /* ~ keeps jumps apart from branches */
			path->address = instruction.target;
		else
			return false;
	}
	return false;
}

struct unwind_rule epilogue_infer_rule(const struct code_reader *reader, __u64 address)
{
	struct unwind_rule rule = { .flags = RULE_NONE };
	struct exit_walk walk = { .reader = reader };
	struct exit_path path = { .address = address };
	bool found;

	for (int i = 0; i < UNWIND_REGISTERS; i++)
		path.regs[i] = (struct symbolic){ .known = true, .base = i };
	while (!(found = follow(&walk, &path, &rule)) && walk.open_paths.count)
		path = walk.open_paths.items[--walk.open_paths.count];
	vec_for_each(checkpoint, &walk.checkpoints) {
		if (found && rule_carries_over(&rule, checkpoint->untouched))
			*table_get(reader->shortcuts, &checkpoint->address, struct unwind_rule) =
				rule;
	}
	vec_free(&walk.open_paths);
	vec_free(&walk.checkpoints);
	table_clear(&walk.taken_targets);
	return rule;
}
