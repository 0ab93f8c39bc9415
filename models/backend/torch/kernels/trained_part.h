#pragma once

#include "models/backend/torch/kernels/kernels.h"

// A flat vector ends with its running statistics, which most ops must not see.

namespace starling {

/// A view of the trained numbers of a flat vector, or of each row of a matrix of them. Anything
/// that is not as long as a model is returned as it is.
at::Tensor trained_part(const KernelContext& context, const at::Tensor& vectors);

/// Rows of trained numbers, followed by the running statistics of `source`.
at::Tensor with_statistics_from(const at::Tensor& trained, const at::Tensor& source);

/// Puts each variance that has fallen below zero back to what it was. Both arguments hold only the
/// statistics of some models.
void restore_negative_variances(const Layout& layout, const at::Tensor& statistics,
                                const at::Tensor& before);

}  // namespace starling
