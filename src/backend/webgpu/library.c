/* Finds wgpu-native at run time. */
#include "backend/webgpu/library.h"

#include "base/os/library.h"
#include "base/os/lock.h"
#include "base/sizes.h"

#include <stdlib.h>
#include <wgpu.h>

#define VARIABLE "SAMEBITS_WEBGPU_LIBRARY"
#define MAJOR_VERSION 29U /* its structures change from one to the next */
#define ADVICE "`pip install wgpu==0.33.0` brings it as wgpu/resources/libwgpu_native-release.*"
#define MOST_ADAPTERS 64

static struct {
    sb_mutex lock;
    sb_wg_api api;
    uint32_t (*GetVersion)(void);
    size_t (*InstanceEnumerateAdapters)(WGPUInstance, const WGPUInstanceEnumerateAdapterOptions *,
                                        WGPUAdapter *);
    WGPUBool (*DevicePoll)(WGPUDevice, WGPUBool, const WGPUSubmissionIndex *);
    WGPUShaderModule (*DeviceCreateShaderModuleTrusted)(WGPUDevice, const WGPUShaderModuleDescriptor *,
                                                        WGPUShaderRuntimeChecks);
} native = {.lock = PTHREAD_MUTEX_INITIALIZER};

static sb_status open_library(void **library, sb_error *error) {
    static const char *const names[] = {"libwgpu_native.so", "libwgpu_native-release.so",
                                        "libwgpu_native.dylib", "libwgpu_native-release.dylib"};
    const char *path = getenv(VARIABLE);
    if (path && path[0]) {
        *library = sb_library_open(path, false);
        return *library ? SAMEBITS_OK
                        : SB_FAIL(error, DEVICE, VARIABLE " names no library that can be loaded: %s", path);
    }
    for (size_t i = 0; !*library && i < SB_COUNT(names); i++)
        *library = sb_library_open(names[i], false);
    return *library ? SAMEBITS_OK
                    : SB_FAIL(error, DEVICE,
                              "the library wgpu-native was not found; set " VARIABLE " to its file; " ADVICE);
}

static bool find_functions(void *library) {
    bool complete = true;
#define FIND_OWN(name) complete &= sb_library_find(library, "wgpu" #name, &native.name);
#define FIND(name) complete &= sb_library_find(library, "wgpu" #name, &native.api.name);
    SB_WG_FUNCTIONS(FIND)
    FIND_OWN(GetVersion)
    FIND_OWN(InstanceEnumerateAdapters)
    FIND_OWN(DevicePoll)
    FIND_OWN(DeviceCreateShaderModuleTrusted)
    return complete;
}

static WGPUShaderModule create_module(WGPUDevice device, const WGPUShaderModuleDescriptor *descriptor) {
    return native.DeviceCreateShaderModuleTrusted(device, descriptor, WGPUShaderRuntimeChecks_None);
}

static sb_status load(sb_error *error) {
    void *library = NULL;
    SB_TRY(open_library(&library, error));
    if (!find_functions(library) || native.GetVersion() >> 24 != MAJOR_VERSION) {
        sb_library_close(library);
        return SB_FAIL(error, DEVICE, "the WebGPU library is not wgpu-native %u; " ADVICE, MAJOR_VERSION);
    }
    native.api.serves_any_thread = true;
    native.api.create_module = create_module;
    /* OpenGL lacks what the shaders need, and looking for it makes Mesa print warnings. */
    WGPUInstanceExtras extras = {.chain.sType = (WGPUSType)WGPUSType_InstanceExtras,
                                 .backends = WGPUInstanceBackend_Primary};
    native.api.instance = native.api.CreateInstance(&(WGPUInstanceDescriptor){.nextInChain = &extras.chain});
    return native.api.instance ? SAMEBITS_OK : SB_FAIL(error, DEVICE, "wgpu-native could not start");
}

sb_status sb_wg_open_api(sb_wg_api *api, sb_error *error) {
    sb_lock(&native.lock);
    const sb_status status = native.api.instance ? SAMEBITS_OK : load(error);
    *api = native.api;
    sb_unlock(&native.lock);
    return status;
}

/* Discrete GPUs have the lowest type, and then come integrated ones and software. */
static WGPUAdapterType type_of(const sb_wg_api *api, WGPUAdapter adapter) {
    WGPUAdapterInfo info = {0};
    if (api->AdapterGetInfo(adapter, &info) != WGPUStatus_Success)
        return WGPUAdapterType_Unknown;
    api->AdapterInfoFreeMembers(info);
    return info.adapterType;
}

uint32_t sb_wg_list_adapters(const sb_wg_api *api, WGPUAdapter *adapters, uint32_t capacity) {
    WGPUAdapter all[MOST_ADAPTERS];
    if (native.InstanceEnumerateAdapters(api->instance, NULL, NULL) > MOST_ADAPTERS)
        return 0;
    const size_t count = native.InstanceEnumerateAdapters(api->instance, NULL, all);
    uint32_t listed = 0;
    for (WGPUAdapterType type = WGPUAdapterType_DiscreteGPU; type <= WGPUAdapterType_Unknown; type++) {
        for (size_t i = 0; i < count; i++) {
            if (all[i] && listed < capacity && type_of(api, all[i]) == type) {
                adapters[listed++] = all[i];
                all[i] = NULL;
            }
        }
    }
    for (size_t i = 0; i < count; i++)
        if (all[i])
            api->AdapterRelease(all[i]);
    return listed;
}

/* This library has no futures. It answers a request at once, and reports finished work when it is polled. */
void sb_wg_await(const sb_wg_api *api, WGPUDevice device, WGPUFuture future, const atomic_bool *done) {
    (void)api, (void)future;
    while (device && !*done)
        native.DevicePoll(device, true, NULL);
}
