# Test programs, and the workloads that they profile. Workloads are built as users' programs are:
# optimised, and without frame pointers.

TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard $(patsubst %,tests/%/*.c,unit e2e guest slow)))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
W := $(BUILD)/tests/workloads
WORKLOAD_FLAGS := -O2 -g -D_GNU_SOURCE -Wall -fomit-frame-pointer -fno-optimize-sibling-calls \
	-fno-builtin -pthread -Iinclude -Itests
WORKLOADS := $(addprefix $(W)/,spin allocate calls sandboxed waits names load-plugin plugin-a.so plugin-b.so \
	memory new own-malloc annotated stacks reuse-pid scheduled exiting uring sharing blocking relay planted locks team files server crowd drm nvidia devices \
	kernels-static kernels-shared kernels-static-double kernels-shared-double kernels-stripped-double cuda-libraries \
	device-work-12 device-work-13 \
	remap-text remap-text-static untraced untraced-static own-code counted \
	hooks backtraces hidden-return deadlock costly buffers amdahl \
	many-functions spin-static allocate-static allocate-large libtorch_cpu.so)

.PHONY: test-programs unit-programs
unit-programs: $(filter $(BUILD)/tests/unit/%,$(TEST_PROGRAMS)) $(W)/annotated
test-programs: $(TEST_PROGRAMS) $(WORKLOADS)

$(BUILD)/tests/unit/docs: | $(BUILD)/reference

$(BUILD)/tests/%.o: USER_FLAGS += -Itests

$(TEST_PROGRAMS): %: %.o $(TEST_SUPPORT) $(BUILD)/libopscope.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(BUILD)/libopscope.a $(LDLIBS) -lcmocka

FUZZ_TARGETS := capture elf code process objects
$(BUILD)/tests/unit/properties: $(FUZZ_TARGETS:%=$(BUILD)/tests/fuzz/%.o)

.PHONY: fuzzers
fuzzers: $(FUZZ_TARGETS:%=$(BUILD)/%)

$(FUZZ_TARGETS:%=$(BUILD)/%): $(BUILD)/%: tests/fuzz/entry.c $(BUILD)/tests/fuzz/%.o $(BUILD)/libopscope.a
	$(CC) $(USER_FLAGS) -Itests $(CFLAGS) -fsanitize=fuzzer -DTARGET=fuzz_$* -o $@ $^ $(LDLIBS)

$(WORKLOADS): tests/workloads/workload.h | $(W)

$(W)/annotated $(W)/planted: include/opscope.h

$(W):
	mkdir -p $@

$(W)/%: tests/workloads/%.c
	$(CC) $(WORKLOAD_FLAGS) -o $@ $<

$(W)/%: tests/workloads/%.cc
	$(CXX) $(WORKLOAD_FLAGS) -o $@ $<

$(W)/%-static: tests/workloads/%.c
	$(CC) $(WORKLOAD_FLAGS) -static -o $@ $<

$(W)/allocate-large: tests/workloads/allocate.c
	$(CC) $(WORKLOAD_FLAGS) -DLARGE -o $@ $<

# A stand-in with one operator, at::_ops::mm::call, for where the real one is too slow to load.
$(W)/libtorch_cpu.so: tests/workloads/plugin.c
	$(CC) $(WORKLOAD_FLAGS) -shared -fPIC -DSPINNER=_ZN2at4_ops2mm4callEd -o $@ $<

$(W)/plugin-%.so: tests/workloads/plugin.c
	$(CC) $(WORKLOAD_FLAGS) -shared -fPIC -DSPINNER=spin_in_$* -o $@ $<

$(W)/deadlock: WORKLOAD_FLAGS += -fno-omit-frame-pointer

$(W)/team: WORKLOAD_FLAGS += -fopenmp

$(W)/devices: tests/doubles/devices.c
	$(CC) $(WORKLOAD_FLAGS) -o $@ $<

# One CUDA program, with NVIDIA's runtime and with a double of it, each both static and shared.
NVCC ?= $(shell . tools/paths.sh && command -v nvcc || echo $$OPSCOPE_CACHE/cuda/lib/python3*/site-packages/nvidia/cu13/bin/nvcc)
CUDA_LIB = $(dir $(realpath $(NVCC)))../lib64
DOUBLES := $(W)/doubles
WITH_DOUBLES := -Wl,-rpath,'$$ORIGIN/doubles' $(DOUBLES)/libcuda.so.1

