#include <ATen/ATen.h>
#include <cmath>
#include "models/backend/torch/kernels/kernels.h"
#include "models/codecs/builtin_codecs.h"
#include "sim/base/invariant.h"

namespace starling {
namespace {

constexpr const char* kUnsendable = "its message is not finite";

/// These go through the real encoder, on the host. For one message on the CPU that is faster than
/// LibTorch's tensor ops, and there is no device to wait for.
bool is_really_encoded(const Runtime& runtime, const Encoding& encoding) {
  return !has_tensor_form(encoding) || (!runtime.runs_in_windows() && runtime.obstacle() &&
                                        !encoding.is_floating() && !encoding.is_uniform());
}

/// Empty if the numbers are not finite.
std::optional<std::string> payload_of(const KernelContext& context, const OpCall& call,
                                      const at::Tensor& numbers, const Encoding& encoding,
                                      RandomKey key) {
  const std::vector<double> values = Runtime::to_host(numbers);
  if (std::ranges::all_of(values, [](double value) { return std::isfinite(value); }))
    return encode_payload(values, encoding, key);
  context.divergence->report(call, kUnsendable);
  return std::nullopt;
}

std::vector<at::Tensor> blocks_that_travel(const at::Tensor& rows, const Layout& layout,
                                           const ParameterSet& left_out) {
  std::vector<at::Tensor> views;
  for (int place = 0; place < std::ssize(layout.blocks); ++place) {
    const Block& block = layout.blocks[place];
    if (!left_out.contains(place)) views.push_back(rows.narrow(1, block.offset, block.count()));
  }
  return views;
}

/// Puts the numbers that travelled back in their places, with zeros for the others.
void spread_out(const at::Tensor& received, const at::Tensor& rows, const Layout& layout,
                const ParameterSet& left_out) {
  rows.zero_();
  std::int64_t offset = 0;
  for (const at::Tensor& block : blocks_that_travel(rows, layout, left_out)) {
    block.copy_(received.narrow(1, offset, block.size(1)));
    offset += block.size(1);
  }
}

void require_finite_arrivals(const KernelContext& context, const Calls& calls,
                             const at::Tensor& received, bool marks_absent) {
  context.divergence->require_finite(
      calls, marks_absent ? received.masked_fill(received.isnan(), 0) : received, kUnsendable);
}

std::vector<Outputs> transmit_kernel(const KernelContext& context, const Calls& calls) {
  const Runtime& runtime = *context.runtime;
  const auto op = calls.arguments<TransmitOp>();
  std::vector<RandomKey> keys;
  for (const TransmitOp& each : calls.all_arguments<TransmitOp>()) keys.push_back(each.key);
  const Layout& layout = context.layout(op.size);
  const at::Tensor rows = calls.writable_rows(0);
  const at::Tensor received =
      op.left_out.empty() ? rows : at::cat(blocks_that_travel(rows, layout, op.left_out), 1);
  // A sparse codec could drop the very numbers that are not finite.
  if (op.encoding.is_sparse()) context.divergence->require_finite(calls, received, kUnsendable);
  const double absent = op.marks_absent ? NAN : 0;
  for (const auto& [offset, count, encoding] : segments(layout, op.encoding, op.left_out)) {
    const at::Tensor piece = received.narrow(1, offset, count);
    if (is_really_encoded(runtime, op.encoding)) {
      if (const auto payload = payload_of(context, calls[0], piece, encoding, op.key))
        piece.copy_(runtime.from_host(decode_payload(*payload, count, encoding, absent)));
    } else if (!runtime.obstacle()) {
      const at::Tensor wide = runtime.for_training(piece);
      apply_tuned_codec(runtime, wide, encoding, op.key, absent);
      if (!wide.is_same(piece)) piece.copy_(wide);
    } else {
      apply_codec(runtime, piece, encoding, keys, absent);
    }
  }
  // What a sparse codec keeps can overflow only where it is rounded to fewer bits.
  if (!op.encoding.is_sparse() ||
      op.encoding.bits < 8 * std::max<std::int64_t>(rows.element_size(), 4))
    require_finite_arrivals(context, calls, received, op.marks_absent);
  if (!op.left_out.empty()) spread_out(received, rows, layout, op.left_out);
  return calls.results({rows});
}

/// Each example's features, and then its targets or else its label in two bytes.
std::string bytes_of_examples(const Dataset& data, const ExampleIds& ids) {
  const Split& train = data.train;
  const std::int64_t features = data.shape.numbers();
  std::string bytes;
  const auto append = [&](auto items) {
    bytes.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
  };
  for (const ExampleId id : ids) {
    const std::int64_t first = train.windows.first_number(id, features);
    if (train.pixels.empty()) {
      append(train.numbers.subspan(first, features));
    } else {
      append(train.pixels.subspan(first, features));
    }
    if (data.targets_each > 0) {
      append(std::span(train.targets)
                 .subspan(train.windows.first_target(id, data.targets_each), data.targets_each));
    } else {
      append(std::as_bytes(std::span(&train.labels[id], 1)).first(2));
    }
  }
  return bytes;
}

at::Tensor weights_in(const KernelContext& context, const Calls& calls, const Payload& payload,
                      std::string_view bytes, bool marks_absent) {
  std::vector<double> numbers;
  for (const auto& [offset, count, encoding] : payload.segments) {
    const std::int64_t length = encoding.payload_bytes(count);
    std::ranges::copy(
        decode_payload(bytes.substr(0, length), count, encoding, marks_absent ? NAN : 0),
        std::back_inserter(numbers));
    bytes.remove_prefix(length);
  }
  const bool are_whole = payload.segments.front().encoding.codec == Codec::kMasked;
  at::Tensor received = (are_whole ? context.runtime->upload(numbers, at::kLong)
                                   : context.runtime->from_host(numbers))
                            .view({1, -1});
  if (!are_whole) require_finite_arrivals(context, calls, received, marks_absent);
  return received;
}

std::string bytes_of_weights(const KernelContext& context, const Calls& calls, const EncodeOp& op) {
  const at::Tensor row = at::cat(
      blocks_that_travel(calls.rows(0), context.layout(op.payload.size), op.payload.left_out), 1);
  std::string bytes;
  for (const auto& [offset, count, encoding] : op.payload.segments) {
    bytes += payload_of(context, calls[0], row.narrow(1, offset, count), encoding, op.key)
                 .value_or(std::string(encoding.payload_bytes(count), 0));
  }
  weights_in(context, calls, op.payload, bytes, false);  // An overflow is the sender's fault.
  return bytes;
}

std::vector<Outputs> encode_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<EncodeOp>();
  std::string bytes;
  if (op.payload.content == Payload::Content::kWeights) {
    bytes = bytes_of_weights(context, calls, op);
  } else if (op.payload.content == Payload::Content::kNumber) {
    bytes = encode_payload(std::span(calls.input<std::vector<double>>(0)).first(1),
                           Encoding::floating(64));
  } else {
    bytes = bytes_of_examples(*context.problem->data, calls.input<SharedExamples>(0)->ids);
  }
  invariant(std::ssize(bytes) == op.payload.bytes, "a payload has the length that was counted");
  return only_output(at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte).clone());
}

