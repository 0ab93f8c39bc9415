#include "models/codec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <utility>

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

/// The upper half of a float32, rounded to the nearest, and ties to even.
std::uint16_t to_bfloat16(double number) {
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(number));
  return (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
}

using Numbers = std::span<const double>;

std::string encode_floats(Numbers numbers, const Encoding& encoding) {
  std::string payload;
  for (const double number : numbers) {
    if (encoding.codec == Codec::kBfloat16) {
      append(payload, to_bfloat16(number));
    } else {
      append_float(payload, number, encoding.bits / 8);
    }
  }
  return payload;
}

std::vector<double> decode_floats(const Frame::Part& part, std::int64_t count) {
  std::vector<double> numbers(count);
  const int bytes = part.encoding.bits / 8;
  for (std::int64_t i = 0; i < count; ++i) {
    const char* at = &part.payload[i * bytes];
    numbers[i] =
        part.encoding.codec == Codec::kBfloat16
            ? std::bit_cast<float>(static_cast<std::uint32_t>(load<std::uint16_t>(at)) << 16U)
            : read_float(at, bytes);
  }
  return numbers;
}

std::vector<std::uint32_t> codes_after(const Frame::Part& part, std::int64_t skipped_bytes) {
  return unpack_bits(std::string_view(part.payload).substr(skipped_bytes), part.count,
                     part.encoding.bits);
}

std::string encode_uniform(Numbers numbers, const Encoding& encoding) {
  double largest = 0;
  for (const double number : numbers) largest = std::max(largest, std::abs(number));
  const double scale = wire_scale(largest, encoding);
  const double half = half_of_levels(encoding.bits);
  std::vector<std::uint32_t> codes(numbers.size());
  for (std::size_t i = 0; i < numbers.size() && scale > 0; ++i) {
    codes[i] = static_cast<std::uint32_t>(std::floor(numbers[i] * half / scale) + std::ceil(half));
  }
  std::string payload;
  append_float(payload, scale, encoding.scale_bytes());
  return payload + pack_bits(codes, encoding.bits);
}

std::vector<double> decode_uniform(const Frame::Part& part) {
  std::vector<double> numbers(part.count);
  const double scale = read_float(part.payload.data(), part.encoding.scale_bytes());
  if (scale == 0) return numbers;
  const double half = half_of_levels(part.encoding.bits);
  const std::vector<std::uint32_t> codes = codes_after(part, part.encoding.scale_bytes());
  for (std::size_t i = 0; i < codes.size(); ++i) numbers[i] = (codes[i] - half) * (scale / half);
  return numbers;
}

std::string encode_qsgd(Numbers numbers, const Encoding& encoding, Random random) {
  std::string norms;
  std::vector<std::uint32_t> codes;
  const double levels = qsgd_levels(encoding);
  while (!numbers.empty()) {
    const Numbers bucket = numbers.first(std::min<std::size_t>(numbers.size(), encoding.detail));
    const double norm = wire_scale(
        std::sqrt(std::inner_product(bucket.begin(), bucket.end(), bucket.begin(), 0.0)), encoding);
    append_float(norms, norm, 4);
    for (const double number : bucket) {
      const double level =
          norm > 0 ? std::floor((std::abs(number) / norm * levels) + random.uniform()) : 0;
      codes.push_back(
          static_cast<std::uint32_t>((2 * std::min(level, levels)) + (number < 0 ? 1 : 0)));
    }
    numbers = numbers.subspan(bucket.size());
  }
  return norms + pack_bits(codes, encoding.bits);
}

std::vector<double> decode_qsgd(const Frame::Part& part) {
  const std::int64_t bucket = part.encoding.detail;
  const std::vector<std::uint32_t> codes =
      codes_after(part, 4 * ((part.count + bucket - 1) / bucket));
  const double levels = qsgd_levels(part.encoding);
  std::vector<double> numbers(part.count);
  for (std::int64_t i = 0; i < part.count; ++i) {
    const double magnitude =
        read_float(&part.payload[4 * (i / bucket)], 4) * (codes[i] >> 1U) / levels;
    numbers[i] = codes[i] % 2 == 1 ? -magnitude : magnitude;
  }
  return numbers;
}

