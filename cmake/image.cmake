samebits_find(png png.h libpng-dev)
list(APPEND library_needs external::png)
target_link_libraries(samebits_objects PRIVATE external::png)

# A static libpng does not bring its own needs.
if(SAMEBITS_PORTABLE)
  samebits_find(z zlib.h zlib1g-dev)
  set_target_properties(external::png PROPERTIES INTERFACE_LINK_LIBRARIES "external::z;m")
endif()
