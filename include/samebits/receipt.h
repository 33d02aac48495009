/* Receipts. samebits.h gives the conventions.
 *
 * A receipt is a JSON object from which any device can check a generation; see docs/reference/receipts.md. */
#ifndef SAMEBITS_RECEIPT_H
#define SAMEBITS_RECEIPT_H

#include "generation.h"

/* Gives the receipt of a sequence whose request asked for one. It covers at most the first `token_count`
 * generated tokens, so a caller that cuts the output can leave out the rest. Release the text with
 * samebits_free. */
SAMEBITS_API samebits_status samebits_sequence_receipt(const samebits_sequence *sequence, size_t token_count,
                                                       char **receipt, samebits_error *error);

typedef struct samebits_verify_options {
    size_t size;
    uint32_t batch_rows; /* most rows in one step; default 512, or 2048 on a GPU */
    samebits_progress progress;
    void *progress_context;
    /* A receipt names its pictures by their hashes, and finds them among these, in any order. */
    const samebits_bitmap *const *images;
    size_t image_count;
} samebits_verify_options;

typedef struct samebits_verdict {
    size_t size;
    size_t prompt_tokens, output_tokens;
    size_t matching_tokens; /* of the output, before the first that differs */
} samebits_verdict;

/* Replays a receipt as one prefill. Gives SAMEBITS_ERROR_MISMATCH for another model or numerics version, or
 * a token or hash that differs, and SAMEBITS_ERROR_ARGUMENT for a malformed receipt. `verdict` may be NULL.
 */
SAMEBITS_API samebits_status samebits_receipt_verify(samebits_model *model, const char *receipt,
                                                     size_t length, const samebits_verify_options *options,
                                                     samebits_verdict *verdict, samebits_error *error);

/* Verifies terminated receipts together, so that short ones share steps and common prompts their cache. It
 * writes to each of the `count` results what samebits_receipt_verify would, with a status of 0 for a receipt
 * that is reproduced. It fails only if it is cancelled or misused. Progress counts receipts. */
SAMEBITS_API samebits_status samebits_receipt_verify_batch(samebits_model *model, const char *const *receipts,
                                                           size_t count,
                                                           const samebits_verify_options *options,
                                                           samebits_error *results, samebits_error *error);

#endif
