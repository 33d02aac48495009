# `cmake --install`. Nothing installed names the prefix, so it may be chosen late, and the tree may be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Appends the linker flags for these targets and library names to `link_flags`.
function(samebits_add_link_flags)
  foreach(need ${ARGN})
    set(further "")
    if(TARGET ${need})
      get_target_property(further ${need} INTERFACE_LINK_LIBRARIES)
      get_target_property(type ${need} TYPE)
      if(type STREQUAL INTERFACE_LIBRARY)
        set(need "")
      else()
        get_target_property(need ${need} LOCATION)
      endif()
    endif()
    if(need MATCHES "^(.+)/lib([^/]+)\\.(a|so|dylib|tbd)$")
      if(NOT CMAKE_MATCH_1 IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
        list(APPEND link_flags -L${CMAKE_MATCH_1})
      endif()
      list(APPEND link_flags -l${CMAKE_MATCH_2})
    elseif(need MATCHES "^[-/]")
      list(APPEND link_flags ${need})
    elseif(need)
      list(APPEND link_flags -l${need})
    endif()
    if(further)
      samebits_add_link_flags(${further})
    endif()
  endforeach()
  set(link_flags ${link_flags} PARENT_SCOPE)
endfunction()

# Tells pkg-config and CMake what a program must link beside the static library. `requires` names a package.
function(samebits_package name static_target description requires)
  set(link_flags "")
  samebits_add_link_flags(${ARGN})
  foreach(flag ${link_flags})
    target_link_libraries(${static_target} INTERFACE $<INSTALL_INTERFACE:${flag}>)
  endforeach()
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  list(JOIN link_flags " " private_flags)
  file(CONFIGURE OUTPUT ${name}.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@to_headers@

Name: @name@
Description: @description@
Version: @PROJECT_VERSION@
Requires: @requires@
Cflags: -I${includedir}
Libs: -L${libdir} -l@name@
Libs.private: @private_flags@
]])
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

samebits_package(samebits samebits_static "${PROJECT_DESCRIPTION}" "" ${library_needs})
samebits_package(samebits-hub samebits_hub_static "Models from the Hugging Face hub, for samebits" samebits
  ${hub_needs})
set_target_properties(${libraries} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

install(TARGETS samebits)
install(TARGETS ${libraries} EXPORT samebits INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE NOTICE TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/samebits)
install(EXPORT samebits NAMESPACE samebits:: FILE samebits-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(samebits-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/samebits-config-version.cmake DESTINATION ${package_folder})

# The command prints its own man page and completions, if it can run here.
if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  return()
endif()
add_custom_target(samebits_manuals ALL)
function(samebits_install_printed path)
  get_filename_component(name ${path} NAME)
  get_filename_component(folder ${path} DIRECTORY)
  set(output ${PROJECT_BINARY_DIR}/manuals/${name})
  add_custom_command(OUTPUT ${output} COMMAND samebits ${ARGN} > ${output} DEPENDS samebits)
  target_sources(samebits_manuals PRIVATE ${output})
  install(FILES ${output} DESTINATION ${folder})
endfunction()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/manuals)
samebits_install_printed(${CMAKE_INSTALL_MANDIR}/man1/samebits.1 manual)
samebits_install_printed(${CMAKE_INSTALL_DATADIR}/bash-completion/completions/samebits.bash completion bash)
samebits_install_printed(${CMAKE_INSTALL_DATADIR}/zsh/site-functions/_samebits completion zsh)
samebits_install_printed(${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d/samebits.fish completion fish)
