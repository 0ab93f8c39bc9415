#include "models/codecs/codec.h"

#include <cmath>

#include "models/codecs/builtin_codecs.h"
#include "sim/io/strings.h"

namespace starling {

CodeTable<CodecDescriptor>& codec_table() {
  static CodeTable<CodecDescriptor> table("codec");
  [[maybe_unused]] static const bool kIsFilled = (describe_builtin_codecs(table), true);
  return table;
}

Encoding Encoding::uniform(int bits, int full_bits) {
  const Encoding encoding{full_bits == 64 ? Codec::kUniform64 : Codec::kUniform, bits};
  encoding.check();
  return encoding;
}

void Encoding::check() const {
  const CodecDescriptor& own = descriptor();
  if (bits < own.least_bits || bits > own.most_bits ||
      (own.is_sparse && bits != 16 && bits != 32 && bits != 64))
    throw std::invalid_argument(text("codec {} cannot have {} bits", own.name, bits));
  if (own.has_detail ? detail <= 0 : detail != 0)
    throw std::invalid_argument(text("codec {} cannot have a detail of {}", own.name, detail));
}

std::string encode_payload(std::span<const double> numbers, const Encoding& encoding,
                           RandomKey key) {
  std::string payload = encoding.descriptor().encode(numbers, encoding, Random(key));
  if (const std::int64_t counted = encoding.payload_bytes(std::ssize(numbers));
      std::ssize(payload) != counted) {
    throw std::length_error(
        text("the codec {} made {} bytes of {} numbers, but its payload_bytes says {}",
             name_of(encoding.codec), payload.size(), numbers.size(), counted));
  }
  return payload;
}

std::vector<double> decode_payload(std::string_view payload, std::int64_t count,
                                   const Encoding& encoding, double absent) {
  std::vector<double> numbers(count, encoding.is_sparse() ? absent : 0);
  encoding.descriptor().decode(payload, encoding, numbers);
  return numbers;
}

std::string pack_bits(std::span<const std::uint32_t> codes, int bits) {
  const auto width = static_cast<unsigned>(bits);
  const std::uint64_t mask = (std::uint64_t{1} << width) - 1;
  std::string out;
  out.reserve(((codes.size() * width) + 7) / 8);
  std::uint64_t pending = 0;
  unsigned held = 0;
  for (const std::uint32_t code : codes) {
    pending |= (code & mask) << held;
    for (held += width; held >= 8; held -= 8, pending >>= 8U) out += static_cast<char>(pending);
  }
  if (held > 0) out += static_cast<char>(pending);
  return out;
}

std::vector<std::uint32_t> unpack_bits(std::string_view bytes, std::int64_t count, int bits) {
  const auto width = static_cast<unsigned>(bits);
  const std::uint64_t mask = (std::uint64_t{1} << width) - 1;
  std::vector<std::uint32_t> codes(count);
  std::size_t next = 0;
  std::uint64_t pending = 0;
  unsigned held = 0;
  for (std::uint32_t& code : codes) {
    for (; held < width; held += 8)
      pending |= std::uint64_t{static_cast<unsigned char>(bytes.at(next++))} << held;
    code = static_cast<std::uint32_t>(pending & mask);
    pending >>= width;
    held -= width;
  }
  return codes;
}

std::int64_t kept_count(double share, std::int64_t count) {
  return std::max<std::int64_t>(1, std::llround(share * static_cast<double>(count)));
}

}  // namespace starling
