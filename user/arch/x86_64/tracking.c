#include "arch/x86_64/tracking.h"

#include "base/util.h"

#define WORD_BYTES 8
/* The sum of two of these still fits in a value_place. */
#define MAX_OFFSET (1 << 21)

struct tracking tracking_begin(void)
{
	struct tracking tracking = {};

	for (int reg = 0; reg < UNWIND_REGISTERS; reg++)
		tracking.regs[reg] = (struct tracked){ .width_bytes = WORD_BYTES, .reg = reg };
	return tracking;
}

static bool is_address(struct tracked value)
{
	return value.width_bytes == WORD_BYTES && !value.is_loaded;
}

static bool is_on_stack(struct tracked address)
{
	return is_address(address) && address.reg == DWARF_SP;
}

static struct tracked plus(struct tracked value, int64_t amount)
{
	if (!is_address(value) || amount < -MAX_OFFSET - value.offset ||
	    amount > MAX_OFFSET - value.offset)
		return (struct tracked){};
	value.offset += (int32_t)amount;
	return value;
}

static struct tracked narrowed(struct tracked value, size_t width_bytes)
{
	value.width_bytes = MIN(value.width_bytes, width_bytes);
	return value;
}

static bool overlaps(const struct spill *spill, int32_t offset, uint32_t size_bytes)
{
	return spill->offset < offset + (int32_t)size_bytes &&
	       offset < spill->offset + (int32_t)spill->size_bytes;
}

static struct tracked load(const struct tracking *tracking, struct tracked address)
{
	/* Through any other pointer, a store could have changed the word. */
	if (!is_address(address) || tracking->has_lost_spills ||
	    (address.reg != DWARF_SP && (tracking->has_stored || tracking->spill_count)))
		return (struct tracked){};
	for (size_t i = tracking->spill_count; i-- > 0;) {
		const struct spill *spill = &tracking->spills[i];

		if (overlaps(spill, address.offset, WORD_BYTES))
			return spill->offset == address.offset ? spill->value : (struct tracked){};
	}
	address.is_loaded = true;
	return address;
}

static void store(struct tracking *tracking, struct tracked address, uint32_t size_bytes,
		  struct tracked value)
{
	for (size_t i = 0; is_on_stack(address) && i < tracking->spill_count; i++) {
		if (overlaps(&tracking->spills[i], address.offset, size_bytes))
			tracking->spills[i].value = (struct tracked){};
	}
	if (is_on_stack(address) && tracking->spill_count < MAX_SPILLS)
		tracking->spills[tracking->spill_count++] =
			(struct spill){ address.offset, size_bytes, narrowed(value, size_bytes) };
	else
		tracking->has_lost_spills = true;
}

static struct tracked address_of(const struct tracking *tracking,
				 const ZydisDecodedOperand *operand)
{
	int base = decode_register(operand->mem.base);

	if (base == NO_REGISTER || operand->mem.index != ZYDIS_REGISTER_NONE ||
	    operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
		return (struct tracked){};
	return plus(tracking->regs[base], operand->mem.disp.value);
}

static struct tracked value_of(const struct tracking *tracking, const ZydisDecodedOperand *operand)
{
	struct tracked value = {};

	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
		value = load(tracking, address_of(tracking, operand));
	else if (decode_low_register(operand) != NO_REGISTER)
		value = tracking->regs[decode_low_register(operand)];
	return narrowed(value, operand->size / 8);
}

static void write_to(struct tracking *tracking, const ZydisDecodedOperand *operand,
		     struct tracked value)
{
	if (decode_low_register(operand) != NO_REGISTER) {
		tracking->regs[decode_low_register(operand)] = narrowed(value, operand->size / 8);
	} else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		struct tracked address = address_of(tracking, operand);

		if (is_on_stack(address) || operand->mem.base == ZYDIS_REGISTER_RSP)
			store(tracking, address, operand->size / 8, value);
		else if (operand->mem.segment != ZYDIS_REGISTER_FS)
			tracking->has_stored = true;
	}
}

static void forget(struct tracking *tracking, register_mask registers)
{
	for (int reg = 0; reg < UNWIND_REGISTERS; reg++) {
		if (registers >> reg & 1)
			tracking->regs[reg] = (struct tracked){};
	}
}

static struct tracked pop(struct tracking *tracking)
{
	struct tracked value = load(tracking, tracking->regs[DWARF_SP]);

	tracking->regs[DWARF_SP] = plus(tracking->regs[DWARF_SP], WORD_BYTES);
	return value;
}

