# The kernel checker and the replay of a receipt, with no library but libc, so that they build for any CPU.
cmake_minimum_required(VERSION 3.20)
project(other_cpus LANGUAGES C)

option(SIMULATE_X86 "Run the newer x86 instruction sets on AVX2" OFF)

get_filename_component(root ../.. ABSOLUTE)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_options(-ffp-contract=off -fno-trapping-math -ffunction-sections -Wall -Wextra -Wconversion -Werror)
add_compile_definitions(_GNU_SOURCE SB_VERSION="")
include(${root}/cmake/cpu.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/(backend/(compute|cuda|metal|vulkan|webgpu)/|text/|api/(reply|tokenizer)|model/(families/.*/|vision/)?import|task/convert)")
list(FILTER sources EXCLUDE REGEX "/src/media/image/(png_file|decode/)")
list(FILTER sources EXCLUDE REGEX "/src/check/full_size")
foreach(name chart distinct mask matcher number string)
  list(APPEND sources ${root}/src/text/grammar/${name}.c)
endforeach()

# These two are checked natively, and take long to optimise.
samebits_instruction_set(generic -O0)
if(SIMULATE_X86)
  samebits_instruction_set(avx2 ${avx2} -O0)
  list(FILTER sources EXCLUDE REGEX "/src/base/os/cpu_features.c")
  list(APPEND sources simulated_features.c)
  foreach(name avx_vnni avx512 amx)
    samebits_instruction_set(${name} ${avx2} -Wno-psabi -include ${CMAKE_CURRENT_SOURCE_DIR}/simulated_x86.h)
  endforeach()
endif()

file(GLOB substitutes ${root}/wasm/substitutes/jansson_*.c ${root}/wasm/substitutes/nettle_sha256.c)
add_library(engine OBJECT no_full_size.c ${substitutes} ${sources})
target_include_directories(engine PUBLIC ${root}/include ${root}/src)
# The registry of families points at their importers and tokenizers, which these programs leave out and never call.
foreach(name check verify)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE engine -static -Wl,--gc-sections,--unresolved-symbols=ignore-all pthread m)
endforeach()
