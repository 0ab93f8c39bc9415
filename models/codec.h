#pragma once

#include <span>
#include <string>
#include <vector>

#include "sim/network/wire.h"

// Quantizing to b bits: with M the largest magnitude, each number becomes the nearest of 2^b evenly
// spaced levels from -M to M, and ties go up. With h = (2^b - 1) / 2, level k is at (k + 1/2) M / h
// and takes the numbers with floor(x h / M) = k. Its code is k + 2^(b-1).

namespace starling {

/// h above.
double half_of_levels(int bits);
/// M as it travels: rounded up if the encoding's scale is too narrow to hold `largest`.
double wire_scale(double largest, const Encoding& encoding);

/// The payload that carries `numbers`, which must be finite if they are to be quantized.
std::string encode_payload(std::span<const double> numbers, const Encoding& encoding);
std::vector<double> decode_payload(const Frame::Part& part);

}  // namespace starling