/* Returns false for an instruction that does more than move a value or add a constant to it. */
static bool follow_value(struct tracking *tracking, const struct instruction *instruction)
{
	const ZydisDecodedOperand *to = &instruction->operands[0],
				  *from = &instruction->operands[1];
	struct tracked *sp = &tracking->regs[DWARF_SP];
	int64_t sign = instruction->info.mnemonic == ZYDIS_MNEMONIC_SUB ? -1 : 1;

	if (instruction->info.operand_width == 16)
		return false;
	switch (instruction->info.mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
		store(tracking, plus(*sp, -WORD_BYTES), WORD_BYTES, value_of(tracking, to));
		*sp = plus(*sp, -WORD_BYTES);
		return true;
	case ZYDIS_MNEMONIC_POP:
		write_to(tracking, to, pop(tracking));
		return true;
	case ZYDIS_MNEMONIC_LEAVE:
		*sp = tracking->regs[DWARF_FP];
		tracking->regs[DWARF_FP] = pop(tracking);
		return true;
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
		write_to(tracking, to, value_of(tracking, from));
		return decode_low_register(to) != NO_REGISTER ||
		       to->type == ZYDIS_OPERAND_TYPE_MEMORY;
	case ZYDIS_MNEMONIC_LEA:
		write_to(tracking, to, address_of(tracking, from));
		return true;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE ||
		    decode_low_register(to) == NO_REGISTER)
			return false;
		write_to(tracking, to, plus(value_of(tracking, to), sign * from->imm.value.s));
		return true;
	default:
		return false;
	}
}

static bool zeroes_result(const struct instruction *instruction)
{
	return instruction->info.mnemonic == ZYDIS_MNEMONIC_XOR &&
	       instruction->operands[0].size >= 32 &&
	       decode_low_register(&instruction->operands[0]) == DWARF_RAX &&
	       decode_low_register(&instruction->operands[1]) == DWARF_RAX;
}

void tracking_advance(struct tracking *tracking, const struct instruction *instruction)
{
	if (instruction->flow == FLOW_CALL ||
	    decode_written_registers(instruction) & 1 << DWARF_RAX)
		tracking->is_result_zero = zeroes_result(instruction);
	if (instruction->flow == FLOW_CALL) {
		forget(tracking, CALL_CLOBBERED_MASK);
		tracking->has_called = tracking->has_stored = true;
		return;
	}
	if (follow_value(tracking, instruction))
		return;
	for (int i = 0; i < instruction->info.operand_count; i++) {
		const ZydisDecodedOperand *operand = &instruction->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			write_to(tracking, operand, (struct tracked){});
	}
	forget(tracking, decode_written_registers(instruction));
}

static struct tracked in_common(struct tracked a, struct tracked b)
{
	if (a.is_loaded != b.is_loaded || a.reg != b.reg || a.offset != b.offset)
		return (struct tracked){};
	return narrowed(a, b.width_bytes);
}

void tracking_merge(struct tracking *tracking, const struct tracking *other)
{
	for (int reg = 0; reg < UNWIND_REGISTERS; reg++)
		tracking->regs[reg] = in_common(tracking->regs[reg], other->regs[reg]);
	for (size_t i = 0; i < tracking->spill_count; i++) {
		struct spill *spill = &tracking->spills[i];
		struct tracked address = { .width_bytes = WORD_BYTES,
					   .reg = DWARF_SP,
					   .offset = spill->offset };

		spill->value = in_common(spill->value, load(other, address));
	}
	tracking->has_lost_spills = true;
	tracking->is_result_zero &= other->is_result_zero;
	tracking->has_called |= other->has_called;
	tracking->has_stored |= other->has_stored;
}

static bool is_copy(struct tracked value, int reg, size_t width_bytes)
{
	return value.width_bytes >= width_bytes && !value.is_loaded && value.reg == reg;
}

static bool find_in_register(const struct tracking *tracking, int reg, size_t width_bytes,
			     struct value_place *place)
{
	for (int i = 0; i < UNWIND_REGISTERS; i++) {
		/* Its own register is tried first, so that most sites are described alike. */
		int holder = (reg + i) % UNWIND_REGISTERS;

		if (is_copy(tracking->regs[holder], reg, width_bytes)) {
			*place = (struct value_place){ VALUE_IN_REGISTER, register_slot(holder),
						       -tracking->regs[holder].offset };
			return true;
		}
	}
	return false;
}

bool tracking_find_first(const struct tracking *tracking, int reg, size_t width_bytes,
			 struct value_place *place)
{
	if (find_in_register(tracking, reg, width_bytes, place))
		return true;
	for (size_t i = 0; i < tracking->spill_count; i++) {
		const struct spill *spill = &tracking->spills[i];

		if (is_copy(spill->value, reg, width_bytes) && !spill->value.offset &&
		    find_in_register(tracking, DWARF_SP, WORD_BYTES, place)) {
			place->kind = VALUE_IN_MEMORY;
			place->offset += spill->offset;
			return true;
		}
	}
	return false;
}

bool tracking_find_last(const struct tracking *tracking, int reg, size_t width_bytes,
			struct value_place *place)
{
	struct tracked value = tracking->regs[reg];

	*place = (struct value_place){ value.is_loaded ? VALUE_IN_MEMORY : VALUE_IN_REGISTER,
				       register_slot(value.reg), value.offset };
	return value.width_bytes >= width_bytes;
}
