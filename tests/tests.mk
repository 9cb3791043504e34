# Test programs, and the workloads that they profile. Workloads are built as users' programs are:
# optimised, and without frame pointers.

TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c tests/e2e/*.c tests/guest/*.c))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
W := $(BUILD)/tests/workloads
WORKLOAD_FLAGS := -O2 -g -D_GNU_SOURCE -Wall -fomit-frame-pointer -fno-optimize-sibling-calls \
	-fno-builtin -pthread -Iinclude
WORKLOADS := $(addprefix $(W)/,spin allocate calls sandboxed waits names load-plugin plugin-a.so plugin-b.so \
	memory new own-malloc annotated stacks reuse-pid scheduled blocking \
	spin-static allocate-static libtorch_cpu.so)

.PHONY: test-programs
test-programs: $(TEST_PROGRAMS) $(WORKLOADS)

$(BUILD)/tests/%.o: USER_FLAGS += -Itests

$(TEST_PROGRAMS): %: %.o $(TEST_SUPPORT) $(BUILD)/libopscope.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka

$(WORKLOADS): tests/workloads/workload.h | $(W)

$(W)/annotated: include/opscope.h

$(W):
	mkdir -p $@

$(W)/%: tests/workloads/%.c
	$(CC) $(WORKLOAD_FLAGS) -o $@ $<

$(W)/%: tests/workloads/%.cc
	$(CXX) $(WORKLOAD_FLAGS) -o $@ $<

$(W)/%-static: tests/workloads/%.c
	$(CC) $(WORKLOAD_FLAGS) -static -o $@ $<

# A stand-in with one operator, at::_ops::mm::call, for where the real one is too slow to load.
$(W)/libtorch_cpu.so: tests/workloads/plugin.c
	$(CC) $(WORKLOAD_FLAGS) -shared -fPIC -DSPINNER=_ZN2at4_ops2mm4callEd -o $@ $<

$(W)/plugin-%.so: tests/workloads/plugin.c
	$(CC) $(WORKLOAD_FLAGS) -shared -fPIC -DSPINNER=spin_in_$* -o $@ $<
