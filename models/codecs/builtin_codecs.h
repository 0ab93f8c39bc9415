#pragma once

#include "models/codecs/codec.h"

// Quantizing to b bits: with M the largest magnitude, each number becomes the nearest of 2^b evenly
// spaced levels from -M to M, and ties go up. With h = (2^b - 1) / 2, level k is at (k + 1/2) M / h
// and takes the numbers with floor(x h / M) = k. Its code is k + 2^(b-1).

namespace starling {

void describe_builtin_codecs(CodeTable<CodecDescriptor>& table);

// The back end has faster ways to the numbers that these codecs decode to, and needs the following.

/// h above.
double half_of_levels(int bits);
/// QSGD's s. A code's lowest bit is the sign, and the rest count steps of 1/s of a bucket's norm.
double qsgd_levels(const Encoding& encoding);
/// M as it travels: rounded up if the encoding's scale is too narrow to hold `largest`.
double wire_scale(double largest, const Encoding& encoding);

/// The places that random-k keeps: those that `kept` steps of a Fisher-Yates shuffle would draw.
class KeptPlaces {
 public:
  KeptPlaces(std::int64_t count, std::int64_t kept, Random random);

  /// One bit for each place, from the lowest bit on.
  const std::uint64_t* bits() const { return words_.data(); }
  std::vector<std::uint32_t> in_order() const;

 private:
  std::vector<std::uint64_t> words_;
};

}  // namespace starling
