#pragma once

namespace starling {

/// Makes this thread's CPU tensors reuse the buffers of earlier ones of the same length. A run
/// makes and drops model-sized tensors all the time, and malloc either gives each back to the
/// kernel, to be faulted in again, or lets small long-lived objects split the holes.
void pool_cpu_buffers();
/// Gives LibTorch its own allocator back, and frees the idle buffers. Tensors stay valid.
void stop_pooling_cpu_buffers();

}  // namespace starling
