/* What is special to converting a vision tower, whose file llama.cpp calls an mmproj. */
#ifndef SB_TASK_CONVERT_TOWER_H
#define SB_TASK_CONVERT_TOWER_H

#include "format/source.h"
#include "model/recipe.h"

/* Opens the tower in a model's folder, or leaves `view` NULL for a file that is a tower already. Free the
 * view even after a failure. */
sb_status sb_view_tower(const sb_source *file, const char *part, sb_source **view, sb_error *error);

bool sb_is_tower(const sb_source *source);

/* Checks the tower and the type, and adds the keys that only llama.cpp reads. */
sb_status sb_plan_tower(const sb_source *source, const sb_recipe *recipe, sb_source *layout, sb_error *error);

const sb_encoding *sb_tower_encoding(const sb_recipe *recipe, const sb_tensor *tensor);

/* Gives a scalar, and Gemma 4's patch embedding, the shapes that llama.cpp expects. The matrix stays. */
void sb_shape_tower_tensor(const sb_source *source, sb_tensor *tensor);

#endif
