/* /embed and /rerank, whose replies are bare lists, and /info. */
#include "server/protocols/tei/tei.h"

#include "server/protocols/common/vector_inputs.h"

/* Dify sends batches of this size and waits a minute for each, so it is TEI's default and not our limit. */
#define ADVISED_INPUTS 32

static void put_refusal(buffer *out, const exchange *call) {
    put(out, "{'error':");
    put_string(out, call->error.message);
    put(out, ",'error_type':'%s'}",
        call->status == 429   ? "Overloaded"
        : call->status >= 500 ? "Backend"
                              : "Validation");
}

static const known_field known_fields[] = {INERT("model"),
                                           IDLE("parameters", " {} "),
                                           INERT("options"),
                                           IDLE("truncation_direction", " right Right "),
                                           {0}};

const protocol tei = {put_refusal, .known_fields = known_fields};

bool serve_tei_vectors(exchange *call) {
    bool normalises = true, as_base64 = false;
    vector_job *self = embedding_create(call, "inputs");
    if (!self || !read_framing(call, self) || !read_dimensions(call, "dimensions", self) ||
        !read_encoding(call, &as_base64) || !read_switch(call, "normalize", &normalises) ||
        !choose_length(call, "normalize", self, normalises) || !embed_inputs(call, self, "inputs"))
        return false;
    put_vectors(&call->reply, self, as_base64);
    return true;
}

bool serve_tei_ranking(exchange *call) {
    bool is_raw = false, returns_texts = false;
    int64_t most = MOST_INPUTS;
    vector_job *self = reranking_create(call, "texts");
    if (!self || !read_framing(call, self) || !read_switch(call, "raw_scores", &is_raw) ||
        !read_switch(call, "return_text", &returns_texts) ||
        !read_integer(call, "top_n", 1, INT32_MAX, &most))
        return false;
    /* Only a score that is a probability already stays as it is. */
    if (is_raw && samebits_embedder_probability(call->model->embedder, 0) == 0)
        return REFUSE(call, "raw_scores", "this model ends in a sigmoid; leave it out");
    if (!rank_documents(call, self, "texts"))
        return false;
    const ranking_form form = {"score", returns_texts ? "text" : NULL, false, (size_t)most, !is_raw};
    put_ranking(&call->reply, self, field(call, "texts"), &form);
    return true;
}

/* TEI serves one model, so this tells of the first that embeds or ranks. */
bool serve_tei_info(exchange *call) {
    static const char *const poolings[] = {[SAMEBITS_POOLING_MEAN] = "mean",
                                           [SAMEBITS_POOLING_CLS] = "cls",
                                           [SAMEBITS_POOLING_LAST] = "last_token"};
    const service *owner = call->owner;
    const served_model *model = NULL;
    for (size_t i = owner->model_count; i--;)
        model = owner->models[i].embedder ? &owner->models[i] : model;
    if (!model)
        return REFUSE_AS(call, 404, NULL, "no model embeds or ranks; start the server with one");
    const samebits_embedder_info *info = &model->embedder_info;
    buffer *out = &call->reply;
    put(out, "{'model_id':");
    put_string(out, model->name);
    put(out, ",'served_model_name':");
    put_string(out, model->name);
    put(out, ",'model_sha':null,'model_dtype':'%s','model_type':", count_weights(model).encoding);
    if (info->scores_pairs)
        put(out, "{'reranker':{'id2label':{'0':'LABEL_0'},'label2id':{'LABEL_0':0}}}");
    else
        put(out, "{'embedding':{'pooling':'%s'}}", poolings[info->pooling]);
    put(out, ",'max_concurrent_requests':%zu,'max_input_length':%u,'max_batch_tokens':%u",
        (size_t)owner->sequences + owner->settings->queue, info->max_tokens, info->batch_rows);
    put(out, ",'max_batch_requests':null,'max_client_batch_size':%d,'auto_truncate':%s", ADVISED_INPUTS,
        owner->settings->truncates ? "true" : "false");
    put(out, ",'tokenization_workers':%u,'version':'%s','sha':null,'docker_label':null}",
        owner->settings->connections, samebits_version());
    return true;
}
