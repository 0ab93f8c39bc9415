// Public API.
#pragma once

#include "models/ops/arithmetic.h"
#include "models/ops/functions.h"
#include "models/ops/measures.h"
#include "models/ops/privacy.h"
#include "models/ops/sub_models.h"
#include "models/ops/training.h"
#include "models/ops/transmission.h"

// The mathematics that strategies use, on handles. Each call only adds an op to the graph.
//
// An op is declared once, in one of these headers: a struct of its arguments with its number and
// name, which is then put in that header's list. Its `operator()` gives the arithmetic on flat
// tensors, as DivideOp's does; the parameters are `auto`, so that no header needs LibTorch. An op
// without one has a kernel in models/backend that is tuned, batched, or needs the data.

namespace starling {

inline constexpr auto kBuiltinOps = TrainingOps() + SubModelOps() + ArithmeticOps() + TensorOps() +
                                    FunctionOps() + TransmissionOps() + MeasureOps() +
                                    protection::PrivacyOps();

}  // namespace starling
