#include "models/codecs/builtin_codecs.h"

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
using Decoded = std::span<double>;

CodecDescriptor floats(Codec code, const char* name, int bits) {
  return {.code = code,
          .name = name,
          .encode =
              [](Numbers numbers, const Encoding& encoding, Random /*random*/) {
                std::string payload;
                for (const double number : numbers) {
                  if (encoding.codec == Codec::kBfloat16) {
                    append(payload, to_bfloat16(number));
                  } else {
                    append_float(payload, number, encoding.bits / 8);
                  }
                }
                return payload;
              },
          .decode =
              [](std::string_view payload, const Encoding& encoding, Decoded numbers) {
                const std::size_t bytes = encoding.bits / 8;
                for (std::size_t i = 0; i < numbers.size(); ++i) {
                  const char* at = &payload[i * bytes];
                  numbers[i] = encoding.codec == Codec::kBfloat16
                                   ? std::bit_cast<float>(
                                         static_cast<std::uint32_t>(load<std::uint16_t>(at)) << 16U)
                                   : read_float(at, encoding.bits / 8);
                }
              },
          .least_bits = bits,
          .most_bits = bits,
          .draws = false};
}

CodecDescriptor uniform_levels(Codec code, const char* name, std::int64_t scale_bytes) {
  const auto encode = [=](Numbers numbers, const Encoding& encoding, Random /*random*/) {
    double largest = 0;
    for (const double number : numbers) largest = std::max(largest, std::abs(number));
    const double scale = wire_scale(largest, encoding);
    const double half = half_of_levels(encoding.bits);
    std::vector<std::uint32_t> codes(numbers.size());
    for (std::size_t i = 0; i < numbers.size() && scale > 0; ++i)
      codes[i] =
          static_cast<std::uint32_t>(std::floor(numbers[i] * half / scale) + std::ceil(half));
    std::string payload;
    append_float(payload, scale, scale_bytes);
    return payload + pack_bits(codes, encoding.bits);
  };
  const auto decode = [=](std::string_view payload, const Encoding& encoding, Decoded numbers) {
    const double scale = read_float(&payload.front(), scale_bytes);
    if (scale == 0) return;
    const double half = half_of_levels(encoding.bits);
    const auto codes = unpack_bits(payload.substr(scale_bytes), std::ssize(numbers), encoding.bits);
    for (std::size_t i = 0; i < codes.size(); ++i) numbers[i] = (codes[i] - half) * (scale / half);
  };
  return {.code = code,
          .name = name,
          .payload_bytes =
              [=](std::int64_t count, const Encoding& encoding) {
                return scale_bytes + packed_bytes(count, encoding.bits);
              },
          .encode = encode,
          .decode = decode,
          .most_bits = 32,
          .draws = false,
          // The two levels of one bit are the largest magnitude, so a zero is off by all of that.
          .contraction = [](std::int64_t /*count*/,
                            const Encoding& encoding) { return encoding.bits == 1 ? 0.5 : 1; }};
}

