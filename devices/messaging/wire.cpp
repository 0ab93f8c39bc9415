#include "devices/messaging/wire.h"

#include <bit>
#include <stdexcept>

#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr std::string_view kMagic = "ST";
/// The header counts up to this many parts. From then on, each says whether another follows.
constexpr std::size_t kMostCountedParts = 255;

enum PartFlag : std::uint8_t { kIsChange = 1, kContinues = 2, kIncrement = 4, kAnotherFollows = 8 };

void put(std::string& out, std::uint64_t value, unsigned bytes, const char* what) {
  if (bytes < 8 && value >> (8 * bytes) != 0)
    throw std::length_error(
        text("a message has {} bytes for its {}, too few for {}", bytes, what, value));
  for (unsigned i = 0; i < bytes; ++i) out += static_cast<char>(value >> (8 * i));
}

std::uint64_t get(std::string_view& in, unsigned bytes) {
  if (in.size() < bytes) throw std::runtime_error("the message is cut short");
  std::uint64_t value = 0;
  for (unsigned i = 0; i < bytes; ++i)
    value |= std::uint64_t{static_cast<unsigned char>(in[i])} << (8 * i);
  in.remove_prefix(bytes);
  return value;
}

void put_part(std::string& out, const Frame::Part& part, bool another_follows) {
  part.encoding.check();
  const auto flag = [](bool is_set, unsigned bit) { return is_set ? bit : 0U; };
  put(out, static_cast<std::uint16_t>(part.encoding.codec), 2, "codec");
  put(out, part.encoding.bits, 1, "bits");
  put(out, part.size, 1, "model's size");
  put(out, part.count, 7, "count of numbers");
  put(out,
      flag(part.is_change, kIsChange) | flag(part.continues, kContinues) |
          flag(part.starts_an_increment, kIncrement) | flag(another_follows, kAnotherFollows),
      1, "flags");
  if (part.encoding.detail > 0) put(out, part.encoding.detail, 8, "detail");
}

/// Returns whether it says that another follows.
bool get_part(std::string_view& in, Frame::Part& part, bool may_say_so) {
  part.encoding.codec = static_cast<Codec>(get(in, 2));
  part.encoding.bits = static_cast<int>(get(in, 1));
  part.size = static_cast<int>(get(in, 1));
  part.count = static_cast<std::int64_t>(get(in, 7));
  const std::uint64_t flags = get(in, 1);
  part.is_change = (flags & kIsChange) != 0;
  part.continues = (flags & kContinues) != 0;
  part.starts_an_increment = (flags & kIncrement) != 0;
  if (part.encoding.descriptor().has_detail)
    part.encoding.detail = static_cast<std::int64_t>(get(in, 8));
  part.encoding.check();
  if (flags >= std::uint64_t{may_say_so ? 2U : 1U} * kAnotherFollows)
    throw std::runtime_error("a part's header is damaged");
  return (flags & kAnotherFollows) != 0;
}

}  // namespace

std::string encode(const Frame& frame) {
  std::string out(kMagic);
  put(out, kWireVersion, 1, "version");
  put(out, static_cast<std::uint16_t>(frame.kind), 2, "kind");
  put(out, frame.exchange, 2, "exchange");
  put(out, frame.computed_fields, 2, "count of computed fields");
  put(out, frame.fields.size() + frame.computed_fields, 2, "count of fields");
  put(out, std::min(frame.parts.size(), kMostCountedParts), 1, "count of parts");
  for (const double field : frame.fields) put(out, std::bit_cast<std::uint64_t>(field), 8, "field");
  for (std::size_t done = 1; done <= frame.parts.size(); ++done)
    put_part(out, frame.parts[done - 1], done >= kMostCountedParts && done < frame.parts.size());
  return out;
}

Frame decode(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) throw std::runtime_error("not a Starling message");
  bytes.remove_prefix(kMagic.size());
  if (const std::uint64_t version = get(bytes, 1); version != kWireVersion)
    throw std::runtime_error(text("unknown wire format version {}", version));
  Frame frame{.kind = static_cast<MessageKind>(get(bytes, 2))};
  name_of(frame.kind);
  frame.exchange = static_cast<std::uint16_t>(get(bytes, 2));
  frame.computed_fields = get(bytes, 2);
  const std::uint64_t all_fields = get(bytes, 2);
  if (all_fields < frame.computed_fields)
    throw std::runtime_error("the message's header is damaged");
  frame.fields.resize(all_fields - frame.computed_fields);
  const std::uint64_t counted_parts = get(bytes, 1);
  for (double& field : frame.fields) field = std::bit_cast<double>(get(bytes, 8));
  for (bool another = false; frame.parts.size() < counted_parts || another;) {
    const bool is_past_the_count = frame.parts.size() + 1 >= kMostCountedParts;
    another = get_part(bytes, frame.parts.emplace_back(), is_past_the_count);
  }
  if (!bytes.empty()) throw std::runtime_error("the message has bytes after its end");
  return frame;
}

}  // namespace starling
