# Usage: cmake -DSOURCE=src -DOUTPUT=from_c.glsl -P glsl_from_c.cmake
# Turns the C definitions that shaders share into GLSL, which has no typedefs, enums, casts, pointers or
# hexadecimal floats.

# Appends a header's SB_ macros and the named types and functions, which must be in order of use.
function(take header)
  file(READ ${SOURCE}/${header} text)
  string(REGEX REPLACE "/\\*([^*]|\\*+[^*/])*\\*+/" "" text "${text}")
  string(REGEX REPLACE " *\\\\\n *" " " text "${text}")
  string(REGEX MATCHALL "#define SB_[^\n]*\n" macros "${text}")
  list(FILTER macros EXCLUDE REGEX "[#]#|SB_ENUMERATOR|SB_DECLARE")
  string(JOIN "" taken ${macros})
  foreach(name ${ARGN})
    if(text MATCHES "typedef enum ${name} {([^}]*)}")
      string(REGEX MATCHALL "SB_[A-Z0-9_]+" members "${CMAKE_MATCH_1}")
      string(APPEND taken "#define ${name} uint\n")
      foreach(member ${members})
        list(FIND members ${member} number)
        string(APPEND taken "const uint ${member} = ${number};\n")
      endforeach()
    elseif(text MATCHES "typedef (struct ${name} {[^}]*})")
      string(APPEND taken "${CMAKE_MATCH_1};\n")
    elseif(text MATCHES "SB_INLINE [a-z0-9_]+ ${name}\\(([^\n]|\n[^}])*\n}")
      string(APPEND taken "${CMAKE_MATCH_0}\n")
    else()
      message(FATAL_ERROR "${header} no longer defines ${name}, which the shaders use")
    endif()
  endforeach()
  set(glsl "${glsl}${taken}" PARENT_SCOPE)
endfunction()

take(num/maths.h sb_magnitude sb_is_finite)
file(READ ${SOURCE}/num/maths_body.h body)
string(APPEND glsl "${body}")
take(num/group.h sb_group_scale sb_group_is_ordinary sb_empty_group sb_peak_scale sb_wide_prescale
  sb_wide_square sb_wide_scale)
take(num/norm.h sb_mean sb_norm_factor)
take(num/attention.h sb_rope_phase sb_rope_axis sb_stored_value_scale sb_shifted_score sb_block_level
  sb_probability sb_weight_scale sb_level_factor sb_fold sb_fold_factors sb_fold_rescale sb_fold_start
  sb_fold_block)
take(num/routing.h sb_expert_mass)
take(num/probe.h sb_probe_fault sb_probe_floats)
take(quant/encoding.h sb_scaling)
take(program/picture.h sb_depthwise_tap_floats)
take(program/pooling.h)
take(program/program.h sb_index sb_norm_kind sb_pooling)

string(REGEX REPLACE "\\((float|uint32_t)\\)([a-z_]+)" "\\1(\\2)" glsl "${glsl}")
string(REGEX REPLACE "\\((float|uint32_t)\\)\\(" "\\1(" glsl "${glsl}")
string(REGEX REPLACE "\\((sb_[a-z_]+) \\*" "(inout \\1 " glsl "${glsl}")
string(REPLACE "->" "." glsl "${glsl}")
string(REPLACE "input" "given_value" glsl "${glsl}") # a reserved word
while(glsl MATCHES "0x1\\.?([0-9a-f]*)p(-?[0-9]+)f")
  string(SUBSTRING "${CMAKE_MATCH_1}000000" 0 6 fraction)
  math(EXPR bits "((${CMAKE_MATCH_2} + 127) << 23) + (0x${fraction} >> 1)" OUTPUT_FORMAT HEXADECIMAL)
  string(REPLACE "${CMAKE_MATCH_0}" "uintBitsToFloat(${bits}u)" glsl "${glsl}")
endwhile()
file(WRITE ${OUTPUT} "${glsl}")
