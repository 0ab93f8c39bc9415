// Public API.
#pragma once

#include "models/ops/handles.h"
#include "models/spec/segments.h"
#include "sim/base/random.h"

namespace starling {

/// (numbers) -> the numbers that a receiver decodes
struct TransmitOp {
  static constexpr OpName kOp{OpCode{8}, "transmit"};
  int size = 0;
  Encoding encoding;
  RandomKey key = 0;
  ParameterSet left_out;
  bool marks_absent = false;  ///< What a sparse codec drops arrives as NaN, and not as zero.
};

/// (numbers that a sparse codec sent, own) -> the same, with one's own for those that are absent
struct CompleteOp {
  static constexpr OpName kOp{OpCode{31}, "complete"};
  static constexpr bool kMovesStatistics = true;

  auto operator()(const auto& arrived, const auto& own) const {
    return own.where(arrived.isnan(), arrived);
  }
};

inline bool arrives_unchanged(const Weights& numbers, const Encoding& encoding,
                              const ParameterSet& left_out) {
  return encoding.codec == Codec::kMasked ||
         (encoding.is_wide_float() && encoding.bits >= numbers.space->number_bits &&
          left_out.empty());
}

/// What the receiver has after `numbers` travel in `encoding`. Those left out arrive as zeros.
inline Weights transmit(const Weights& numbers, const Encoding& encoding, RandomKey key = 0,
                        const ParameterSet& left_out = {}, bool marks_absent = false) {
  if (arrives_unchanged(numbers, encoding, left_out)) return numbers;
  return apply_op(TransmitOp{numbers.size, encoding, key, left_out, marks_absent}, numbers);
}

/// What a stretch of a message's bytes holds.
struct Payload {
  enum class Content : std::uint8_t { kWeights, kNumber, kExamples };

  Content content{};
  std::int64_t bytes = 0;
  // These three are for weights.
  int size = 0;
  ParameterSet left_out;
  std::vector<Segment> segments;
};

/// (weights, a number or examples) -> bytes. It and the next are the two halves of a TransmitOp.
struct EncodeOp {
  static constexpr OpName kOp{OpCode{33}, "encode"};
  Payload payload;
  RandomKey key = 0;
};

/// (bytes) -> weights or a number. Examples are held as places in the data set, so for those it is
/// (bytes, examples) -> the examples, if the bytes are theirs.
struct DecodeOp {
  static constexpr OpName kOp{OpCode{34}, "decode"};
  Payload payload;
  bool marks_absent = false;
};

using TransmissionOps = OpList<TransmitOp, CompleteOp, EncodeOp, DecodeOp>;

}  // namespace starling
