#include <ATen/ATen.h>
#include <cmath>
#include "models/codec.h"
#include "models/cpu/kernels.h"
#include "models/torch/device_codecs.h"
#include "models/torch/kernels.h"

namespace starling {
namespace {

constexpr const char* kUnsendable = "its message is not finite";

/// These go through the real encoder, on the host. For one message on the CPU it is the faster way
/// to compress, and there is no device to wait for.
bool is_really_encoded(const Runtime& runtime, const Encoding& encoding) {
  return runtime.packs_messages() ||
         (!runtime.runs_in_windows() && !encoding.is_floating() && !encoding.is_uniform());
}

void through_real_message(const KernelContext& context, const OpCall& call,
                          const at::Tensor& numbers, const Encoding& encoding, RandomKey key) {
  const std::vector<double> values = Runtime::to_host(numbers);
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
    context.divergence->report(call, kUnsendable);
    return;
  }
  const Frame sent{.kind = MessageKind::kUpdate,
                   .parts = {{.encoding = encoding,
                              .count = numbers.numel(),
                              .payload = encode_payload(values, encoding, key)}}};
  numbers.copy_(context.runtime->from_host(decode_payload(decode(encode(sent)).parts.front())));
}

void quantize_on_tuned_kernels(const at::Tensor& row, const Encoding& encoding) {
  with_numbers(row, [&]<class T>(T* numbers) {
    const double scale =
        wire_scale(cpu_kernels<T>().largest_magnitude(numbers, row.numel()), encoding);
    if (!std::isfinite(scale)) throw Diverged(kUnsendable);
    if (scale > 0)
      cpu_kernels<T>().quantize(numbers, row.numel(), half_of_levels(encoding.bits), scale);
  });
}

std::vector<Outputs> transmit_kernel(const KernelContext& context, const Calls& calls) {
  const Runtime& runtime = *context.runtime;
  const auto op = calls.arguments<TransmitOp>();
  std::vector<RandomKey> keys;
  for (const TransmitOp& each : calls.all_arguments<TransmitOp>()) keys.push_back(each.key);
  const at::Tensor received = calls.writable_rows(0);
  // A sparse codec could drop the very numbers that are not finite.
  if (op.encoding.is_sparse()) context.divergence->require_finite(calls, received, kUnsendable);
  for (const auto& [offset, count, encoding] : segments(context.layout(op.size), op.encoding)) {
    const at::Tensor piece = received.narrow(1, offset, count);
    if (is_really_encoded(runtime, op.encoding)) {
      through_real_message(context, calls[0], piece, encoding, op.key);
    } else if (runtime.is_tuned() && encoding.is_uniform()) {
      quantize_on_tuned_kernels(piece, encoding);
    } else {
      apply_codec(runtime, piece, encoding, keys);
    }
  }
  context.divergence->require_finite(calls, received, kUnsendable);
  return calls.results({received});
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
  table[OpCode::kTransmit] = {transmit_kernel, transmit_kind};
}

}  // namespace starling
