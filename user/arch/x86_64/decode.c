#include "arch/x86_64/decode.h"

#include "unwind.h"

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

static bool note_flow(struct instruction *instruction, uint64_t address)
{
	instruction->flow = flow_of(instruction);
	instruction->target =
		address + instruction->info.length + instruction->info.raw.imm[0].value.u;
	return true;
}

bool decode_instruction(const uint8_t *bytes, size_t size_bytes, uint64_t address,
			struct instruction *instruction)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size_bytes, &instruction->info,
						   instruction->operands)) &&
	       note_flow(instruction, address);
}

bool decode_outline(const uint8_t *bytes, size_t size_bytes, uint64_t address,
		    struct instruction *instruction)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, true);
	return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size_bytes,
							  &instruction->info)) &&
	       note_flow(instruction, address);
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
