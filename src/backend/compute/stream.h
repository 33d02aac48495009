/* Recording commands and submitting them. A stream is for one thread at a time. */
#ifndef SB_BACKEND_COMPUTE_STREAM_H
#define SB_BACKEND_COMPUTE_STREAM_H

#include "backend/compute/gpu.h"

#define SB_CS_LONGEST_AXIS 65535U /* of a grid, on any device */

/* A break is a barrier at which the driver must end a submission. */
typedef enum sb_cs_action {
    SB_CS_DISPATCH,
    SB_CS_COPY,
    SB_CS_CLEAR,
    SB_CS_BARRIER,
    SB_CS_BREAK
} sb_cs_action;

typedef struct sb_cs_command {
    sb_cs_action action;
    size_t bytes; /* of the arguments, or to copy or clear */
    union {
        struct {
            size_t pipeline_number;
            void *pipeline; /* once the recording has ended */
            sb_cs_shader shader;
            uint32_t grid[3];
            uint32_t arguments[SB_CS_ARGUMENT_BYTES / sizeof(uint32_t)];
        };
        struct {
            sb_cs_place from;
            sb_cs_place to;
        };
    };
} sb_cs_command;

/* A recording is commands that run as often as wanted. It starts zeroed. */
typedef struct sb_cs_recording {
    sb_cs_command *commands;
    size_t count;
    size_t capacity;
    void *prepared; /* the driver's form of them */
} sb_cs_recording;

sb_status sb_cs_compile_pipelines(sb_cs_gpu *gpu, sb_cs_recording *recording, sb_error *error);

typedef struct sb_cs_stream {
    sb_cs_gpu *gpu;
    void *state; /* the driver's */
    bool busy;   /* something was submitted since the last wait */
    sb_cs_block staging;
    sb_cs_recording transfer;
} sb_cs_stream;

/* The stream starts zeroed, and is closed even after a failure. Its recordings are discarded first. */
sb_status sb_cs_open_stream(sb_cs_stream *stream, sb_cs_gpu *gpu, sb_error *error);
void sb_cs_close_stream(sb_cs_stream *stream);

sb_status sb_cs_submit(sb_cs_stream *stream, const sb_cs_recording *recording, sb_error *error);
sb_status sb_cs_wait(sb_cs_stream *stream, sb_error *error);
void sb_cs_discard(sb_cs_stream *stream, sb_cs_recording *recording); /* which must not be running */

/* After an error the calls on a recorder do nothing, and sb_cs_end reports it. */
typedef struct sb_cs_recorder {
    sb_cs_stream *stream;
    sb_cs_recording *recording;
    sb_status status;
    sb_error *error;
    double products; /* callers add their multiply-adds, so that no part takes too long */
} sb_cs_recorder;

/* Replaces the recording. Its commands will wait for all that was submitted before them. */
sb_cs_recorder sb_cs_begin(sb_cs_stream *stream, sb_cs_recording *recording, sb_error *error);
sb_status sb_cs_end(sb_cs_recorder *recorder);

/* Ends the recording, submits it and waits. */
sb_status sb_cs_run_now(sb_cs_recorder *recorder);

/* Commands between two barriers may run at the same time. */
void sb_cs_barrier(sb_cs_recorder *recorder);
void sb_cs_copy(sb_cs_recorder *recorder, sb_cs_place from, sb_cs_place to, size_t bytes);
void sb_cs_clear(sb_cs_recorder *recorder, sb_cs_place place, size_t bytes);

/* Starts `across` workgroups for each of `rows`, and a few more rows that the shader must skip. */
void sb_cs_dispatch(sb_cs_recorder *recorder, sb_cs_kernel kernel, const void *arguments, size_t bytes,
                    uint32_t across, uint32_t rows);

/* Makes the staging block at least this large. */
sb_status sb_cs_reserve_staging(sb_cs_stream *stream, size_t bytes, sb_error *error);

/* Both wait for the copy. What was downloaded lies in the staging block. */
sb_status sb_cs_upload(sb_cs_stream *stream, const void *data, size_t bytes, sb_cs_place to, sb_error *error);
sb_status sb_cs_download(sb_cs_stream *stream, sb_cs_place from, size_t bytes, sb_error *error);

#endif
