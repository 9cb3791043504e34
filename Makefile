# make             build build/opscope
# make check       run the unit tests, which need no root; `make golden` rewrites tests/golden
# make check-sanitized  run them under the address, leak and undefined-behaviour sanitizers
# make docs        rewrite the parts of the manual that are generated from the code
# sudo make demo   profile a language model, or CMD="..."
# sudo make test   run the tests; test-all adds the slow ones
# sudo make bench  measure what profiling costs
# sudo make dist   pack the portable build as a tarball, a .deb and a wheel; `make deb` packs one
# Those with sudo install what they lack. `sudo make setup` installs what the others need.

BUILD ?= build
# The BPF programs do not depend on CFLAGS, so the sanitized builds take those of the plain one.
BPF_BUILD ?= $(BUILD)
# include/arch/abi.h says what another would take.
ARCH := x86_64
PREFIX ?= /usr/local
CLANG ?= clang
BPFTOOL ?= $(firstword $(wildcard /usr/sbin/bpftool) bpftool)
CFLAGS ?= -O2 -g
OPSCOPE_CACHE ?= /var/cache/opscope
# `make setup` builds libbpf there. Without that, the system's is used, which must be 1.3 or later.
LIBBPF := $(OPSCOPE_CACHE)/libbpf

INCLUDES := -Iinclude -Iinclude/arch/$(ARCH)
WARNINGS := -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
USER_FLAGS := -std=gnu11 -D_GNU_SOURCE $(WARNINGS) $(INCLUDES) -Iuser -isystem $(BPF_BUILD)/generated \
	-isystem $(BUILD)/generated -isystem $(LIBBPF)/include
# opscope runs as root, and parses files that anyone may have made.
HARDENING := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection -fPIE
LINK_HARDENING := -pie -Wl,-z,relro,-z,now,-z,noexecstack
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -Wall $(INCLUDES) -isystem $(LIBBPF)/include \
	-idirafter /usr/include/$(ARCH)-linux-gnu
# libc comes first, since libiberty has its own copies of some of its functions, with another ABI.
LDLIBS := -lc -L$(LIBBPF)/lib -lbpf -ldw -lelf -lzstd -llzma -lZydis -lxxhash -liberty -lunistring -lcjson \
	-lprotobuf-c -lz -lmicrohttpd -lncursesw -lcurl -lcrypto -lm -pthread

