#include <ATen/ATen.h>
#include <cmath>
#include "models/codec.h"
#include "models/cpu/kernels.h"
#include "models/torch/kernels.h"

namespace starling {
namespace {

constexpr const char* kUnsendable = "its message is not finite";

/// Tests show that these give what decoding their encoding would. The others are always encoded.
bool has_shortcut(const Runtime& runtime, const Encoding& encoding) {
  return !runtime.packs_messages() && (encoding.is_floating() || encoding.is_uniform());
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

void quantize_rows(const Runtime& runtime, const at::Tensor& rows, const Encoding& encoding) {
  const double half = half_of_levels(encoding.bits);
  if (runtime.is_tuned()) {
    with_numbers(rows, [&]<class T>(T* numbers) {
      const double scale =
          wire_scale(cpu_kernels<T>().largest_magnitude(numbers, rows.numel()), encoding);
      if (!std::isfinite(scale)) throw Diverged(kUnsendable);
      if (scale > 0) cpu_kernels<T>().quantize(numbers, rows.numel(), half, scale);
    });
    return;
  }
  at::Tensor scale = rows.abs().amax(1, /*keepdim=*/true).to(at::kDouble);
  if (encoding.scale_bytes() == 4 && rows.scalar_type() == at::kDouble) {  // As wire_scale().
    const at::Tensor narrow = scale.to(at::kFloat);
    scale =
        at::where(narrow >= scale, narrow,
                  narrow.nextafter(at::full_like(narrow, std::numeric_limits<float>::infinity())))
            .to(at::kDouble);
  }
  const at::Tensor levels = rows.to(at::kDouble).mul(half).div_(scale).floor_();
  rows.copy_(
      levels.add_(0.5).mul_(scale / at::full_like(scale, half)).masked_fill_(scale.eq(0), 0));
}

std::vector<Outputs> transmit_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<TransmitOp>();
  const at::Tensor received = calls.writable_rows(0);
  for (const auto& [offset, count, encoding] : segments(context.layout(op.size), op.encoding)) {
    const at::Tensor piece = received.narrow(1, offset, count);
    if (!has_shortcut(*context.runtime, op.encoding)) {
      through_real_message(context, calls[0], piece, encoding, op.key);
    } else if (encoding.is_uniform()) {
      quantize_rows(*context.runtime, piece, encoding);
    } else if (encoding.bits < 64) {
      const at::ScalarType narrow = encoding.codec == Codec::kBfloat16 ? at::kBFloat16 : at::kHalf;
      piece.copy_(piece.to(at::kFloat).to(encoding.bits == 16 ? narrow : at::kFloat));
    }
  }
  context.divergence->require_finite(calls, received, kUnsendable);
  return calls.results({received});
}

}  // namespace

void add_message_kernels(std::map<OpCode, Kernel>& table) {
  table[OpCode::kTransmit] = {transmit_kernel,
                              [](const KernelContext& context, const OpArguments& arguments) {
                                auto op = arguments.as<TransmitOp>();
                                op.key = 0;
                                return has_shortcut(*context.runtime, op.encoding)
                                           ? kind_holding(op, 6 * context.layout(op.size).count)
                                           : Batching::Kind{};
                              }};
}

}  // namespace starling
