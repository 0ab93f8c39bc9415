#include "models/codec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace starling {
namespace {

static_assert(std::endian::native == std::endian::little, "the wire format is little-endian");

__extension__ using Half = _Float16;

template <class Float>
void append(std::string& out, Float number) {
  out.resize(out.size() + sizeof number);
  std::memcpy(&out[out.size() - sizeof number], &number, sizeof number);
}

void append_float(std::string& out, double number, std::int64_t bytes) {
  if (bytes == 2) append(out, static_cast<Half>(static_cast<float>(number)));
  if (bytes == 4) append(out, static_cast<float>(number));
  if (bytes == 8) append(out, number);
}

template <class Float>
double load(const char* bytes) {
  Float number{};
  std::memcpy(&number, bytes, sizeof number);
  return static_cast<double>(number);
}

double read_float(const char* in, std::int64_t bytes) {
  if (bytes == 2) return load<Half>(in);
  return bytes == 4 ? load<float>(in) : load<double>(in);
}

}  // namespace

double half_of_levels(int bits) { return (std::ldexp(1.0, bits) - 1) / 2; }

double wire_scale(double largest, const Encoding& encoding) {
  if (encoding.scale_bytes() == 8) return largest;
  const auto narrow = static_cast<float>(largest);
  return narrow >= largest ? narrow
                           : std::nextafter(narrow, std::numeric_limits<float>::infinity());
}

std::string encode_payload(std::span<const double> numbers, const Encoding& encoding) {
  std::string payload;
  if (!encoding.is_quantized()) {
    for (const double number : numbers) append_float(payload, number, encoding.bits / 8);
    return payload;
  }
  double largest = 0;
  for (const double number : numbers) largest = std::max(largest, std::abs(number));
  const double scale = wire_scale(largest, encoding);
  const double half = half_of_levels(encoding.bits);
  std::vector<std::uint32_t> codes(numbers.size());
  for (std::size_t i = 0; i < numbers.size() && scale > 0; ++i) {
    codes[i] = static_cast<std::uint32_t>(std::floor(numbers[i] * half / scale) + half + 0.5);
  }
  append_float(payload, scale, encoding.scale_bytes());
  return payload + pack_bits(codes, encoding.bits);
}

std::vector<double> decode_payload(const Frame::Part& part) {
  const Encoding& encoding = part.encoding;
  std::vector<double> numbers(part.count);
  if (!encoding.is_quantized()) {
    const int bytes = encoding.bits / 8;
    for (std::int64_t i = 0; i < part.count; ++i) {
      numbers[i] = read_float(&part.payload[i * bytes], bytes);
    }
    return numbers;
  }
  const double scale = read_float(part.payload.data(), encoding.scale_bytes());
  if (scale == 0) return numbers;
  const double half = half_of_levels(encoding.bits);
  const std::vector<std::uint32_t> codes = unpack_bits(
      std::string_view(part.payload).substr(encoding.scale_bytes()), part.count, encoding.bits);
  for (std::size_t i = 0; i < codes.size(); ++i) numbers[i] = (codes[i] - half) * (scale / half);
  return numbers;
}

}  // namespace starling
