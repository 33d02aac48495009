# The CUDA back end, where there is a toolkit. Its runtime is linked statically and looks for the driver at
# run time, so the binary also starts on machines without one.
if(NOT SAMEBITS_CUDA)
  return()
endif()

# A compiler that is missing or too old is looked for again, so that installing a toolkit later takes effect.
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)
endif()
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "No nvcc found: building without the CUDA back end")
  return()
endif()
# This comes before enable_language, which fails if the compiler does not know one of the architectures.
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_banner)
if(nvcc_banner MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_LESS 12.3)
  message(NOTICE "nvcc ${CMAKE_MATCH_1} is older than 12.3: building without the CUDA back end")
  unset(CMAKE_CUDA_COMPILER CACHE)
  return()
endif()

# The default depends on the compiler's version, so it stays out of the cache.
set(chosen_architectures ${CMAKE_CUDA_ARCHITECTURES})
if(NOT DEFINED chosen_architectures)
  set(chosen_architectures $ENV{CUDAARCHS})
endif()
if(DEFINED chosen_architectures)
  set(CMAKE_CUDA_ARCHITECTURES ${chosen_architectures})
else()
  # Machine code for Ampere, Ada and Hopper, and Ampere's PTX for any other card.
  set(CMAKE_CUDA_ARCHITECTURES 80 89-real 90a-real)
endif()
enable_language(CUDA)
if(NOT DEFINED chosen_architectures AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real) # Blackwell, for data centres and for consumers
endif()
find_package(CUDAToolkit REQUIRED)

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS src/backend/cuda/*.c src/backend/cuda/*.cu)
target_sources(samebits_objects PRIVATE ${cuda_sources})
target_compile_definitions(samebits_objects PRIVATE SB_CUDA)
target_include_directories(samebits_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
set_target_properties(samebits_objects PROPERTIES
  CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
# Without exceptions and guarded statics, the kernels' host stubs need no C++ runtime.
target_compile_options(samebits_objects PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xcompiler=-fno-exceptions,-fno-threadsafe-statics,-Wall,-Wextra>"
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${SAMEBITS_WERROR}>>:--Werror=all-warnings>")
# Some drivers that run CUDA 12 cannot unpack the tightest compression.
target_compile_options(samebits_objects PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all>"
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<VERSION_GREATER_EQUAL:$<CUDA_COMPILER_VERSION>,13>>:--compress-mode=size>")
list(APPEND library_needs CUDA::cudart_static ${CMAKE_DL_LIBS})

# Its own copies of these files meet a mock of the runtime and the driver, so it needs no GPU.
if(SAMEBITS_TESTS)
  add_executable(test_cuda_gpus tests/cuda/test_gpus.c src/api/device.c
    src/backend/cuda/cuda.c src/backend/cuda/current.c src/backend/cuda/open.c)
  target_compile_definitions(test_cuda_gpus PRIVATE SB_CUDA dlopen=mock_dlopen dlsym=mock_dlsym)
  target_include_directories(test_cuda_gpus PRIVATE src)
  target_include_directories(test_cuda_gpus SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(test_cuda_gpus PRIVATE samebits_static external::cmocka m)
  add_test(NAME test_cuda_gpus COMMAND test_cuda_gpus)
endif()
