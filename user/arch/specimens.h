/* Functions that do nothing, each with one known kind of first instruction, to time probes on. */
#pragma once

void specimen_emulated(void);
void specimen_stepped(void);
void specimen_returning(void);

/* The system call that the kernel's uretprobe trampoline makes, from Linux 6.11. */
#define SYSCALL_URETPROBE 335
