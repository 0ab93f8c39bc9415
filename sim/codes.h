// Public API.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

// The numbers that name ops, codecs and messages. A number keeps its meaning for ever: to remove
// one, mark its row as retired. Extensions number theirs from kFirstUserCode.

namespace starling {

inline constexpr std::uint16_t kFirstUserCode = 0x8000;

/// An op states its own number and name, in models/ops/. It needs no constant here.
enum class OpCode : std::uint16_t {
  kInitialize = 1,
  kShard = 2,
  kTrain = 3,
  kGradient = 4,
  kApply = 5,
  kExtract = 6,
  kFill = 7,
  kTransmit = 8,
  kCombine = 9,
  kEvaluate = 10,
  kExport = 11,
  kGrow = 12,
  kGrowState = 13,
  kCoverage = 14,
  kDivide = 15,
  kAggregate = 16,
  kDistance = 17,
  kLoss = 18,
  kJoin = 19,
  kNoise = 20,
  kStatistics = 21,
};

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
  kMasked = 12,  ///< Whole numbers modulo 2³², under the masks of secure aggregation.
  kOpaque = 13,  ///< Bytes of which only the count is simulated, such as keys.
};

enum class MessageKind : std::uint16_t {
  kGreeting = 1,
  kRefusal = 2,
  kGradientRequest = 3,
  kGradient = 4,
  kSwapOffer = 5,
  kSwapAnswer = 6,
  kGlobalModel = 7,
  kUpdate = 8,
  kStepRequest = 9,
  kExamplesRequest = 10,
  kExamples = 11,
  kModelRequest = 12,
  kAcknowledgement = 13,
  kModel = 14,
  kLossRequest = 15,
  kLossReport = 16,
  kKeyRequest = 17,
  kPublicKeys = 18,
  kNeighboursKeys = 19,
  kSealedShares = 20,
  kUnmaskingRequest = 21,
  kOpenedShares = 22,
  kLocalTraining = 23,
  kResultRequest = 24,
};

/// The names of one family of codes.
class CodeTable {
 public:
  struct Row {
    std::uint16_t code = 0;
    std::string name;
    bool retired = false;
  };

  CodeTable(std::string family, const std::vector<Row>& rows);

  /// Refuses a code or name that is taken, even by a retired row. An extension may use a built-in
  /// name, since it may have had that name first.
  void add(Row row);
  /// Throws an error that names the code if it is unknown or retired.
  const std::string& name(std::uint16_t code) const;
  const std::vector<Row>& rows() const { return rows_; }

 private:
  std::string family_;
  std::vector<Row> rows_;
};

/// Extensions add their rows before the first run starts.
CodeTable& op_codes();
CodeTable& codec_codes();
CodeTable& message_codes();

const std::string& name_of(OpCode code);
const std::string& name_of(Codec code);
const std::string& name_of(MessageKind code);

}  // namespace starling
