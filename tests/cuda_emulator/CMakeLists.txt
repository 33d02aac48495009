# samebits with its CUDA back end compiled for the host. docs/internals/cuda.md describes it.
cmake_minimum_required(VERSION 3.20)
project(cuda_emulator LANGUAGES C CXX)
find_package(Python3 REQUIRED)
find_package(Threads REQUIRED)

set(SAMEBITS_CUDA OFF)
get_filename_component(root ../.. ABSOLUTE)
add_subdirectory(${root} samebits EXCLUDE_FROM_ALL)

# A misaligned access faults on a GPU, so it traps here.
set(flags -std=gnu++17 -mavx2 -mfma -mf16c -ffp-contract=off -fno-strict-aliasing -fcf-protection=none -g1)
set(kernel_flags -O1 -w -fsanitize=alignment -fsanitize-undefined-trap-on-error)

function(add_objects name)
  add_library(${name} OBJECT ${ARGN})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${name} PRIVATE include ${root}/src ${root}/include)
  target_compile_options(${name} PRIVATE -Wall -Wextra -ffp-contract=off "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
endfunction()

# All that depends on the compute capability.
function(add_gpu capability)
  set(definition -DEMULATED_CAPABILITY=${capability})
  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${root}/src/backend/cuda/*.cu)
  foreach(kernel ${kernels})
    get_filename_component(name ${kernel} NAME_WE)
    string(APPEND name _sm${capability})
    add_custom_command(OUTPUT ${name}.cpp DEPENDS ${kernel} translate.py DEPFILE ${name}.d
      COMMAND ${CMAKE_CXX_COMPILER} ${flags} ${definition} -E -x c++ -I${root}/src -I${root}/include
              -I${PROJECT_SOURCE_DIR}/include -include ${PROJECT_SOURCE_DIR}/language.h
              -MD -MT ${name}.cpp -MF ${name}.d ${kernel} -o ${name}.ii
      COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/translate.py ${name}.ii ${name}.cpp)
    set_source_files_properties(${name}.cpp PROPERTIES COMPILE_OPTIONS "${kernel_flags}")
    list(APPEND translated ${name}.cpp)
  endforeach()
  add_objects(sm${capability} runtime.cpp ${translated})
  target_compile_options(sm${capability} PRIVATE ${definition})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp ${root}/src/backend/cuda/*.c)
list(FILTER sources EXCLUDE REGEX "/runtime\\.cpp$")
add_objects(emulated ${sources})
add_gpu(90)
add_gpu(80)
target_compile_definitions(samebits_objects PRIVATE SB_CUDA)
target_sources(samebits_static PRIVATE $<TARGET_OBJECTS:emulated> $<TARGET_OBJECTS:sm90>)
target_link_libraries(samebits_static PRIVATE stdc++)

# The same command. Its own kernels come first, so the linker takes none of Hopper's from the library.
add_executable(samebits-sm80 $<TARGET_OBJECTS:samebits> $<TARGET_OBJECTS:sm80>)
add_dependencies(samebits-sm80 samebits)
get_target_property(libraries samebits LINK_LIBRARIES)
target_link_libraries(samebits-sm80 PRIVATE ${libraries})
set_target_properties(samebits-sm80 PROPERTIES LINKER_LANGUAGE CXX RUNTIME_OUTPUT_DIRECTORY samebits)

add_executable(test_host_experts host_experts.c)
target_include_directories(test_host_experts PRIVATE include ${root}/src)
target_link_libraries(test_host_experts PRIVATE samebits_static cmocka)
foreach(name malloc calloc realloc free sb_allocate_pages sb_free_pages)
  target_link_options(test_host_experts PRIVATE -Wl,--wrap=${name})
endforeach()
