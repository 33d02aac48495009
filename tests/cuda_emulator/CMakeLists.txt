# samebits with its CUDA back end compiled for the host. docs/cuda.md describes it.
cmake_minimum_required(VERSION 3.20)
project(cuda_emulator LANGUAGES C CXX)
find_package(Python3 REQUIRED)

set(SAMEBITS_CUDA OFF)
get_filename_component(root ../.. ABSOLUTE)
add_subdirectory(${root} samebits EXCLUDE_FROM_ALL)

# A misaligned access faults on a GPU, so it traps here.
set(flags -std=gnu++17 -mavx2 -mfma -mf16c -ffp-contract=off -fno-strict-aliasing -fcf-protection=none -g1)
set(kernel_flags -O1 -w -fsanitize=alignment -fsanitize-undefined-trap-on-error)

file(GLOB kernels CONFIGURE_DEPENDS ${root}/src/backend/cuda/*.cu)
foreach(kernel ${kernels})
  get_filename_component(name ${kernel} NAME_WE)
  add_custom_command(OUTPUT ${name}.cpp DEPENDS ${kernel} translate.py DEPFILE ${name}.d
    COMMAND ${CMAKE_CXX_COMPILER} ${flags} -E -x c++ -I${root}/src -I${root}/include -I${PROJECT_SOURCE_DIR}/include
            -include ${PROJECT_SOURCE_DIR}/language.h -MD -MT ${name}.cpp -MF ${name}.d ${kernel} -o ${name}.ii
    COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/translate.py ${name}.ii ${name}.cpp)
  set_source_files_properties(${name}.cpp PROPERTIES COMPILE_OPTIONS "${kernel_flags}")
  list(APPEND translated ${name}.cpp)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.cpp ${root}/src/backend/cuda/*.c)
add_library(emulated OBJECT ${sources} ${translated})
set_target_properties(emulated PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(emulated PRIVATE include ${root}/src ${root}/include)
target_compile_options(emulated PRIVATE -Wall -Wextra -ffp-contract=off "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
target_compile_definitions(samebits_objects PRIVATE SB_CUDA)
target_sources(samebits_static PRIVATE $<TARGET_OBJECTS:emulated>)
target_link_libraries(samebits_static PRIVATE stdc++)
