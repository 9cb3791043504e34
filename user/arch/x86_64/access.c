#include "arch/access.h"

#include "arch/x86_64/decode.h"

#define MAX_STEPS 16

/* The registers in `stale` have changed since regs were taken. A stale index counts as 0. */
static uint64_t address_of(const struct instruction *instruction, const __u64 *regs,
			   register_mask stale)
{
	for (int i = 0; i < instruction->info.operand_count; i++) {
		const ZydisDecodedOperand *operand = &instruction->operands[i];
		int base, index;

		if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
		    operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN ||
		    instruction->info.mnemonic == ZYDIS_MNEMONIC_NOP)
			continue;
		base = decode_register(operand->mem.base);
		index = decode_register(operand->mem.index);
		if (base == NO_REGISTER || base == DWARF_SP || stale >> base & 1)
			continue;
		if (index == NO_REGISTER || stale >> index & 1)
			return regs[base] + operand->mem.disp.value;
		return regs[base] + operand->mem.disp.value + regs[index] * operand->mem.scale;
	}
	return 0;
}

static bool is_small_step(const struct instruction *instruction)
{
	ZydisMnemonic mnemonic = instruction->info.mnemonic;

	return mnemonic == ZYDIS_MNEMONIC_INC || mnemonic == ZYDIS_MNEMONIC_DEC ||
	       ((mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB) &&
		instruction->operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE);
}

uint64_t access_find_address(const uint8_t *code, size_t size_bytes, size_t offset,
			     const __u64 *regs)
{
	struct instruction instruction;
	register_mask stale = 0;

	for (int step = 0;
	     step < MAX_STEPS && offset < size_bytes &&
	     decode_instruction(code + offset, size_bytes - offset, offset, &instruction);
	     step++) {
		uint64_t address = address_of(&instruction, regs, stale);
		bool loops = instruction.flow == FLOW_BRANCH && instruction.target <= offset;

		if (address || (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_BRANCH &&
				instruction.flow != FLOW_JUMP))
			return address;
		if (!is_small_step(&instruction))
			stale |= decode_written_registers(&instruction);
		offset = loops || instruction.flow == FLOW_JUMP ? instruction.target
								: offset + instruction.info.length;
	}
	return 0;
}