std::string encode_sparse(Numbers numbers, const Encoding& encoding, Random random) {
  std::vector<std::uint32_t> kept(numbers.size());
  std::iota(kept.begin(), kept.end(), 0);
  if (encoding.codec == Codec::kTopK) {
    std::ranges::nth_element(kept, kept.begin() + encoding.detail, {},
                             [&](std::uint32_t i) { return std::pair(-std::abs(numbers[i]), i); });
  } else {
    for (std::int64_t i = 0; i < encoding.detail; ++i)
      std::swap(kept[i], kept[i + random.below(std::ssize(kept) - i)]);
  }
  kept.resize(encoding.detail);
  std::ranges::sort(kept);
  std::string values;
  for (const std::uint32_t index : kept) append_float(values, numbers[index], encoding.bits / 8);
  return values + pack_bits(kept, index_bits(std::ssize(numbers)));
}

std::vector<double> decode_sparse(const Frame::Part& part, double absent) {
  const std::int64_t kept = part.encoding.detail;
  const std::vector<double> values = decode_floats(part, kept);
  const std::vector<std::uint32_t> indices =
      unpack_bits(std::string_view(part.payload).substr(kept * part.encoding.bits / 8), kept,
                  index_bits(part.count));
  std::vector<double> numbers(part.count, absent);
  for (std::int64_t i = 0; i < kept; ++i) numbers.at(indices[i]) = values[i];
  return numbers;
}

std::string encode_signs(Numbers numbers) {
  double sum = 0;
  std::vector<std::uint32_t> codes;
  for (const double number : numbers) {
    sum += std::abs(number);
    codes.push_back(number < 0 ? 1 : 0);
  }
  std::string scale;
  append_float(scale, sum / static_cast<double>(numbers.size()), 4);
  return scale + pack_bits(codes, 1);
}

std::vector<double> decode_signs(const Frame::Part& part) {
  const double scale = read_float(part.payload.data(), 4);
  std::vector<double> numbers;
  for (const std::uint32_t code : codes_after(part, 4))
    numbers.push_back(code == 1 ? -scale : scale);
  return numbers;
}

}  // namespace

double half_of_levels(int bits) { return (std::ldexp(1.0, bits) - 1) / 2; }

double qsgd_levels(const Encoding& encoding) { return std::ldexp(1.0, encoding.bits - 1) - 1; }

double wire_scale(double largest, const Encoding& encoding) {
  if (encoding.scale_bytes() == 8) return largest;
  const auto narrow = static_cast<float>(largest);
  return narrow >= largest ? narrow
                           : std::nextafter(narrow, std::numeric_limits<float>::infinity());
}

std::string encode_payload(std::span<const double> numbers, const Encoding& encoding,
                           RandomKey key) {
  if (encoding.is_uniform()) return encode_uniform(numbers, encoding);
  if (encoding.is_sparse()) return encode_sparse(numbers, encoding, Random(key));
  if (encoding.codec == Codec::kQsgd) return encode_qsgd(numbers, encoding, Random(key));
  return encoding.codec == Codec::kSign ? encode_signs(numbers) : encode_floats(numbers, encoding);
}

std::vector<double> decode_payload(const Frame::Part& part, double absent) {
  if (part.encoding.is_uniform()) return decode_uniform(part);
  if (part.encoding.is_sparse()) return decode_sparse(part, absent);
  if (part.encoding.codec == Codec::kQsgd) return decode_qsgd(part);
  return part.encoding.codec == Codec::kSign ? decode_signs(part) : decode_floats(part, part.count);
}

std::int64_t kept_count(double share, std::int64_t count) {
  return std::max<std::int64_t>(1, std::llround(share * static_cast<double>(count)));
}

Segments segments(const Layout& layout, Encoding encoding, const ParameterSet& left_out) {
  std::int64_t count = layout.count;
  for (const int block : left_out.blocks) count -= layout.blocks.at(block).count();
  if ((encoding.is_floating() && encoding.bits >= 32) || encoding.codec == Codec::kMasked)
    return {{0, count, encoding}};
  const std::int64_t trained = left_out.trained_outside(layout);
  Segments pieces;
  if (std::exchange(encoding.per_tensor, false)) {
    std::int64_t offset = 0;
    for (int place = 0; place < std::ssize(layout.blocks); ++place) {
      const Block& block = layout.blocks[place];
      if (block.offset >= layout.trainable || left_out.contains(place)) continue;
      pieces.push_back({offset, block.count(), encoding});
      if (encoding.is_sparse()) {
        const double share = static_cast<double>(encoding.detail) / static_cast<double>(trained);
        pieces.back().encoding.detail = kept_count(share, block.count());
      }
      offset += block.count();
    }
  } else {
    pieces.push_back({0, trained, encoding});
  }
  if (trained < count) pieces.push_back({trained, count - trained, Encoding::floating(32)});
  return pieces;
}

}  // namespace starling
