/* The public functions of chat templates. */
#include "text/chat/chat.h"

#include "api/sized.h"
#include "base/fpu.h"
#include "base/memory.h"
#include "task/vision.h"

#include <stdlib.h>

samebits_status samebits_chat_template_open(const samebits_tokenizer *tokenizer,
                                            const samebits_chat_template_options *options,
                                            samebits_chat_template **chat, samebits_error *error) {
    SB_NEED(tokenizer && chat, "a tokenizer and a place for the result", error);
    *chat = NULL;
    samebits_chat_template_options ours;
    SB_TRY(sb_read_options(&ours, sizeof ours, options, error));
    SB_RETURN_WITH_DEFAULT_FPU(sb_chat_template_create(tokenizer, ours.text, chat, error));
}

void samebits_chat_template_close(samebits_chat_template *chat) {
    sb_chat_template_free(chat);
}

const char *samebits_chat_template_source(const samebits_chat_template *chat, size_t *length) {
    const sb_text source = chat ? sb_chat_template_source(chat) : (sb_text){0};
    if (length)
        *length = source.length;
    return source.bytes;
}

uint32_t samebits_chat_template_time_step(const samebits_chat_template *chat) {
    return chat ? sb_chat_template_time_step(chat) : 0;
}

static sb_status spell_pictures(const samebits_chat_template *chat, const samebits_chat_request *request,
                                sb_picture_texts *pictures, int32_t *token, sb_error *error) {
    SB_NEED(request->model && request->images, "the model and the bitmaps beside an image_count", error);
    SB_TRY(sb_vision_check(request->model, error));
    const sb_tower *tower = &request->model->vision->tower;
    const sb_vocabulary *vocabulary = &sb_chat_template_tokenizer(chat)->vocabulary;
    pictures->token = tower->kind->template_token;
    if (sb_vocabulary_find(vocabulary, sb_text_of(pictures->token)) == SB_NO_TOKEN)
        return SB_FAIL(error, ARGUMENT, "the vision tower is another model's: this one has no token %s",
                       pictures->token);
    /* Some of Gemma 3's files end their vocabulary before its token for rows, whose embedding nothing reads.
     */
    const bool has_own = sb_vocabulary_find(vocabulary, sb_text_of(tower->kind->row_token)) != SB_NO_TOKEN;
    const char *row_token = has_own ? tower->kind->row_token : "<pad>";
    *token = sb_vocabulary_find(vocabulary, sb_text_of(row_token));
    SB_TRY_MEMORY(pictures->texts = sb_allocate(request->image_count, sizeof *pictures->texts, error));
    for (; pictures->count < request->image_count; pictures->count++) {
        const sb_bitmap *picture = request->images[pictures->count];
        SB_NEED(picture, "a bitmap for each picture", error);
        SB_TRY_MEMORY(pictures->texts[pictures->count] = sb_picture_text(tower, picture, row_token, error));
    }
    return SAMEBITS_OK;
}

samebits_status samebits_chat_template_apply(const samebits_chat_template *chat,
                                             const samebits_chat_request *request,
                                             samebits_chat_prompt *prompt, samebits_error *error) {
    SB_TRY(SB_CHECK_SIZE(prompt, samebits_chat_prompt, token_count, error));
    sb_write_sized(prompt, &(samebits_chat_prompt){0}, sizeof *prompt);
    samebits_chat_request ours;
    SB_TRY(sb_read_options(&ours, sizeof ours, request, error));
    SB_NEED(chat && ours.messages, "a template and messages", error);
    if ((unsigned)ours.ending > SAMEBITS_CHAT_CONTINUE)
        return SB_FAIL(error, UNSUPPORTED, "the chat ending %u needs a newer samebits library",
                       (unsigned)ours.ending);
    sb_bytes text = {0};
    sb_ids ids = {0};
    const char *form = NULL;
    sb_picture_texts pictures = {0};
    int32_t picture_token = 0;
    sb_status status = SAMEBITS_OK;
    if (ours.image_count)
        SB_WITH_DEFAULT_FPU(status = spell_pictures(chat, &ours, &pictures, &picture_token, error));
    if (status == SAMEBITS_OK)
        SB_WITH_DEFAULT_FPU(status = sb_chat_template_apply(chat, &ours, pictures.count ? &pictures : NULL,
                                                            &text, &ids, &form, error));
    while (pictures.count)
        free(pictures.texts[--pictures.count]);
    free(pictures.texts);
    if (status != SAMEBITS_OK) {
        free(text.items);
        free(ids.items);
        return status;
    }
    sb_write_sized(
        prompt, &(samebits_chat_prompt){0, text.items, text.count, ids.items, ids.count, form, picture_token},
        sizeof *prompt);
    return SAMEBITS_OK;
}
