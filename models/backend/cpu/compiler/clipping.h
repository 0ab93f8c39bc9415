#pragma once

#include "models/backend/cpu/compiler/graph.h"

namespace starling::compiler {

/// Turns the graph of one example's gradient into that of the sum of many, each of which is first
/// cut down to a norm of at most `limit`. The regions `of_each` then have one entry after the other
/// for the examples, and each example has a key of its own for its draws.
///
/// No example can affect another's part, since each node is only repeated. A dense layer's or an
/// embedding's gradient is not formed for single examples, where its norm follows more cheaply from
/// those of its factors (Goodfellow, 2015; Li, Tramèr, Liang and Hashimoto, ICLR 2022).
void clip_each_example(Graph& graph, Index examples, std::span<const int> of_each,
                       const View& limit);

}  // namespace starling::compiler
