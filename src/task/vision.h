/* A model's vision tower: a part with its own file and hash, whose weights load when a picture needs them. */
#ifndef SB_TASK_VISION_H
#define SB_TASK_VISION_H

#include "model/vision/tower.h"
#include "samebits/generation.h"
#include "task/model.h"

/* Any thread may read the first four, which never change. */
typedef struct sb_vision {
    sb_error lack; /* why the model takes no pictures, if it has a status */
    sb_source *source;
    sb_tower tower;
    uint32_t sections[SB_ROPE_AXES]; /* the text model's pairs for each axis, if the tower needs them */
    bool owns_source;
    sb_loaded_weights loaded;
    samebits_hash hash; /* empty until it is asked for */
} sb_vision;

/* Reads the options' tower, or else the one in the model's folder, or a synthetic model's. Where the model
 * can do without it, a failure is kept for the first picture. Close it even after a failure. */
sb_status sb_vision_open(sb_model *model, const samebits_model_options *options, sb_error *error);
void sb_vision_close(sb_model *model);

/* Fails unless the model takes pictures. */
sb_status sb_vision_check(const sb_model *model, sb_error *error);

/* Does the same, and checks that the prompt has a token for each row of the request's pictures, and no more.
 */
sb_status sb_vision_check_request(const sb_model *model, const samebits_request *request, sb_error *error);

#endif