std::vector<Outputs> decode_kernel(const KernelContext& context, const Calls& calls) {
  const auto [payload, marks_absent] = calls.arguments<DecodeOp>();
  const at::Tensor on_host = calls.input(0).cpu();
  std::string_view bytes(static_cast<const char*>(on_host.const_data_ptr()), on_host.nbytes());
  if (payload.content == Payload::Content::kNumber)
    return {{decode_payload(bytes, 1, Encoding::floating(64))}};
  if (payload.content == Payload::Content::kExamples) {
    const SharedExamples& examples = calls.input<SharedExamples>(1);
    invariant(bytes == bytes_of_examples(*context.problem->data, examples->ids),
              "the examples that arrive are those that were sent");
    return {{examples}};
  }
  const at::Tensor received = weights_in(context, calls, payload, bytes, marks_absent);
  const Layout& layout = context.layout(payload.size);
  const at::Tensor row = at::empty({1, layout.count}, received.options());
  spread_out(received, row, layout, payload.left_out);
  return calls.results({row});
}

Batching::Kind transmit_kind(const KernelContext& context, const Op& given) {
  auto op = given.arguments.as<TransmitOp>();
  if (is_really_encoded(*context.runtime, op.encoding)) return {};
  op.key = 0;
  // QSGD's draws are made of 64-bit words.
  const std::int64_t copies = op.encoding.codec == Codec::kQsgd ? 24 : 8;
  return context.kind_holding(op, copies * context.layout(op.size).count);
}

}  // namespace

void add_message_kernels(std::map<OpCode, Kernel>& table) {
  table[TransmitOp::kOp.code] = {transmit_kernel, transmit_kind};
  table[EncodeOp::kOp.code] = {encode_kernel};
  table[DecodeOp::kOp.code] = {decode_kernel};
}

}  // namespace starling
