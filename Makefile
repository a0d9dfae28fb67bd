# make            build/weir
# make test       the tests that need no network service
# make demo       run, kill and resume an example job, then show the latency table
# make lint       formatters, linters and type checkers
#
# VARIANT picks the flags and the output folder: release, debug, asan or tsan.
VARIANT ?= release
BUILD ?= $(if $(filter release,$(VARIANT)),build,build/$(VARIANT))
JOBS ?= $(shell nproc)

LAYERS := dataplane checkpoint operators controlplane
LIBRARIES := liburing yaml-0.1 jansson libpcre2-8 libutf8proc libcrypto libssl zlib libzstd \
	libdeflate liblz4 liblzma libbrotlidec rdkafka librabbitmq libpq libmariadb libcurl \
	expat libmicrohttpd libsystemd libedit

FLAGS_release := -O2 -g1 -ftree-vectorize -fvect-cost-model=dynamic
FLAGS_debug := -Og -g
FLAGS_asan := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -DWEIR_SYSTEM_MALLOC
FLAGS_tsan := -O1 -g1 -fsanitize=thread -DWEIR_SYSTEM_MALLOC -Wno-tsan
ALLOCATOR := $(if $(filter asan tsan,$(VARIANT)),,-Wl,--no-as-needed -ljemalloc)

CCACHE := $(shell command -v ccache)
# So that a clone in another folder, such as the install test's, finds the same objects.
export CCACHE_NOHASHDIR := 1
LIBRARY_FLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $(LIBRARIES)))
DPDK_FLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags libdpdk)) \
	-DRTE_USE_C11_MEM_MODEL
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -march=corei7 -ffp-contract=off $(LIBRARY_FLAGS)
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wno-missing-field-initializers $(if $(CI),-Werror)
COMPILE = $(CCACHE) $(CC) $(LANGUAGE) $(WARNINGS) $(FLAGS_$(VARIANT)) -pthread -MMD -MP $(CFLAGS)
LINK = $(CC) $(FLAGS_$(VARIANT)) -pthread $(LDFLAGS)
LIBS := $(ALLOCATOR) -Wl,--as-needed $(shell pkg-config --silence-errors --libs $(LIBRARIES) libdpdk) \
	-lbz2 -lm

MAIN := controlplane/cli/main.c
SOURCES := $(filter-out $(MAIN),$(sort $(shell find $(LAYERS) -name '*.c')))
SUPPORT := $(sort $(wildcard tests/support/*.c))
TESTS := $(sort $(shell find tests -name '*_test.c'))
OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(SOURCES) $(MAIN) $(SUPPORT) $(TESTS))
TEST_PROGRAMS := $(TESTS:%.c=$(BUILD)/%)

.PHONY: all programs test demo lint format clean print-flags
.SECONDARY: $(OBJECTS)

all: $(BUILD)/weir

programs: $(BUILD)/weir $(TEST_PROGRAMS)

$(BUILD)/weir: $(BUILD)/$(MAIN:.c=.o) $(BUILD)/libweir.a
	@echo "  LD  $@" && $(LINK) -o $@ $^ $(LIBS)

$(BUILD)/libweir.a: $(SOURCES:%.c=$(BUILD)/%.o)
	@rm -f $@ && $(AR) rcsT $@ $^

$(BUILD)/libsupport.a: $(SUPPORT:%.c=$(BUILD)/%.o)
	@rm -f $@ && $(AR) rcsT $@ $^

$(BUILD)/%_test: $(BUILD)/%_test.o $(BUILD)/libsupport.a $(BUILD)/libweir.a
	@$(LINK) -o $@ $^ $(LIBS) -lcunit

# DPDK's headers are slow to compile, so only the files that name one get its flags.
$(BUILD)/%.o: %.c
	@mkdir -p $(@D) && echo "  CC  $<"
	@$(COMPILE) $(if $(shell grep -l '<rte_' $<),$(DPDK_FLAGS)) -c -o $@ $<
	@sed -n 's|^EMBED(.*"\(.*\)");|$@: \1\n\1:|p' $< >>$(@:.o=.d)

test:
	@scripts/install-packages build test
	@$(MAKE) --no-print-directory -j$(JOBS) programs
	@python3 tests/run.py --build $(BUILD)

demo:
	@scripts/install-packages build
	@$(MAKE) --no-print-directory -j$(JOBS) all
	@scripts/demo $(BUILD)/weir

lint:
	@scripts/lint

format:
	@scripts/lint --fix

print-flags:
	@echo $(LANGUAGE) $(DPDK_FLAGS) -Ioperators/plugin

clean:
	rm -rf build

-include $(wildcard scripts/make/*.mk)
-include $(OBJECTS:.o=.d)
