#include "sim/network/wire.h"

#include <bit>
#include <stdexcept>

#include <algorithm>
#include "sim/text/strings.h"

namespace starling {
namespace {

constexpr std::string_view kMagic = "ST";
constexpr std::int64_t kHeaderBytes = 12;
constexpr std::int64_t kFieldBytes = 8;
constexpr std::int64_t kPartHeaderBytes = 12;
constexpr std::uint64_t kMostNumbers = std::uint64_t{1} << 32U;

void put(std::string& out, std::uint64_t value, unsigned bytes) {
  if (bytes < 8 && value >> (8 * bytes) != 0) {
    throw std::length_error(text("{} does not fit a message's {}-byte field", value, bytes));
  }
  for (unsigned i = 0; i < bytes; ++i) out += static_cast<char>(value >> (8 * i));
}

std::string_view take(std::string_view& in, std::uint64_t bytes) {
  if (in.size() < bytes) throw std::runtime_error("the message is cut short");
  const std::string_view taken = in.substr(0, bytes);
  in.remove_prefix(bytes);
  return taken;
}

std::uint64_t get(std::string_view& in, unsigned bytes) {
  std::uint64_t value = 0;
  unsigned shift = 0;
  for (const unsigned char byte : take(in, bytes)) {
    value |= std::uint64_t{byte} << shift;
    shift += 8;
  }
  return value;
}

bool has_valid_bits(const Encoding& encoding) {
  const int bits = encoding.bits;
  switch (encoding.codec) {
    case Codec::kFloat16:
    case Codec::kBfloat16:
      return bits == 16;
    case Codec::kFloat32:
    case Codec::kMasked:
      return bits == 32;
    case Codec::kFloat64:
      return bits == 64;
    case Codec::kUniform:
    case Codec::kUniform64:
      return bits >= 1 && bits <= 32;
    case Codec::kQsgd:
      return bits >= 2 && bits <= 32;
    case Codec::kTopK:
    case Codec::kRandomK:
      return bits == 16 || bits == 32 || bits == 64;
    case Codec::kSign:
      return bits == 1;
    case Codec::kExamples:
    case Codec::kOpaque:
      return bits == 8;
  }
  return false;
}

void check(const Encoding& encoding) {
  if (has_valid_bits(encoding)) return;
  throw std::runtime_error(
      text("codec {} cannot have {} bits", name_of(encoding.codec), encoding.bits));
}

Frame::Part decode_part(std::string_view& in) {
  Frame::Part part;
  part.encoding.codec = static_cast<Codec>(get(in, 2));
  part.encoding.bits = static_cast<int>(get(in, 1));
  check(part.encoding);
  part.size = static_cast<int>(get(in, 1));
  const std::uint64_t count = get(in, 8);
  const std::uint64_t detail = part.encoding.has_detail() ? get(in, 8) : 0;
  if (count > kMostNumbers || detail > kMostNumbers ||
      (part.encoding.has_detail() && detail == 0)) {
    throw std::runtime_error("the message is cut short, or a part's header is damaged");
  }
  part.encoding.detail = static_cast<std::int64_t>(detail);
  part.count = static_cast<std::int64_t>(count);
  part.payload = take(in, part.encoding.payload_bytes(part.count));
  return part;
}

}  // namespace

Encoding Encoding::floating(int bits) {
  Encoding encoding{.bits = bits};
  if (bits == 16) encoding.codec = Codec::kFloat16;
  if (bits == 64) encoding.codec = Codec::kFloat64;
  check(encoding);
  return encoding;
}

Encoding Encoding::uniform(int bits, int full_bits) {
  const Encoding encoding{full_bits == 64 ? Codec::kUniform64 : Codec::kUniform, bits};
  check(encoding);
  return encoding;
}

std::int64_t Encoding::scale_bytes() const {
  if (codec == Codec::kUniform64) return 8;
  return codec == Codec::kUniform || codec == Codec::kQsgd || codec == Codec::kSign ? 4 : 0;
}

std::int64_t Encoding::payload_bytes(std::int64_t count) const {
  if (is_sparse()) return (detail * bits / 8) + (((detail * index_bits(count)) + 7) / 8);
  const std::int64_t scales = codec == Codec::kQsgd ? (count + detail - 1) / detail : 1;
  return (scales * scale_bytes()) + (((count * bits) + 7) / 8);
}

int index_bits(std::int64_t count) {
  return std::bit_width(static_cast<std::uint64_t>(std::max<std::int64_t>(count - 1, 1)));
}

std::int64_t payload_length(const Frame& frame) {
  std::int64_t length = 0;
  for (const Frame::Part& part : frame.parts) length += part.encoding.payload_bytes(part.count);
  return length;
}

std::int64_t header_length(std::int64_t fields) { return kHeaderBytes + (kFieldBytes * fields); }

std::int64_t part_header_length(const Encoding& encoding) {
  return kPartHeaderBytes + (encoding.has_detail() ? 8 : 0);
}

std::int64_t encoded_length(const Frame& frame) {
  std::int64_t length = header_length(std::ssize(frame.fields)) + payload_length(frame);
  for (const Frame::Part& part : frame.parts) length += part_header_length(part.encoding);
  return length;
}

std::string encode(const Frame& frame) {
  name_of(frame.kind);
  std::string out(kMagic);
  put(out, kWireVersion, 1);
  put(out, static_cast<std::uint16_t>(frame.kind), 2);
  put(out, frame.exchange, 4);
  put(out, frame.fields.size(), 2);
  put(out, frame.parts.size(), 1);
  for (const double field : frame.fields) put(out, std::bit_cast<std::uint64_t>(field), 8);
  for (const Frame::Part& part : frame.parts) {
    check(part.encoding);
    if (std::ssize(part.payload) != part.encoding.payload_bytes(part.count)) {
      throw std::length_error("a payload's length does not match its count and encoding");
    }
    put(out, static_cast<std::uint16_t>(part.encoding.codec), 2);
    put(out, part.encoding.bits, 1);
    put(out, part.size, 1);
    put(out, part.count, 8);
    if (part.encoding.has_detail()) put(out, part.encoding.detail, 8);
    out += part.payload;
  }
  return out;
}

Frame decode(std::string_view bytes) {
  if (take(bytes, kMagic.size()) != kMagic) throw std::runtime_error("not a Starling message");
  if (const std::uint64_t version = get(bytes, 1); version != kWireVersion) {
    throw std::runtime_error(text("unknown wire format version {}", version));
  }
  Frame frame;
  frame.kind = static_cast<MessageKind>(get(bytes, 2));
  name_of(frame.kind);
  frame.exchange = static_cast<std::uint32_t>(get(bytes, 4));
  frame.fields.resize(get(bytes, 2));
  frame.parts.resize(get(bytes, 1));
  for (double& field : frame.fields) field = std::bit_cast<double>(get(bytes, 8));
  for (Frame::Part& part : frame.parts) part = decode_part(bytes);
  if (!bytes.empty()) throw std::runtime_error("the message has bytes after its end");
  return frame;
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
  std::uint64_t pending = 0;
  unsigned held = 0;
  for (std::uint32_t& code : codes) {
    for (; held < width; held += 8) pending |= get(bytes, 1) << held;
    code = static_cast<std::uint32_t>(pending & mask);
    pending >>= width;
    held -= width;
  }
  return codes;
}

}  // namespace starling
