#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "devices/messaging/message_kind.h"
#include "models/codecs/codec.h"

namespace starling {

inline constexpr std::uint8_t kWireVersion = 1;

/// All of a message on the wire but what the data plane computes, which is the computed fields and
/// each part's payload. docs/network.md gives the layout.
struct Frame {
  struct Part {
    Encoding encoding;
    int size = 0;  ///< That of the model that the numbers belong to, or else 0.
    std::int64_t count = 0;
    bool is_change = false;
    bool continues = false;  ///< It belongs to the same vector as the part before it.
    bool starts_an_increment = false;

    bool operator==(const Part&) const = default;
  };

  MessageKind kind{};
  std::vector<double> fields;
  std::size_t computed_fields = 0;
  std::vector<Part> parts;
  /// It pairs a reply with its request. The simulated link does so by itself, and leaves it at 0.
  std::uint16_t exchange = 0;

  bool operator==(const Frame&) const = default;
};

inline constexpr std::int64_t kFieldBytes = 8;

/// The bytes of a message before its first part, and of a part before its payload.
constexpr std::int64_t header_length(std::int64_t fields) { return 12 + (kFieldBytes * fields); }
inline std::int64_t part_header_length(const Encoding& encoding) {
  return encoding.detail > 0 ? 20 : 12;
}

std::string encode(const Frame& frame);
/// Throws an error that names the cause if `bytes` is not exactly one frame of this version.
Frame decode(std::string_view bytes);

}  // namespace starling
