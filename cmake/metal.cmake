# The Metal back end, on macOS, where there are shaders and Python to translate them. Elsewhere only its test is
# built, against a stand-in.
option(SAMEBITS_METAL "On macOS, build the Metal back end if glslc and Python are found" ON)
if(NOT SAMEBITS_METAL OR NOT shaders OR NOT TRANSLATOR_PYTHON OR NOT (APPLE OR SAMEBITS_TESTS))
  return()
endif()

# Metal has matrices of its own, and no packed dot product.
set(metal_assemblies ${plain_assemblies})
list(FILTER metal_assemblies EXCLUDE REGEX "_dot.spvasm$")
file(MAKE_DIRECTORY ${shader_folder}/metal)
macro(samebits_simdgroup_shader name source)
  samebits_compile_shader(${shader_sources}/${source}.comp ${shader_folder}/metal/${name}.spvasm -S
    -DMATRICES -DHALVES -DSIMDGROUPS)
  list(APPEND metal_assemblies ${shader_folder}/metal/${name}.spvasm)
endmacro()
samebits_simdgroup_shader(attend_halves attention/attend_matrices)
samebits_simdgroup_shader(probe_halves probe_matrices)
samebits_simdgroup_shader(tiles_halves wide_tiles)
samebits_translate(msl sb_mt_sources ${PROJECT_SOURCE_DIR}/src/backend/metal/prelude.metal ${metal_assemblies})

file(GLOB metal_sources CONFIGURE_DEPENDS src/backend/metal/*.c)
list(APPEND metal_sources ${shader_folder}/sb_mt_sources.c)
if(APPLE)
  samebits_compute_backend(SB_METAL ${metal_sources})
  return()
endif()

# It compiles each shader as it runs, so scripts/test_metal.sh runs it and CTest does not.
file(GLOB metal_tests CONFIGURE_DEPENDS tests/metal/*.c)
add_executable(test_metal ${metal_tests} ${metal_sources} src/api/device.c)
samebits_compute_backend("")
target_compile_definitions(test_metal PRIVATE SB_METAL dlopen=stand_in_dlopen dlsym=stand_in_dlsym
  TESTS="${PROJECT_SOURCE_DIR}/tests/metal")
target_include_directories(test_metal PRIVATE src)
target_link_libraries(test_metal PRIVATE samebits_static external::cmocka m)
samebits_warnings(test_metal)
