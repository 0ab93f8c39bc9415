#pragma once

#include <boost/container/small_vector.hpp>

#include "models/codecs/codec.h"
#include "models/spec/parameter_set.h"

namespace starling {

/// A stretch of a model's numbers that travels as one part of a frame.
struct Segment {
  std::int64_t offset = 0;
  std::int64_t count = 0;
  Encoding encoding;

  bool operator==(const Segment&) const = default;
};

using Segments = boost::container::small_vector<Segment, 2>;

/// Offsets count only the numbers that travel. Running statistics are never compressed: a variance
/// rounded below zero would ruin the model.
Segments segments(const Layout& layout, Encoding encoding, const ParameterSet& left_out = {});

}  // namespace starling
