#include "arch/references.h"

#include "arch/x86_64/decode.h"

static uint64_t field_of(const struct instruction *instruction)
{
	const ZydisDecodedOperand *source = &instruction->operands[1];

	/* A comparison reads its first operand too. */
	if (instruction->info.mnemonic == ZYDIS_MNEMONIC_CMP &&
	    instruction->operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY)
		source = &instruction->operands[0];
	if (instruction->info.operand_count_visible != 2 ||
	    source->type != ZYDIS_OPERAND_TYPE_MEMORY || source->mem.base == ZYDIS_REGISTER_RIP ||
	    source->mem.base == ZYDIS_REGISTER_RSP)
		return 0;
	return source->mem.disp.value;
}

static uint64_t stored_int_of(const struct instruction *instruction)
{
	const ZydisDecodedOperand *field = &instruction->operands[0];

	if (instruction->info.mnemonic != ZYDIS_MNEMONIC_MOV ||
	    field->type != ZYDIS_OPERAND_TYPE_MEMORY || field->size != 32 ||
	    instruction->operands[1].type != ZYDIS_OPERAND_TYPE_REGISTER ||
	    field->mem.base == ZYDIS_REGISTER_RIP || field->mem.base == ZYDIS_REGISTER_RSP)
		return 0;
	return field->mem.disp.value;
}

static uint64_t target_of(const struct instruction *instruction, uint64_t address,
			  enum reference_kind kind)
{
	const ZydisDecodedOperand *source = &instruction->operands[1];
	bool jumps = instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH;

	if (kind == REFERENCE_FIELD)
		return field_of(instruction);
	if (kind == REFERENCE_STORED_INT)
		return stored_int_of(instruction);
	if (kind == REFERENCE_JUMP)
		return jumps ? instruction->target : 0;
	if (instruction->info.mnemonic == ZYDIS_MNEMONIC_LEA &&
	    source->mem.base == ZYDIS_REGISTER_RIP)
		return address + instruction->info.length + source->mem.disp.value;
	if (instruction->info.mnemonic == ZYDIS_MNEMONIC_MOV &&
	    source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return source->imm.value.u;
	return 0;
}

address_vec references_find(const uint8_t *bytes, size_t size_bytes, uint64_t address,
			    enum reference_kind kind)
{
	typeof(decode_instruction) *decode =
		kind == REFERENCE_JUMP ? decode_outline : decode_instruction;
	struct instruction instruction;
	address_vec targets = {};

	for (size_t at = 0;
	     at < size_bytes && decode(bytes + at, size_bytes - at, address + at, &instruction);
	     at += instruction.info.length) {
		uint64_t target = target_of(&instruction, address + at, kind);

		if (target && target - address >= size_bytes)
			vec_push(&targets, target);
	}
	return targets;
}

uint64_t references_next_callee(const uint8_t *bytes, size_t size_bytes, uint64_t address)
{
	struct instruction instruction;

	for (size_t at = 0; decode_outline(bytes + at, size_bytes - at, address + at, &instruction);
	     at += instruction.info.length) {
		if (instruction.flow == FLOW_CALL && instruction.info.raw.imm[0].is_relative)
			return instruction.target;
		if (instruction.info.mnemonic != ZYDIS_MNEMONIC_MOV)
			break;
	}
	return 0;
}

uint64_t references_stub_slot(const uint8_t *bytes, size_t size_bytes, uint64_t address)
{
	struct instruction instruction;
	size_t at = 0;

	while (decode_instruction(bytes + at, size_bytes - at, address + at, &instruction)) {
		at += instruction.info.length;
		if (instruction.flow == FLOW_JUMP_IMPORTED)
			return address + at + instruction.info.raw.disp.value;
		if (instruction.info.mnemonic != ZYDIS_MNEMONIC_ENDBR64)
			break;
	}
	return 0;
}

/* push rbp, then either encoding of mov rbp, rsp. */
bool references_set_up_frame(const uint8_t *bytes, size_t size_bytes)
{
	return memmem(bytes, size_bytes, "\x55\x48\x89\xe5", 4) ||
	       memmem(bytes, size_bytes, "\x55\x48\x8b\xec", 4);
}
