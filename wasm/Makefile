# Writes the WebAssembly modules, the JavaScript module and the static page to OUT. Run it from the project's
# root, with Emscripten on the PATH, as `make web` does.
OUT ?= build/web
WORK ?= build/wasm
HOST_CC ?= cc
# The headers of Jansson, PCRE2, utf8proc and Nettle. wasm/substitutes defines what the engine uses of them.
HOST_PREFIX ?= /usr
# The shaders in WGSL, which CMake's target `wgsl` writes, and the folder of webgpu.h.
SHADERS ?= build/shaders/sb_wg_sources.c
WEBGPU_INCLUDE ?= .venv/webgpu/wgpu/resources

# emcc takes longer to start than most files take to compile, so it only gives the flags, and links.
clang := $(LAUNCHER) $(shell em-config LLVM_ROOT)/clang $(shell emcc --cflags -pthread -msimd128)
version := $(shell awk '/^project/ {print $$3}' CMakeLists.txt)
flags := -std=c11 -O2 -pthread -msimd128 -matomics -mbulk-memory -fno-fast-math -ffp-contract=off \
	-Wall -Wextra -Wno-unterminated-string-initialization -D_GNU_SOURCE -DSB_VERSION='"$(version)"' \
	-Iinclude -Isrc -Iwasm/substitutes -isystem $(WEBGPU_INCLUDE) -idirafter $(HOST_PREFIX)/include $(WASM_FLAGS)

# With -O2, emcc would run Binaryen, and conda-forge's is too old for it.
link_flags := -O1 -pthread --no-entry -sDEFAULT_TO_CXX=0 -sAUTO_NATIVE_LIBRARIES=0 -sAUTO_JS_LIBRARIES=0 \
	-sEXPORT_ES6 -sENVIRONMENT=web,worker,node -sDYNAMIC_EXECUTION=0 -sFORCE_FILESYSTEM \
	-sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=8MB -sDEFAULT_PTHREAD_STACK_SIZE=1MB \
	-sPTHREAD_POOL_SIZE=Module.helpers -sPTHREAD_POOL_SIZE_STRICT=2 \
	-sEXPORTED_FUNCTIONS=_sb_call,_realloc,_free -sEXPORTED_RUNTIME_METHODS=FS,wasmMemory,wasmExports \
	--js-library=wasm/webgpu/imports.js -Wno-pthreads-mem-growth -Wno-version-check $(WASM_LINK_FLAGS)

# These two list the CPU's kernels and the devices, which differ between the modules.
lists := src/backend/cpu/kernels.c src/api/device.c
left_out := src/backend/% src/media/image/decode/% src/media/image/png_file.c src/api/picture_png.c %/write_tables.c
common := $(filter-out $(left_out),$(shell find src wasm/binding wasm/substitutes -name '*.c')) \
	$(wildcard src/backend/cpu/*.c src/backend/scalar/*.c) src/backend/cpu/isa/generic.c
webgpu := $(filter-out src/backend/webgpu/library.c,$(wildcard src/backend/gpu/*.c src/backend/compute/*.c \
	src/backend/webgpu/*.c)) wasm/webgpu/library.c
objects := $(patsubst %.c,$(WORK)/%.o,$(sort $(filter-out $(lists),$(common)))) $(WORK)/tables.o
copies := $(patsubst web/%,$(OUT)/%,$(filter-out web/index.html web/main.js web/server.js web/tsconfig.json,\
	$(shell find web -type f)))
notices := $(OUT)/samebits/LICENSE $(OUT)/samebits/NOTICE

.PHONY: all
.DELETE_ON_ERROR:
.SECONDARY:
.SILENT:

all: $(OUT)/samebits/generic.js $(OUT)/samebits/relaxed.js $(OUT)/index.html $(copies) $(notices)
	echo "Serve $(OUT) with any web server, as in: python3 -m http.server -b 127.0.0.1 -d $(OUT)"

# A runtime refuses a whole module for one instruction that it lacks, so only one has the relaxed kernels.
$(OUT)/samebits/generic.js: $(lists:%.c=$(WORK)/%.o)
$(OUT)/samebits/relaxed.js: $(lists:%.c=$(WORK)/relaxed/%.o) $(WORK)/relaxed/src/backend/cpu/isa/relaxed.o \
	$(webgpu:%.c=$(WORK)/%.o) $(WORK)/shaders.o
$(OUT)/samebits/generic.js $(OUT)/samebits/relaxed.js: $(objects) wasm/Makefile wasm/webgpu/imports.js
	mkdir -p $(@D)
	emcc $(link_flags) -o $@ $(filter %.o,$^)

$(WORK)/%.o: %.c
	mkdir -p $(@D)
	$(clang) $(flags) -MMD -MP -c -o $@ $<

$(WORK)/relaxed/%.o: %.c
	mkdir -p $(@D)
	$(clang) $(flags) -mrelaxed-simd -DSB_WEBGPU -MMD -MP -c -o $@ $<

$(WORK)/tables.o: $(WORK)/tables.c
$(WORK)/shaders.o: $(SHADERS)
$(WORK)/tables.o $(WORK)/shaders.o:
	mkdir -p $(@D)
	$(clang) $(flags) -MMD -MP -c -o $@ $(firstword $(filter %.c,$^))

$(WORK)/tables.c: wasm/substitutes/write_tables.c wasm/substitutes/tables.h
	mkdir -p $(@D)
	$(HOST_CC) -O2 -I$(HOST_PREFIX)/include -L$(HOST_PREFIX)/lib -o $(WORK)/write_tables $< -lutf8proc -lpcre2-8
	$(WORK)/write_tables $@

# The server sends its page's policy as a header, which a static page cannot count on.
policy := default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; img-src 'self' data:; \
	connect-src *; base-uri 'none'; form-action 'none'

$(OUT)/index.html: web/index.html wasm/Makefile
	mkdir -p $(@D)
	sed -e '/Ollama/d' -e 's|"web/icon|"icon|' -e 's|"web/|"local/|' \
		-e "s|<title>|<meta http-equiv=\"Content-Security-Policy\" content=\"$(policy)\">&|" $< >$@

$(notices): $(OUT)/samebits/%: %
	mkdir -p $(@D)
	cp $< $@

$(OUT)/%: web/%
	mkdir -p $(@D)
	cp $< $@

-include $(shell find $(WORK) -name '*.d' 2>/dev/null)
