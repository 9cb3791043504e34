#include "arch/specimens.h"

#define SPECIMEN(name, body)                                                                       \
	__asm__(".text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n" body "\nret\n" \
		".size " #name ", . - " #name)

SPECIMEN(specimen_emulated, "push %rbp; pop %rbp");
SPECIMEN(specimen_stepped, "mov %rdi, %rax");