SOURCES := $(filter-out user/cli/main.c user/arch/%,$(wildcard user/*/*.c user/*/*/*.c)) \
	$(wildcard user/arch/$(ARCH)/*.c)
# These libraries are loaded beside any libc, so they are linked to none but the name of dlsym's.
INJECTED_FLAGS := -std=gnu11 -D_GNU_SOURCE $(WARNINGS) $(INCLUDES) -O2 -fPIC -fno-builtin \
	-fvisibility=hidden -ftls-model=initial-exec -fno-stack-protector
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/generated/perfetto.pb-c.o $(BUILD)/generated/pprof.pb-c.o
GENERATED := $(patsubst bpf/%.bpf.c,$(BPF_BUILD)/generated/%.skel.h,$(wildcard bpf/*.bpf.c)) \
	$(BUILD)/generated/perfetto.pb-c.h $(BUILD)/generated/pprof.pb-c.h
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZED := -O1 -g $(SANITIZERS)
SUBMAKE := $(MAKE) --no-print-directory -j$(shell nproc)

.PHONY: all setup demo check check-sanitized golden docs test test-all sanitize fuzz bench field lint install \
	clean generated
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/opscope
generated: $(GENERATED)

$(BUILD)/opscope: $(BUILD)/user/cli/main.o $(BUILD)/libopscope.a
	$(CC) $(CFLAGS) $(LINK_HARDENING) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/reference: $(BUILD)/tools/reference.o $(BUILD)/libopscope.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/libopscope.a: $(OBJECTS)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(HARDENING) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/sampler.so: $(wildcard injected/sampler/* include/arch/$(ARCH)/*) include/arch/abi.h include/sampler.h
$(BUILD)/nvtx.so: injected/nvtx.c include/opscope.h
$(BUILD)/sampler.so $(BUILD)/nvtx.so:
	@mkdir -p $(@D)
	$(CC) $(INJECTED_FLAGS) -shared -nostdlib -Wl,--no-as-needed,-z,now -o $@ $(filter %.c,$^) -l:libdl.so.2

# The driver loads it late, when there may be no room for thread-local data at fixed offsets.
$(BUILD)/device-time.so: $(wildcard injected/cupti/*) include/device_ring.h include/opscope.h
	@mkdir -p $(@D)
	$(CC) $(INJECTED_FLAGS) -ftls-model=global-dynamic -shared -nostdlib -o $@ $(filter %.c,$^) \
		-Wl,--no-as-needed,-z,now,-z,nodelete -l:libdl.so.2 -l:libpthread.so.0

$(BUILD)/user/record/injected.o: $(BUILD)/sampler.so $(BUILD)/nvtx.so $(BUILD)/device-time.so
$(BUILD)/user/record/injected.o: USER_FLAGS += -Wa,-I$(BUILD)

# Each link to a style sheet or a script gives way to that file.
$(BUILD)/page.html: user/report/html/page/page.html $(wildcard user/report/html/page/*)
	@mkdir -p $(@D)
	awk -F'"' '/^<(link href|script src)="[a-z]+\./ { tag = /^<link/ ? "style" : "script"; print "<" tag ">"; \
		while ((getline line <("$(<D)/" $$2)) > 0) print line; print "</" tag ">"; next } 1' $< >$@

$(BUILD)/user/report/html/html_page.o: $(BUILD)/page.html
$(BUILD)/user/report/html/html_page.o: USER_FLAGS += -Wa,-I$(BUILD)

$(BUILD)/user/sweep/runner.o: $(wildcard user/sweep/runner/*)

$(BPF_BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -MT $@ -c -o $(@:.o=.full.o) $<
	@$(BPFTOOL) gen object $@ $(@:.o=.full.o)

$(BPF_BUILD)/generated/%.skel.h: $(BPF_BUILD)/bpf/%.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name $*_bpf >$@

vpath %.proto user/report/traces user/report/stacks
$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: %.proto
	@mkdir -p $(@D)
	protoc-c --c_out=$(@D) -I$(<D) $<

$(BUILD)/generated/%.o: $(BUILD)/generated/%.c
	$(CC) $(HARDENING) $(CFLAGS) -c -o $@ $<

setup:
	tools/setup build check

demo:
	@tools/setup build
	@$(SUBMAKE) -s all
	@tools/demo

check:
	@$(SUBMAKE) -s all unit-programs
	@tools/run-tests $(or $(TESTS),unit)

# Without optimisation it compiles in half the time, which is most of what this takes.
check-sanitized:
	@$(SUBMAKE) -s BUILD=build/check-sanitized BPF_BUILD=$(BUILD) CFLAGS='-O0 -g1 $(SANITIZERS)' \
		HARDENING=-fPIE LDFLAGS='-static-libasan -static-libubsan' all unit-programs
	@BUILD=build/check-sanitized DETECT_LEAKS=1 tools/sanitize $(or $(TESTS),unit)

golden:
	@REWRITE_GOLDEN=1 $(MAKE) -s check TESTS=unit/golden

docs: $(BUILD)/opscope $(BUILD)/reference
	@for page in $$(grep -l '^<!-- generated: ' docs/*.md); do \
		$(BUILD)/reference $(BUILD)/opscope $$page >$(BUILD)/page.md && cp $(BUILD)/page.md $$page || exit; done

test:
	tools/setup build test torch runtimes
	$(SUBMAKE) -s all test-programs
	tools/run-tests $(TESTS)

test-all:
	tools/setup build test torch runtimes slow
	$(SUBMAKE) -s all test-programs
	$(SUBMAKE) -s dist
	$(SUBMAKE) -s gpu-pack
	tools/run-tests $(or $(TESTS),unit e2e guest slow)

sanitize:
	tools/setup build test torch runtimes
	$(SUBMAKE) -s BUILD=build/sanitize BPF_BUILD=$(BUILD) CFLAGS='$(SANITIZED)' \
		LDFLAGS='-static-libasan -static-libubsan' all test-programs
	BUILD=build/sanitize tools/sanitize $(TESTS)

# glibc's obstack.h aligns a pointer by adding it to a null one, which clang would report.
fuzz:
	tools/setup build test
	$(SUBMAKE) -s all test-programs
	$(SUBMAKE) -s BUILD=build/fuzz BPF_BUILD=$(BUILD) CC=$(CLANG) \
		CFLAGS='$(SANITIZED) -fno-sanitize=pointer-overflow -fsanitize=fuzzer-no-link' fuzzers
	tools/fuzz $(ONLY)

bench:
	tools/setup build test bench torch runtimes
	$(SUBMAKE) -s all $(W)/allocate $(W)/allocate-static $(W)/blocking $(W)/relay $(W)/spin $(W)/crowd $(W)/costly
	. tools/paths.sh && /usr/bin/python3 -B tools/bench/run.py $(ONLY)

field:
	tools/setup build torch runtimes
	tools/setup field
	$(SUBMAKE) -s all
	. tools/paths.sh && HF_HUB_OFFLINE=1 /usr/bin/python3 -uB tools/bench/field.py $(ONLY)

lint:
	tools/setup build test runtimes lint
	$(SUBMAKE) -s generated
	USER_FLAGS='$(USER_FLAGS) -Itests' BPF_FLAGS='$(BPF_FLAGS)' tools/lint

install: all
	install -D $(BUILD)/opscope $(DESTDIR)$(PREFIX)/bin/opscope
	install -D -m 644 include/opscope.h $(DESTDIR)$(PREFIX)/include/opscope.h
	install -D -m 644 packaging/completion.bash $(DESTDIR)$(PREFIX)/share/bash-completion/completions/opscope
	install -d $(DESTDIR)$(PREFIX)/share/man/man1 $(DESTDIR)$(PREFIX)/lib/systemd/system
	packaging/manual $(BUILD)/opscope >$(DESTDIR)$(PREFIX)/share/man/man1/opscope.1
	sed 's|@PREFIX@|$(PREFIX)|' packaging/opscope-agent.service \
		>$(DESTDIR)$(PREFIX)/lib/systemd/system/opscope-agent.service

clean:
	rm -rf $(BUILD)

-include tests/tests.mk
include packaging/dist.mk
-include $(wildcard $(BPF_BUILD)/bpf/*.d $(OBJECTS:.o=.d) $(BUILD)/user/cli/main.d $(BUILD)/tests/*/*.d \
	$(BUILD)/packaging/*/*.d $(BUILD)/tools/*.d)
