# The portable build, which needs only glibc, and its packages. It has the objects of the plain
# build, and differs in what they are linked with.

PORTABLE := $(BUILD)/portable
# Shared between checkouts, if this user may write there.
STATIC := $(abspath $(if $(shell test -w $(OPSCOPE_CACHE) && echo yes),$(OPSCOPE_CACHE)/portable,$(PORTABLE)/static))
PORTABLE_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard packaging/portable/*.c))
STATIC_LIBRARIES := -lbpf -ldw -lelf -lzstd -llzma -lZydis -lxxhash -liberty -lunistring -lcjson \
	-lprotobuf-c -lmicrohttpd -lncursesw -ltinfo -lcurl -lssl -lcrypto -lz
PORTABLE_LIBS := -lpthread -lc -Wl,-Bstatic $(STATIC_LIBRARIES) -Wl,-Bdynamic -lm -ldl -pthread
# Empty without micromamba, and then the link is against this machine's glibc.
OLD_GLIBC = $(shell . packaging/portable/glibc.sh && link_flags $(STATIC))
PORTABLE_LINK = $(CC) $(LINK_HARDENING) $(OLD_GLIBC) -L$(STATIC)/lib -L$(LIBBPF)/lib -Wl,--gc-sections
PACK = BUILD=$(BUILD) STATIC=$(STATIC) LIBBPF=$(LIBBPF) packaging/pack

.PHONY: portable dist deb test-dist gpu-pack gpu-test FORCE

portable: $(PORTABLE)/opscope

$(STATIC)/.installed: FORCE
	@packaging/portable/libraries $(STATIC)

# The symbols stay, since opscope measures the cost of a probe on a function of its own.
$(PORTABLE)/opscope: $(BUILD)/user/cli/main.o $(PORTABLE_OBJECTS) $(BUILD)/libopscope.a $(STATIC)/.installed
	@mkdir -p $(@D)
	$(PORTABLE_LINK) -Wl,--strip-debug,-Map=$@.map -o $@ $(filter %.o %.a,$^) $(PORTABLE_LIBS)

dist:
	tools/setup build dist
	$(SUBMAKE) -s portable
	rm -rf $(BUILD)/dist
	LINK='$(LINK_HARDENING) $(PORTABLE_LIBS)' $(PACK) tarball deb wheel relink

deb: portable
	$(PACK) deb
	cp $(BUILD)/dist/*.deb $(BUILD)

test-dist:
	tools/setup build test torch runtimes
	$(SUBMAKE) -s all portable test-programs
	OPSCOPE_BIN=$(PORTABLE) tools/run-tests $(or $(TESTS),e2e)

# The tests for a GPU host, laid out as in a checkout so that tools/run-tests works there.
GPU_PACK := $(BUILD)/opscope-gpu-tests
GPU_TESTS := e2e/cuda slow/gpu_library slow/gpu_torch
GPU_WORKLOADS := kernels-static kernels-shared kernels-static-double kernels-shared-double cuda-libraries \
	kernels-stripped-double device-work-12 device-work-13

$(GPU_PACK)/build/tests/%: $(BUILD)/tests/%.o $(PORTABLE_OBJECTS) $(BUILD)/libopscope.a $(STATIC)/.installed \
		$(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
	@mkdir -p $(@D)
	$(PORTABLE_LINK) -s -o $@ $(filter %.o,$^) $(BUILD)/libopscope.a -l:libcmocka.a $(PORTABLE_LIBS)

# Without exceptions and guards, the CUDA workloads need no libstdc++.
gpu-pack: portable $(GPU_TESTS:%=$(GPU_PACK)/build/tests/%)
	NVCC_APPEND_FLAGS='-Xcompiler -fno-exceptions,-fno-threadsafe-statics' $(SUBMAKE) -s \
		W=$(GPU_PACK)/build/tests/workloads CC='$(CC) $(OLD_GLIBC) -Wl,--as-needed' \
		CXX='$(CC) $(OLD_GLIBC) -Wl,-rpath,\$$$$ORIGIN/cuda -pthread' \
		$(GPU_WORKLOADS:%=$(GPU_PACK)/build/tests/workloads/%)
	install -D -t $(GPU_PACK)/build/tests/workloads/cuda \
		$(firstword $(wildcard $(CUDA_LIB)/libcudart.so.13 $(CUDA_LIB:64=)/libcudart.so.13))
	install $(PORTABLE)/opscope $(BUILD)/device-time.so $(GPU_PACK)/build
	install tools/gpu-tests/run $(GPU_PACK)
	cp --parents -r tools/run-tests tools/paths.sh tools/verdicts.awk tests/workloads/ml $(GPU_PACK)
	echo $(GPU_TESTS) >$(GPU_PACK)/programs
	tar --owner=0 --group=0 --mode=a+rX --exclude='*.o' -czf $(GPU_PACK).tar.gz -C $(BUILD) $(notdir $(GPU_PACK))

gpu-test:
	tools/setup build test
	$(SUBMAKE) -s gpu-pack
	tools/gpu-tests/send $(GPU_PACK).tar.gz $(or $(RESULTS),$(BUILD)/gpu-results) $(VIA)
