/* Looks like an interpreter of a version that does not exist yet. */
#include "workload.h"

const unsigned long Py_Version = 0x036300f0;
char _PyRuntime[4096] = "xdebugpy";

KEEP void _PyEval_EvalFrameDefault(void)
{
	burn(100);
}

int main(void)
{
	_PyEval_EvalFrameDefault();
	return 0;
}
