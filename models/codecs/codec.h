// Public API.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "sim/base/code_table.h"
#include "sim/base/random.h"

namespace starling {

/// The code of a codec. Those of plug-ins follow from their names.
enum class Codec : std::uint16_t {
  kFloat16 = 1,
  kFloat32 = 2,
  kFloat64 = 3,
  kUniform = 4,    ///< Evenly spaced levels with a float32 scale.
  kUniform64 = 5,  ///< The same with a float64 scale.
  kBfloat16 = 6,
  kQsgd = 7,
  kTopK = 8,
  kRandomK = 9,
  kSign = 10,
  kExamples = 11,
  kMasked = 12,  ///< Whole numbers modulo 2³².
  kOpaque = 13,  ///< Bytes of which only the count is simulated, such as keys.
};

struct CodecDescriptor;

/// How an array of numbers travels.
struct Encoding {
  Codec codec = Codec::kFloat32;
  int bits = 32;             ///< Per number.
  std::int64_t detail = 0;   ///< Numbers that a sparse codec keeps, or that share one QSGD norm.
  bool per_tensor = false;   ///< Not on the wire: each tensor then travels as a part of its own.
  bool is_rescaled = false;  ///< Not on the wire: the sender makes up for what random-k drops.

  /// Unquantized, at 16, 32 or 64 bits.
  static Encoding floating(int bits) {
    return {bits == 16 ? Codec::kFloat16 : (bits == 64 ? Codec::kFloat64 : Codec::kFloat32), bits};
  }
  /// Quantized to 1 to 32 bits, on a network whose unquantized numbers have `full_bits`.
  static Encoding uniform(int bits, int full_bits);

  const CodecDescriptor& descriptor() const;
  bool is_wide_float() const { return codec == Codec::kFloat32 || codec == Codec::kFloat64; }
  bool is_floating() const { return codec <= Codec::kFloat64 || codec == Codec::kBfloat16; }
  bool is_uniform() const { return codec == Codec::kUniform || codec == Codec::kUniform64; }
  bool is_sparse() const;
  std::int64_t payload_bytes(std::int64_t count) const;
  /// Throws if its codec is unknown, or cannot have these bits or this detail.
  void check() const;

  bool operator==(const Encoding&) const = default;
};

/// All that Starling knows of one codec. The functions are pure, and run on any thread.
struct CodecDescriptor {
  Codec code{};
  std::string name;
  /// The length of the payload of `count` numbers. It cannot depend on their values, since a
  /// message's time is worked out before they are computed.
  std::function<std::int64_t(std::int64_t count, const Encoding&)> payload_bytes;
  /// The numbers are finite.
  std::function<std::string(std::span<const double> numbers, const Encoding&, Random)> encode;
  /// A sparse codec leaves alone the numbers that it did not send.
  std::function<void(std::string_view payload, const Encoding&, std::span<double> numbers)> decode;

  int least_bits = 1;
  int most_bits = 64;
  bool has_detail = false;  ///< Its Encoding's `detail` is above 0, and travels in 8 more bytes.
  bool draws = true;        ///< Each message gets a random stream of its own.
  /// It sends only `detail` of the numbers, at the network's precision. See Compression::share.
  bool is_sparse = false;
  /// It leaves nothing of a model, so it takes only changes, and feeds its errors back by default.
  bool takes_only_changes = false;
  bool prefers_changes = false;  ///< A server sends changes through it, where that is possible.
  /// Feeding errors back is stable only if a message loses less than it holds. This gives the
  /// factor, at most 1, by which `count` numbers must first be multiplied for that to hold.
  std::function<double(std::int64_t count, const Encoding&)> contraction;
};

CodeTable<CodecDescriptor>& codec_table();
inline const std::string& name_of(Codec code) { return codec_table().at(code).name; }

inline const CodecDescriptor& Encoding::descriptor() const { return codec_table().at(codec); }
inline bool Encoding::is_sparse() const { return !is_floating() && descriptor().is_sparse; }
inline std::int64_t Encoding::payload_bytes(std::int64_t count) const {
  return is_floating() ? count * bits / 8 : descriptor().payload_bytes(count, *this);
}

/// Throws if the codec gives another length than it has announced.
std::string encode_payload(std::span<const double> numbers, const Encoding& encoding,
                           RandomKey key = 0);
/// The numbers that a sparse codec did not send become `absent`.
std::vector<double> decode_payload(std::string_view payload, std::int64_t count,
                                   const Encoding& encoding, double absent = 0);

/// Packs the low `bits` of each code, least significant bit first, and pads the end with zeros.
std::string pack_bits(std::span<const std::uint32_t> codes, int bits);
std::vector<std::uint32_t> unpack_bits(std::string_view bytes, std::int64_t count, int bits);
constexpr std::int64_t packed_bytes(std::int64_t count, int bits) {
  return ((count * bits) + 7) / 8;
}

/// How many of `count` numbers a sparse codec keeps.
std::int64_t kept_count(double share, std::int64_t count);

}  // namespace starling
