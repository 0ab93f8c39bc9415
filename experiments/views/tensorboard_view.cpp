#include "experiments/views/run_view.h"

#include <bit>
#include <boost/crc.hpp>

#include "experiments/views/partial_file.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

template <class Number>
std::string little_endian_bytes(Number number) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof(Number)>>(number);
  return {bytes.begin(), bytes.end()};
}

/// A message in the wire format of Protocol Buffers. Each call adds the field of that number.
class ProtoMessage {
 public:
  ProtoMessage& integer(unsigned field, std::uint64_t value) { return key(field, 0).varint(value); }
  ProtoMessage& float64(unsigned field, double value) {
    return key(field, 1).append(little_endian_bytes(value));
  }
  ProtoMessage& string(unsigned field, std::string_view value) {
    return key(field, 2).varint(value.size()).append(value);
  }
  ProtoMessage& float32(unsigned field, float value) {
    return key(field, 5).append(little_endian_bytes(value));
  }
  const std::string& bytes() const { return bytes_; }

 private:
  ProtoMessage& key(unsigned field, unsigned wire_type) { return varint((field * 8) + wire_type); }
  ProtoMessage& varint(std::uint64_t value) {
    for (; value >= 128; value /= 128) bytes_ += static_cast<char>(128 + (value % 128));
    bytes_ += static_cast<char>(value);
    return *this;
  }
  ProtoMessage& append(std::string_view more) {
    bytes_ += more;
    return *this;
  }

  std::string bytes_;
};

/// The TFRecord format follows a length, and then the data, each with its masked CRC-32C.
std::string with_masked_crc(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  const std::uint32_t masked = std::rotr<std::uint32_t>(crc.checksum(), 15) + 0xA282EAD8U;
  return bytes + little_endian_bytes(masked);
}

class TensorBoardView final : public RunView {
 public:
  TensorBoardView(const Plan& plan, OutputFolder& folder)
      : plan_(&plan), file_(folder.claim("events.out.tfevents.0.starling")) {
    write_record(ProtoMessage().string(kEventFileVersion, "brain.Event:2"));
  }

  void on_evaluation(const Evaluation& evaluation) override {
    const Totals& totals = evaluation.totals;
    const Traffic& traffic = totals.traffic;
    const TaskMetrics& metrics = plan_->evaluation.metrics;
    std::map<std::string, double> scalars{{"progress/time_s", to_seconds(totals.time)}};
    for (const auto& [tag, count] : {std::pair{"progress/round", totals.rounds},
                                     {"progress/steps", totals.steps},
                                     {"traffic/messages", traffic.messages},
                                     {"traffic/bytes_sent", traffic.bytes_sent},
                                     {"traffic/bytes_delivered", traffic.bytes_delivered},
                                     {"traffic/bytes_wasted", traffic.bytes_wasted},
                                     {"traffic/payload_bytes", traffic.payload_bytes}})
      scalars[tag] = static_cast<double>(count);
    for (const auto& [column, score] : scores_of(evaluation, metrics))
      scalars["scores/" + column] = score;
    for (std::size_t group = 0; group < evaluation.groups.size(); ++group) {
      const std::optional<Scores>& scores = evaluation.groups[group];
      if (const auto score = scores ? metrics.value(*scores, metrics.main) : std::nullopt)
        scalars[text("groups/{}/{}", plan_->evaluation.label_groups[group].first, metrics.main)] =
            *score;
    }
    write_scalars(totals.time, evaluations_++, scalars);
  }

  void on_metric(const Metric& metric) override {
    const std::string tag =
        text("metrics/{}/{}", metric.name, plan_->world.node_name(metric.device));
    const std::uint64_t step = times_logged_[tag]++;
    if (metric.value) write_scalars(metric.time, step, {{tag, *metric.value}});
  }

  void commit(const RunResult& /*result*/) override { file_.commit(); }

 private:
  // These are the numbers of the fields in TensorFlow's event.proto and summary.proto.
  static constexpr unsigned kEventWallTime = 1, kEventStep = 2, kEventFileVersion = 3;
  static constexpr unsigned kEventSummary = 5, kSummaryValue = 1, kValueTag = 1, kValueNumber = 2;

  /// TensorBoard drops a point whose step comes again, as a round or a time can, so steps count.
  void write_scalars(Time time, std::uint64_t step, const std::map<std::string, double>& scalars) {
    ProtoMessage summary;
    for (const auto& [tag, number] : scalars) {
      ProtoMessage value;
      value.string(kValueTag, tag).float32(kValueNumber, static_cast<float>(number));
      summary.string(kSummaryValue, value.bytes());
    }
    write_record(ProtoMessage()
                     .float64(kEventWallTime, to_seconds(time))
                     .integer(kEventStep, step)
                     .string(kEventSummary, summary.bytes()));
  }

  void write_record(const ProtoMessage& event) {
    file_.write(with_masked_crc(little_endian_bytes<std::uint64_t>(event.bytes().size())));
    file_.write(with_masked_crc(event.bytes()));
  }

  const Plan* plan_;
  PartialFile file_;
  std::uint64_t evaluations_ = 0;
  std::map<std::string, std::uint64_t> times_logged_;
};

}  // namespace

std::unique_ptr<RunView> make_tensorboard_view(const Plan& plan, OutputFolder& folder) {
  return std::make_unique<TensorBoardView>(plan, folder);
}

}  // namespace starling
