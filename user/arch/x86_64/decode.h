/* One x86-64 instruction, decoded by Zydis, and the questions that this folder asks of it. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdint.h>

#include "arch/abi.h"

#define NO_REGISTER (-1)

enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_BRANCH,	    /* to target, or on */
	FLOW_JUMP,	    /* to target */
	FLOW_JUMP_IMPORTED, /* through a pointer at a fixed address: always to another function */
	FLOW_JUMP_COMPUTED,
	FLOW_RETURN,
	FLOW_TRAP,
};

struct instruction {
	ZydisDecodedInstruction info;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	enum flow flow;
	uint64_t target;
};

bool decode_instruction(const uint8_t *bytes, size_t size_bytes, uint64_t address,
			struct instruction *instruction);

/* Several times as fast, and gives only the length, mnemonic, opcode, flow and target. */
bool decode_outline(const uint8_t *bytes, size_t size_bytes, uint64_t address,
		    struct instruction *instruction);

/* The DWARF number of a 64-bit general register, or NO_REGISTER. */
int decode_register(ZydisRegister reg);

/* A bit for each general register that it may change, by DWARF number. */
uint16_t decode_written_registers(const struct instruction *instruction);
