# The compute shaders, where there is a glslc that knows cooperative matrices. It sets `shaders` to their names,
# and leaves each in `shader_folder`: as NAME.spv to embed, and as NAME.spvasm to translate.
set(SAMEBITS_VULKAN_SDK "$ENV{VULKAN_SDK}" CACHE PATH "A folder with bin/glslc and include/vulkan")
set(shader_sources ${PROJECT_SOURCE_DIR}/src/backend/compute/shaders)
set(shader_folder ${PROJECT_BINARY_DIR}/shaders)
set(shaders "")

# Not cached, so that naming an SDK later takes effect.
unset(GLSLC CACHE)
find_program(GLSLC glslc HINTS ${SAMEBITS_VULKAN_SDK}/bin)
if(NOT GLSLC)
  message(STATUS "No glslc found: building without the back ends that run the compute shaders")
  return()
endif()
file(WRITE ${shader_folder}/new_enough.comp "#version 460\n#extension GL_KHR_cooperative_matrix : require\n")
execute_process(COMMAND ${GLSLC} --target-env=vulkan1.3 -E ${shader_folder}/new_enough.comp
  RESULT_VARIABLE glslc_too_old OUTPUT_QUIET ERROR_QUIET)
if(glslc_too_old)
  message(STATUS "glslc is too old: building without the back ends that run the compute shaders")
  return()
endif()

file(GLOB shared_headers src/num/*.h src/program/*.h src/quant/layout.h)
add_custom_command(OUTPUT ${shader_folder}/from_c.glsl
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}/src -DOUTPUT=${shader_folder}/from_c.glsl
    -P ${CMAKE_CURRENT_LIST_DIR}/glsl_from_c.cmake
  DEPENDS ${shared_headers} ${CMAKE_CURRENT_LIST_DIR}/glsl_from_c.cmake VERBATIM)

# A shader is not optimised, which would reorder its sums. Drivers optimise for themselves.
file(GLOB_RECURSE shader_includes CONFIGURE_DEPENDS ${shader_sources}/*.glsl)
list(APPEND shader_includes ${shader_sources}/../layout.h ${shader_folder}/from_c.glsl)
function(samebits_compile_shader source output)
  add_custom_command(OUTPUT ${output}
    COMMAND ${GLSLC} --target-env=vulkan1.3 -O0 -Werror -I${shader_folder} -I${shader_sources} ${ARGN} ${source}
      -o ${output}
    DEPENDS ${source} ${shader_includes} VERBATIM)
endfunction()

# Adds shaders/SOURCE.comp as NAME.
macro(samebits_shader name source)
  samebits_compile_shader(${shader_sources}/${source}.comp ${shader_folder}/${name}.spv ${ARGN})
  samebits_compile_shader(${shader_sources}/${source}.comp ${shader_folder}/${name}.spvasm -S ${ARGN})
  list(APPEND shaders ${name})
  if(NOT "${ARGN}" MATCHES -DMATRICES)
    list(APPEND plain_assemblies ${shader_folder}/${name}.spvasm)
  endif()
endmacro()

foreach(name activate argmax causal_conv delta delta_heads depthwise few_rows gather group_norm mix norm order
    pick pool probe probe_copy quantize route streams tiles)
  samebits_shader(${name} ${name})
endforeach()
foreach(name attend attend_sparse choose fold heads relative restore)
  samebits_shader(${name} attention/${name})
endforeach()
foreach(name few_rows probe tiles)
  samebits_shader(${name}_dot ${name} -DDOT)
endforeach()
samebits_shader(group_heads attention/heads -DGROUP_KEYS)
samebits_shader(tiles_floats wide_tiles -DFLOATS)
samebits_shader(attend_halves attention/attend_matrices -DMATRICES -DHALVES)
macro(samebits_matrix_shaders kind tiles)
  samebits_shader(probe_${kind} probe_matrices -DMATRICES ${ARGN})
  samebits_shader(tiles_${kind} ${tiles} -DMATRICES ${ARGN})
endmacro()
samebits_matrix_shaders(bytes tiles)
samebits_matrix_shaders(few_bytes tiles -DSMALL_CELLS)
samebits_matrix_shaders(halves wide_tiles -DHALVES)

find_program(TRANSLATOR_PYTHON python3 NO_CMAKE_FIND_ROOT_PATH)
execute_process(COMMAND ${TRANSLATOR_PYTHON} -c "import sys; sys.exit(sys.version_info < (3, 10))"
  RESULT_VARIABLE python_too_old)
if(python_too_old)
  set(TRANSLATOR_PYTHON "")
endif()

# Translates assemblies into the table of sources of this name, which it leaves as TABLE.c in `shader_folder`.
file(GLOB translator CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/scripts/translator/*.py)
function(samebits_translate language table prelude)
  add_custom_command(OUTPUT ${shader_folder}/${table}.c
    COMMAND ${TRANSLATOR_PYTHON} -B -m translator ${language} ${table} ${shader_folder}/${table}.c ${ARGN}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/scripts DEPENDS ${translator} ${prelude} ${ARGN} VERBATIM)
endfunction()

# Adds a back end's sources to the library, with the host code that they all share.
function(samebits_compute_backend definition)
  file(GLOB compute_sources CONFIGURE_DEPENDS ${shader_sources}/../*.c)
  target_sources(samebits_objects PRIVATE ${compute_sources} ${ARGN})
  # Only the library's copy of the file gets it, and not a test's.
  set_property(SOURCE src/api/device.c APPEND PROPERTY COMPILE_DEFINITIONS
    "$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,samebits_objects>:${definition}>")
endfunction()