std::int64_t bytes_of_norms(std::int64_t count, const Encoding& encoding) {
  return 4 * ((count + encoding.detail - 1) / encoding.detail);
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

void decode_qsgd(std::string_view payload, const Encoding& encoding, Decoded numbers) {
  const std::int64_t count = std::ssize(numbers);
  const auto codes =
      unpack_bits(payload.substr(bytes_of_norms(count, encoding)), count, encoding.bits);
  const double levels = qsgd_levels(encoding);
  for (std::int64_t i = 0; i < count; ++i) {
    const double magnitude =
        read_float(&payload[4 * (i / encoding.detail)], 4) * (codes[i] >> 1U) / levels;
    numbers[i] = codes[i] % 2 == 1 ? -magnitude : magnitude;
  }
}

CodecDescriptor qsgd() {
  return {.code = Codec::kQsgd,
          .name = "qsgd",
          .payload_bytes =
              [](std::int64_t count, const Encoding& encoding) {
                return bytes_of_norms(count, encoding) + packed_bytes(count, encoding.bits);
              },
          .encode = encode_qsgd,
          .decode = decode_qsgd,
          .least_bits = 2,
          .most_bits = 32,
          .has_detail = true,
          .prefers_changes = true,
          // Lemma 3.1 of Alistarh et al. bounds a bucket's variance, relative to its squared norm.
          .contraction =
              [](std::int64_t count, const Encoding& encoding) {
                const auto bucket = static_cast<double>(std::min(encoding.detail, count));
                const double levels = qsgd_levels(encoding);
                return 1 / (1 + std::min(bucket / (levels * levels), std::sqrt(bucket) / levels));
              }};
}

int index_bits(std::int64_t count) {
  return std::bit_width(static_cast<std::uint64_t>(std::max<std::int64_t>(count - 1, 1)));
}

std::string encode_sparse(Numbers numbers, const Encoding& encoding, Random random) {
  std::vector<std::uint32_t> kept;
  if (encoding.codec == Codec::kTopK) {
    kept.resize(numbers.size());
    std::iota(kept.begin(), kept.end(), 0);
    std::ranges::nth_element(kept, kept.begin() + encoding.detail, {},
                             [&](std::uint32_t i) { return std::pair(-std::abs(numbers[i]), i); });
    kept.resize(encoding.detail);
    std::ranges::sort(kept);
  } else {
    kept = KeptPlaces(std::ssize(numbers), encoding.detail, random).in_order();
  }
  std::string values;
  for (const std::uint32_t index : kept) append_float(values, numbers[index], encoding.bits / 8);
  return values + pack_bits(kept, index_bits(std::ssize(numbers)));
}

void decode_sparse(std::string_view payload, const Encoding& encoding, Decoded numbers) {
  const std::int64_t bytes = encoding.bits / 8;
  const auto indices = unpack_bits(payload.substr(encoding.detail * bytes), encoding.detail,
                                   index_bits(std::ssize(numbers)));
  for (std::int64_t i = 0; i < encoding.detail; ++i) {
    if (indices[i] >= numbers.size()) throw std::runtime_error("an index lies beyond the numbers");
    numbers[indices[i]] = read_float(&payload[i * bytes], bytes);
  }
}

CodecDescriptor sparse(Codec code, const char* name) {
  return {.code = code,
          .name = name,
          .payload_bytes =
              [](std::int64_t count, const Encoding& encoding) {
                return (encoding.detail * encoding.bits / 8) +
                       packed_bytes(encoding.detail, index_bits(count));
              },
          .encode = encode_sparse,
          .decode = decode_sparse,
          .has_detail = true,
          .is_sparse = true};
}

std::string encode_signs(Numbers numbers, const Encoding& /*encoding*/, Random /*random*/) {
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

CodecDescriptor signs() {
  return {.code = Codec::kSign,
          .name = "sign",
          .payload_bytes = [](std::int64_t count,
                              const Encoding&) { return 4 + packed_bytes(count, 1); },
          .encode = encode_signs,
          .decode =
              [](std::string_view payload, const Encoding& /*encoding*/, Decoded numbers) {
                const double scale = read_float(&payload.front(), 4);
                const auto codes = unpack_bits(payload.substr(4), std::ssize(numbers), 1);
                for (std::size_t i = 0; i < codes.size(); ++i)
                  numbers[i] = codes[i] == 1 ? -scale : scale;
              },
          .most_bits = 1,
          .draws = false,
          .takes_only_changes = true};
}

CodecDescriptor whole_numbers(Codec code, const char* name, int bits) {
  return {.code = code,
          .name = name,
          .payload_bytes = [=](std::int64_t count, const Encoding&) { return count * bits / 8; },
          .encode =
              [=](Numbers numbers, const Encoding& /*encoding*/, Random /*random*/) {
                return pack_bits(std::vector<std::uint32_t>(numbers.begin(), numbers.end()), bits);
              },
          .decode =
              [=](std::string_view payload, const Encoding& /*encoding*/, Decoded numbers) {
                std::ranges::copy(unpack_bits(payload, std::ssize(numbers), bits), numbers.begin());
              },
          .least_bits = bits,
          .most_bits = bits,
          .draws = false};
}

}  // namespace

void describe_builtin_codecs(CodeTable<CodecDescriptor>& table) {
  using enum Codec;
  for (const CodecDescriptor& codec :
       {floats(kFloat16, "float16", 16), floats(kFloat32, "float32", 32),
        floats(kFloat64, "float64", 64), uniform_levels(kUniform, "uniform", 4),
        uniform_levels(kUniform64, "uniform64", 8), floats(kBfloat16, "bfloat16", 16), qsgd(),
        sparse(kTopK, "top-k"), sparse(kRandomK, "random-k"), signs(),
        whole_numbers(kExamples, "examples", 8), whole_numbers(kMasked, "masked", 32),
        whole_numbers(kOpaque, "opaque", 8)})
    table.add(codec);
}

KeptPlaces::KeptPlaces(std::int64_t count, std::int64_t kept, Random random)
    : words_((count + 63) / 64) {
  std::vector<std::uint32_t> others(kept);
  for (std::int64_t i = 0; i < kept; ++i) others[i] = i + random.below(count - i);
  // Taken backwards, a shuffle's first swaps are Floyd's algorithm, which needs one bit a place.
  for (std::int64_t i = kept - 1; i >= 0; --i) {
    const std::uint64_t other = others[i];
    const std::uint64_t is_taken = (words_[other / 64] >> (other % 64)) & 1U;
    const std::uint64_t place = other - (is_taken * (other - i));
    words_[place / 64] |= std::uint64_t{1} << (place % 64);
  }
}

std::vector<std::uint32_t> KeptPlaces::in_order() const {
  std::vector<std::uint32_t> places;
  for (std::size_t i = 0; i < words_.size(); ++i) {
    for (std::uint64_t left = words_[i]; left != 0; left &= left - 1)
      places.push_back((64 * i) + std::countr_zero(left));
  }
  return places;
}

double half_of_levels(int bits) { return (std::ldexp(1.0, bits) - 1) / 2; }

double qsgd_levels(const Encoding& encoding) { return std::ldexp(1.0, encoding.bits - 1) - 1; }

double wire_scale(double largest, const Encoding& encoding) {
  if (encoding.codec == Codec::kUniform64) return largest;
  const auto narrow = static_cast<float>(largest);
  return narrow >= largest ? narrow
                           : std::nextafter(narrow, std::numeric_limits<float>::infinity());
}

}  // namespace starling
