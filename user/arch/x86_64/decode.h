/* One x86-64 instruction, decoded by Zydis, and the questions that this folder asks of it. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdint.h>

#include "arch/abi.h"

#define NO_REGISTER (-1)
#define CALL_CLOBBERED_MASK ((register_mask) ~(UNWIND_SAVED_MASK | 1 << DWARF_SP))

enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_BRANCH,	    /* to target, or to the next instruction */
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

/* Each gives a general register's DWARF number, or NO_REGISTER. The first two take only 64 bits. */
int decode_register(ZydisRegister reg);
int decode_whole_register(const ZydisDecodedOperand *operand);
/* The register whose low 8, 16, 32 or 64 bits the operand is. */
int decode_low_register(const ZydisDecodedOperand *operand);

/* A bit for each general register that it may change, by DWARF number. */
register_mask decode_written_registers(const struct instruction *instruction);
