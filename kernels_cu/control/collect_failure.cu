// Moves the report of a bad index to the host's memory, and clears it for the next submission.
#include "common/failure.cuh"

extern "C" __global__ void collect_failure(Failure* on_device, Failure* on_host) {
  *on_host = *on_device;
  on_device->sites = 0;
}
