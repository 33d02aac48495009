/* Lets a test fail the emulated runtime's calls, and look for leaks. */
#ifndef SB_EMULATOR_FAULTS_H
#define SB_EMULATOR_FAULTS_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* If set, each call that may fail asks this first, and does nothing but return its error. */
extern cudaError_t (*emulated_fault)(bool allocates);

/* Counts the allocations, pinned ranges, streams, events and graphs. */
size_t emulated_objects(void);

#ifdef __cplusplus
}
#endif

#endif