# A prologue as long as those of the real libraries, which leaves room for a probe after 16 bytes.
$(DOUBLES)/%: private WORKLOAD_FLAGS += -fstack-protector-all
$(W)/kernels-static-double: private WORKLOAD_FLAGS += -fstack-protector-all

$(W)/kernels.o: tests/workloads/kernels.cu | $(W)
	$(NVCC) -O2 -g -c -o $@ $<

$(W)/kernels-static: $(W)/kernels.o
	$(CXX) -o $@ $< -L$(CUDA_LIB) -L$(CUDA_LIB:64=) -lcudart_static -ldl -lrt

$(W)/kernels-shared: $(W)/kernels.o
	$(CXX) -o $@ $< -L$(CUDA_LIB) -L$(CUDA_LIB:64=) -Wl,-rpath,$(CUDA_LIB):$(CUDA_LIB:64=) -l:libcudart.so.13

$(DOUBLES)/libcuda.so.1: tests/doubles/cuda-driver.c tests/tests.mk
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) -shared -fPIC -Wl,-soname,$(@F) -o $@ $<
	ln -sf $(@F) $(@D)/libnvidia-ml.so.1

$(DOUBLES)/libcudart.so: tests/doubles/cuda-runtime.c $(DOUBLES)/libcuda.so.1
	$(CC) $(WORKLOAD_FLAGS) -shared -fPIC -Wl,-soname,$(@F),-rpath,'$$ORIGIN' -o $@ $^

$(W)/kernels-static-double: $(W)/kernels.o tests/doubles/cuda-runtime.c $(DOUBLES)/libcuda.so.1
	$(CC) $(WORKLOAD_FLAGS) -o $@ $< tests/doubles/cuda-runtime.c $(WITH_DOUBLES) -lstdc++

$(W)/kernels-shared-double: $(W)/kernels.o $(DOUBLES)/libcudart.so
	$(CXX) -o $@ $< $(DOUBLES)/libcudart.so $(WITH_DOUBLES)

$(W)/kernels-stripped-double: $(W)/kernels-shared-double
	strip -g -o $@ $<

$(W)/cuda-libraries: tests/workloads/cuda-libraries.c $(DOUBLES)/libcuda.so.1
	$(CC) $(WORKLOAD_FLAGS) -o $@ $< $(WITH_DOUBLES)

# CUPTI's headers come from its wheels. Those of CUDA 12 take from the toolkit only what theirs lack.
CUPTI_WHEELS = $(wildcard $(OPSCOPE_CACHE)/cupti/lib/python3*/site-packages/nvidia)
CUPTI_FLAGS_12 = -isystem $(CUPTI_WHEELS)/cuda_cupti/include -isystem $(CUPTI_WHEELS)/cuda_runtime/include
CUPTI_FLAGS_13 = -isystem $(CUPTI_WHEELS)/cu13/include

$(DOUBLES)/libcupti.so.%: tests/doubles/cuda-cupti.c tests/doubles/cuda-layouts.c tests/doubles/cuda-gpu.h \
		injected/cupti/abi.h $(DOUBLES)/libcuda.so.1
	$(CC) $(WORKLOAD_FLAGS) $(CUPTI_FLAGS_$*) -isystem $(CUDA_LIB:lib64=include) -shared -fPIC -o $@ \
		-Wl,-soname,$(@F),-rpath,'$$ORIGIN',--no-as-needed $(filter %.c %.1,$^) -ldl

$(W)/device-work-%: tests/workloads/device-work.c $(DOUBLES)/libcupti.so.%
	$(CC) $(WORKLOAD_FLAGS) -o $@ $< $(DOUBLES)/libcupti.so.$* $(WITH_DOUBLES)

$(W)/backtraces: tests/workloads/backtraces.c $(DOUBLES)/libcuda.so.1
	$(CC) $(WORKLOAD_FLAGS) -o $@ $< $(WITH_DOUBLES)

$(W)/hooks: tests/workloads/hooks.c
	$(CC) $(WORKLOAD_FLAGS) -o $@ $< -lZydis

$(W)/hidden-return: WORKLOAD_FLAGS += -foptimize-sibling-calls -rdynamic
