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
                          const at::Tensor& numbers, const Encoding& encoding, RandomKey key,
                          double absent) {
  const std::vector<double> values = Runtime::to_host(numbers);
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
    context.divergence->report(call, kUnsendable);
    return;
  }
  const Frame sent{.kind = MessageKind::kUpdate,
                   .parts = {{.encoding = encoding,
                              .count = numbers.numel(),
                              .payload = encode_payload(values, encoding, key)}}};
  numbers.copy_(
      context.runtime->from_host(decode_payload(decode(encode(sent)).parts.front(), absent)));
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
      through_real_message(context, calls[0], piece, encoding, op.key, absent);
    } else if (runtime.is_tuned() && encoding.is_uniform()) {
      quantize_on_tuned_kernels(piece, encoding);
    } else {
      apply_codec(runtime, piece, encoding, keys, absent);
    }
  }
  context.divergence->require_finite(
      calls, op.marks_absent ? received.masked_fill(received.isnan(), 0) : received, kUnsendable);
  if (!op.left_out.empty()) spread_out(received, rows, layout, op.left_out);
  return calls.results({rows});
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
