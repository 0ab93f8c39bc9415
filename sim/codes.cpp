#include "sim/codes.h"

#include <stdexcept>
#include <utility>

#include "sim/text/strings.h"

namespace starling {
namespace {

template <class Code>
CodeTable::Row row(Code code, const char* name) {
  return {.code = static_cast<std::uint16_t>(code), .name = name};
}

}  // namespace

CodeTable& op_codes() {
  static CodeTable table("op", {});
  return table;
}

CodeTable& codec_codes() {
  using enum Codec;
  static CodeTable table("codec", {
                                      row(kFloat16, "float16"),
                                      row(kFloat32, "float32"),
                                      row(kFloat64, "float64"),
                                      row(kUniform, "uniform"),
                                      row(kUniform64, "uniform64"),
                                      row(kBfloat16, "bfloat16"),
                                      row(kQsgd, "qsgd"),
                                      row(kTopK, "top-k"),
                                      row(kRandomK, "random-k"),
                                      row(kSign, "sign"),
                                      row(kExamples, "examples"),
                                      row(kMasked, "masked"),
                                      row(kOpaque, "opaque"),
                                  });
  return table;
}

CodeTable& message_codes() {
  using enum MessageKind;
  static CodeTable table("message", {
                                        row(kGreeting, "greeting"),
                                        row(kRefusal, "refusal"),
                                        row(kGradientRequest, "gradient_request"),
                                        row(kGradient, "gradient"),
                                        row(kSwapOffer, "swap_offer"),
                                        row(kSwapAnswer, "swap_answer"),
                                        row(kGlobalModel, "global_model"),
                                        row(kUpdate, "update"),
                                        row(kStepRequest, "step_request"),
                                        row(kExamplesRequest, "examples_request"),
                                        row(kExamples, "examples"),
                                        row(kModelRequest, "model_request"),
                                        row(kAcknowledgement, "acknowledgement"),
                                        row(kModel, "model"),
                                        row(kLossRequest, "loss_request"),
                                        row(kLossReport, "loss_report"),
                                        row(kKeyRequest, "key_request"),
                                        row(kPublicKeys, "public_keys"),
                                        row(kNeighboursKeys, "neighbours_keys"),
                                        row(kSealedShares, "sealed_shares"),
                                        row(kUnmaskingRequest, "unmasking_request"),
                                        row(kOpenedShares, "opened_shares"),
                                        row(kLocalTraining, "local_training"),
                                        row(kResultRequest, "result_request"),
                                    });
  return table;
}

CodeTable::CodeTable(std::string family, const std::vector<Row>& rows)
    : family_(std::move(family)) {
  for (const Row& row : rows) add(row);
}

void CodeTable::add(Row row) {
  for (const Row& taken : rows_) {
    const bool same_owner = (taken.code < kFirstUserCode) == (row.code < kFirstUserCode);
    if (taken.code == row.code || (same_owner && taken.name == row.name)) {
      throw std::invalid_argument(text("{} code {} ({}) clashes with code {} ({})", family_,
                                       row.code, row.name, taken.code, taken.name));
    }
  }
  rows_.push_back(std::move(row));
}

const std::string& CodeTable::name(std::uint16_t code) const {
  for (const Row& row : rows_) {
    if (row.code != code) continue;
    if (!row.retired) return row.name;
    throw std::runtime_error(text("{} code {} ({}) is retired", family_, code, row.name));
  }
  throw std::runtime_error(text("unknown {} code {}", family_, code));
}

const std::string& name_of(OpCode code) {
  return op_codes().name(static_cast<std::uint16_t>(code));
}
const std::string& name_of(Codec code) {
  return codec_codes().name(static_cast<std::uint16_t>(code));
}
const std::string& name_of(MessageKind code) {
  return message_codes().name(static_cast<std::uint16_t>(code));
}

}  // namespace starling
