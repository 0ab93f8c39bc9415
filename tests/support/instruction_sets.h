#pragma once

#include <gtest/gtest.h>

#include "models/backend/cpu/kernels.h"

namespace starling {

/// Calls `body` with each set of tuned kernels in use, and the fastest last.
template <class Body>
void on_every_instruction_set(const Body& body) {
  for (std::size_t left = supported_kernels<float>().size(); left > 0; --left) {
    chosen_kernels = left - 1;
    SCOPED_TRACE(cpu_kernels<float>().name);
    body();
  }
}

}  // namespace starling
