#include "arch/x86_64/decode.h"

#define MODRM_RIP_RELATIVE 5

static enum flow flow_of(const struct instruction *instruction)
{
	const ZydisDecodedInstructionRaw *raw = &instruction->info.raw;

	switch (instruction->info.mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return FLOW_CALL;
	case ZYDIS_MNEMONIC_RET:
		return FLOW_RETURN;
	case ZYDIS_MNEMONIC_JMP:
		if (raw->imm[0].is_relative)
			return FLOW_JUMP;
		if (raw->modrm.mod == 0 && raw->modrm.rm == MODRM_RIP_RELATIVE)
			return FLOW_JUMP_IMPORTED;
		return FLOW_JUMP_COMPUTED;
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
		return FLOW_TRAP;
	default:
		return raw->imm[0].is_relative ? FLOW_BRANCH : FLOW_NEXT;
	}
}

static void set_flow(struct instruction *instruction, uint64_t address)
{
	instruction->flow = flow_of(instruction);
	instruction->target =
		address + instruction->info.length + instruction->info.raw.imm[0].value.u;
}

bool decode_instruction(const uint8_t *bytes, size_t size_bytes, uint64_t address,
			struct instruction *instruction)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size_bytes, &instruction->info,
					       instruction->operands)))
		return false;
	set_flow(instruction, address);
	return true;
}

bool decode_outline(const uint8_t *bytes, size_t size_bytes, uint64_t address,
		    struct instruction *instruction)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, true);
	if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size_bytes,
						      &instruction->info)))
		return false;
	set_flow(instruction, address);
	return true;
}

int decode_register(ZydisRegister reg)
{
	static const int8_t legacy[] = { DWARF_RAX, DWARF_RCX, DWARF_RDX, DWARF_RBX,
					 DWARF_SP,  DWARF_FP,  DWARF_RSI, DWARF_RDI };
	int index = (int)reg - ZYDIS_REGISTER_RAX;

	if (reg < ZYDIS_REGISTER_RAX || reg > ZYDIS_REGISTER_R15)
		return NO_REGISTER;
	return index < DWARF_R8 ? legacy[index] : index;
}

static int enclosing_register(ZydisRegister reg)
{
	return decode_register(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg));
}

int decode_whole_register(const ZydisDecodedOperand *operand)
{
	return operand->size == 64 ? decode_low_register(operand) : NO_REGISTER;
}

int decode_low_register(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
	    (operand->reg.value >= ZYDIS_REGISTER_AH && operand->reg.value <= ZYDIS_REGISTER_BH))
		return NO_REGISTER;
	return enclosing_register(operand->reg.value);
}

register_mask decode_written_registers(const struct instruction *instruction)
{
	register_mask written = 0;

	for (int i = 0; i < instruction->info.operand_count; i++) {
		const ZydisDecodedOperand *operand = &instruction->operands[i];
		bool is_written = operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
				  operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
		int number = is_written ? enclosing_register(operand->reg.value) : NO_REGISTER;

		if (number >= 0)
			written |= 1 << number;
	}
	return written;
}
