// Public API.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/codes.h"

// The binary form of a message; docs/network.md gives the layout.

namespace starling {

inline constexpr std::uint8_t kWireVersion = 1;

/// How an array of numbers travels.
struct Encoding {
  Codec codec = Codec::kFloat32;
  int bits = 32;             ///< Per number.
  std::int64_t detail = 0;   ///< Numbers that a sparse codec keeps, or that share one QSGD norm.
  bool per_tensor = false;   ///< Not on the wire: each tensor then travels as a part of its own.
  bool is_rescaled = false;  ///< Not on the wire: the sender makes up for what random-k drops.

  /// Unquantized, at 16, 32 or 64 bits.
  static Encoding floating(int bits);
  /// Quantized to 1 to 32 bits, on a network whose unquantized numbers have `full_bits`.
  static Encoding uniform(int bits, int full_bits);

  bool is_floating() const { return codec <= Codec::kFloat64 || codec == Codec::kBfloat16; }
  bool is_uniform() const { return codec == Codec::kUniform || codec == Codec::kUniform64; }
  bool is_sparse() const { return codec == Codec::kTopK || codec == Codec::kRandomK; }
  bool has_detail() const { return is_sparse() || codec == Codec::kQsgd; }
  std::int64_t scale_bytes() const;
  /// The scales and indices, if any, and the packed numbers.
  std::int64_t payload_bytes(std::int64_t count) const;

  bool operator==(const Encoding&) const = default;
};

/// The bits of an index into `count` numbers.
int index_bits(std::int64_t count);

/// A message as it is on the wire.
struct Frame {
  struct Part {
    Encoding encoding;
    int size = 0;  ///< The width level of the model that the numbers belong to.
    std::int64_t count = 0;
    std::string payload;

    bool operator==(const Part&) const = default;
  };

  MessageKind kind{};
  std::uint32_t exchange = 0;  ///< Pairs a reply with its request.
  std::vector<double> fields;
  std::vector<Part> parts;

  bool operator==(const Frame&) const = default;
};

/// The bytes of a frame before its first part, and of a part before its payload.
std::int64_t header_length(std::int64_t fields);
std::int64_t part_header_length(const Encoding& encoding);
/// The length of encode(frame). It needs no payloads.
std::int64_t encoded_length(const Frame& frame);
std::int64_t payload_length(const Frame& frame);

std::string encode(const Frame& frame);
/// Throws an error that names the cause if `bytes` is not exactly one frame of this version.
Frame decode(std::string_view bytes);

/// Packs the low `bits` of each code, least significant bit first, and pads the end with zeros.
std::string pack_bits(std::span<const std::uint32_t> codes, int bits);
std::vector<std::uint32_t> unpack_bits(std::string_view bytes, std::int64_t count, int bits);

}  // namespace starling
