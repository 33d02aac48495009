# libsndfile needs a handful of codec libraries in turn, so a portable build reads plain WAV by itself and
# leaves the other formats to the ffmpeg program.
if(NOT SAMEBITS_PORTABLE)
  samebits_find(sndfile sndfile.h libsndfile1-dev)
  list(APPEND library_needs external::sndfile)
  target_link_libraries(samebits_objects PRIVATE external::sndfile)
  set_source_files_properties(src/audio/sndfile.c PROPERTIES COMPILE_DEFINITIONS SB_SNDFILE)
endif()
