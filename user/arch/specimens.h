/* Functions that do nothing, each with one known kind of first instruction, to time probes on. */
#pragma once

void specimen_emulated(void);
void specimen_stepped(void);
