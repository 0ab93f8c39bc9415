// Public API.
#pragma once

#include <string>
#include <vector>

#include "models/spec/model_graph.h"
#include "models/spec/parameter_set.h"

namespace starling {

// A place names one of the values that a model computes on the way from its input to its output:
//
// | Place         | The value is                                                   |
// | "features"    | what the last dense layer or convolution gets                  |
// | "NAME"        | what the layer or the part of a module with that name gives    |
// | "before NAME" | what that layer or part gets                                   |
// | ""            | the model's input where a pass starts, and its output otherwise |
//
// A place that the model lacks is a std::invalid_argument.

inline constexpr const char* kFeatures = "features";

/// The value at that place, or the output.
int value_at(const Program& program, const std::string& place);
/// Its first axis is kEachExample. It is empty for an output that has no such axis.
Sizes shape_at(const Layout& layout, const std::string& place);
/// The tensors that the model reads before a place. It throws unless the model can be cut there:
/// the rest must need nothing from before but that value, and both halves must have something to
/// train.
ParameterSet tensors_before(const Layout& layout, const std::string& place);
/// The first place before a layer with trained tensors at which the model can be cut.
std::string first_cut(const Layout& layout);

}  // namespace starling
