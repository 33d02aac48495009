/* What the readers of file formats need to fill a source. */
#ifndef SB_FORMAT_READER_H
#define SB_FORMAT_READER_H

#include "format/source.h"
#include "format/wrong_file.h"

/* Says that the source's path is a Hugging Face folder. */
void sb_source_mark_folder(sb_source *source);

/* Makes an empty source, which is freed with this one. */
sb_status sb_source_add_companion(sb_source *source, sb_source **companion, sb_error *error);

/* Keeps a copy of the message for sb_source_objection. */
sb_status sb_source_object(sb_source *source, const char *message, sb_error *error);

/* Makes the caller's bytes stand in for the source's only file. The second gives them, or else NULL. */
void sb_source_borrow(sb_source *source, const void *bytes, size_t size);
const sb_mapping *sb_source_memory(const sb_source *source);

/* The mapping lives as long as the source, which maps each path only once. */
sb_status sb_source_map(sb_source *source, const char *path, sb_mapping *mapping, sb_error *error);

/* Gives a terminated copy that lives as long as the source. */
char *sb_source_copy_text(sb_source *source, sb_text text, sb_error *error);

/* Sets a value without copying its key and items, which must live as long as the source. */
sb_status sb_source_adopt(sb_source *source, const sb_value *value, sb_error *error);

/* Makes the matrix of a tensor whose name and shape are set, all but its data, and gives its size. */
sb_status sb_tensor_lay_out(const char *path, sb_tensor *tensor, const sb_encoding *encoding, uint64_t *bytes,
                            sb_error *error);

#endif
