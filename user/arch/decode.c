#include "arch/decode.h"

#include "unwind.h"

static enum flow flow_of(const struct instruction *instruction)
{
	const ZydisDecodedOperand *first = &instruction->operands[0];

	switch (instruction->info.mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return FLOW_CALL;
	case ZYDIS_MNEMONIC_RET:
		return FLOW_RETURN;
	case ZYDIS_MNEMONIC_JMP:
		if (first->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return FLOW_JUMP;
		if (first->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    first->mem.base == ZYDIS_REGISTER_RIP)
			return FLOW_JUMP_IMPORTED;
		return FLOW_JUMP_COMPUTED;
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
		return FLOW_TRAP;
	default:
		return instruction->info.raw.imm[0].is_relative ? FLOW_BRANCH : FLOW_NEXT;
	}
}

bool decode_instruction(const uint8_t *bytes, size_t size_bytes, uint64_t address,
			struct instruction *instruction)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size_bytes, &instruction->info,
						 instruction->operands)))
		return false;
	instruction->flow = flow_of(instruction);
	instruction->target =
		address + instruction->info.length + instruction->info.raw.imm[0].value.u;
	return true;
}

int decode_register(ZydisRegister reg)
{
	static const int8_t legacy[] = { DWARF_RAX, DWARF_RCX, DWARF_RDX, DWARF_RBX,
					 DWARF_RSP, DWARF_RBP, DWARF_RSI, DWARF_RDI };
	int index = (int)reg - ZYDIS_REGISTER_RAX;

	if (reg < ZYDIS_REGISTER_RAX || reg > ZYDIS_REGISTER_R15)
		return NO_REGISTER;
	return index < DWARF_R8 ? legacy[index] : index;
}

uint16_t decode_written_registers(const struct instruction *instruction)
{
	uint16_t written = 0;

	for (int i = 0; i < instruction->info.operand_count; i++) {
		const ZydisDecodedOperand *operand = &instruction->operands[i];
		int number;

		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		number = decode_register(ZydisRegisterGetLargestEnclosing(
			ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value));
		if (number != NO_REGISTER)
			written |= 1 << number;
	}
	return written;
}
