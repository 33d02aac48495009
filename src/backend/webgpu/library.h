/* The implementation of WebGPU. All that is not plain webgpu.h stays behind this file, so that a browser's
 * build replaces only library.c. */
#ifndef SB_BACKEND_WEBGPU_LIBRARY_H
#define SB_BACKEND_WEBGPU_LIBRARY_H

#include "base/error.h"

#include <stdatomic.h>
#include <webgpu.h>

/* clang-format off */
#define SB_WG_FUNCTIONS(X) \
    X(CreateInstance) X(AdapterGetInfo) X(AdapterInfoFreeMembers) \
    X(AdapterGetLimits) X(AdapterRequestDevice) X(AdapterRelease) X(DeviceGetQueue) X(DeviceRelease) \
    X(DevicePushErrorScope) X(DevicePopErrorScope) X(DeviceCreateBuffer) X(BufferMapAsync) \
    X(BufferGetConstMappedRange) X(BufferUnmap) X(BufferDestroy) X(BufferRelease) X(ShaderModuleRelease) \
    X(DeviceCreateBindGroupLayout) X(BindGroupLayoutRelease) X(DeviceCreatePipelineLayout) \
    X(PipelineLayoutRelease) X(DeviceCreateComputePipeline) X(ComputePipelineRelease) \
    X(DeviceCreateBindGroup) X(BindGroupRelease) X(DeviceCreateCommandEncoder) X(CommandEncoderClearBuffer) \
    X(CommandEncoderCopyBufferToBuffer) X(CommandEncoderBeginComputePass) X(CommandEncoderFinish) \
    X(CommandEncoderRelease) X(CommandBufferRelease) X(ComputePassEncoderSetPipeline) \
    X(ComputePassEncoderSetBindGroup) X(ComputePassEncoderDispatchWorkgroups) X(ComputePassEncoderEnd) \
    X(ComputePassEncoderRelease) X(QueueWriteBuffer) X(QueueSubmit) X(QueueOnSubmittedWorkDone) \
    X(QueueRelease)
/* clang-format on */

typedef struct sb_wg_api {
    WGPUInstance instance;
    bool checks_uniformity; /* its compiler refuses a barrier that it cannot prove all threads to reach */
    bool serves_any_thread;

    /* Our shaders stay within their memory and end their loops, so this may leave out the checks for that. */
    WGPUProcDeviceCreateShaderModule create_module;

#define SB_WG_MEMBER(name) WGPUProc##name name;
    SB_WG_FUNCTIONS(SB_WG_MEMBER)
#undef SB_WG_MEMBER
} sb_wg_api;

/* The library and its instance stay until the process ends. */
sb_status sb_wg_open_api(sb_wg_api *api, sb_error *error);

/* Lists the adapters, best first, which the caller releases. */
uint32_t sb_wg_list_adapters(const sb_wg_api *api, WGPUAdapter *adapters, uint32_t capacity);

#define SB_WG_CALLBACK_MODE WGPUCallbackMode_AllowSpontaneous

/* Returns once the future's callback has set `done`. `device` is NULL while it is being requested. */
void sb_wg_await(const sb_wg_api *api, WGPUDevice device, WGPUFuture future, const atomic_bool *done);

#endif
