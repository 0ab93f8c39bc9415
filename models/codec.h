#pragma once

#include <boost/container/small_vector.hpp>
#include <span>
#include <string>
#include <vector>

#include "models/parameter_set.h"
#include "sim/network/wire.h"
#include "sim/random.h"

// Quantizing to b bits: with M the largest magnitude, each number becomes the nearest of 2^b evenly
// spaced levels from -M to M, and ties go up. With h = (2^b - 1) / 2, level k is at (k + 1/2) M / h
// and takes the numbers with floor(x h / M) = k. Its code is k + 2^(b-1).

namespace starling {

/// h above.
double half_of_levels(int bits);
/// QSGD's s. A code's lowest bit is the sign, and the rest count steps of 1/s of a bucket's norm.
double qsgd_levels(const Encoding& encoding);
/// M as it travels: rounded up if the encoding's scale is too narrow to hold `largest`.
double wire_scale(double largest, const Encoding& encoding);

/// The payload that carries `numbers`, which must be finite if they are to be quantized.
std::string encode_payload(std::span<const double> numbers, const Encoding& encoding,
                           RandomKey key = 0);

/// The numbers that a sparse codec did not send become `absent`.
std::vector<double> decode_payload(const Frame::Part& part, double absent = 0);

/// A stretch of a model's numbers that travels as one part of a frame.
struct Segment {
  std::int64_t offset = 0;
  std::int64_t count = 0;
  Encoding encoding;
};

using Segments = boost::container::small_vector<Segment, 2>;

/// How many of `count` numbers a sparse codec keeps.
std::int64_t kept_count(double share, std::int64_t count);

/// Offsets count only the numbers that travel. Running statistics are never compressed: a variance
/// rounded below zero would ruin the model.
Segments segments(const Layout& layout, Encoding encoding, const ParameterSet& left_out = {});

}  // namespace starling
