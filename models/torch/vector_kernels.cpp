#include <ATen/ops/zeros.h>

#include <cmath>

#include "models/codec.h"
#include "models/cpu/kernels.h"
#include "models/torch/kernels.h"

namespace starling {
namespace {

std::vector<std::int64_t> places_of(const KernelContext& context, const SubModel& cut) {
  const Architecture& architecture = context.problem->architecture;
  return places_in(architecture.at(cut.whole_size), kept_units(architecture, cut));
}

Outputs extract(const KernelContext& context, OpCall& call) {
  const std::vector<std::int64_t> places = places_of(context, call.arguments->as<ExtractOp>().cut);
  return {input(call, 0).index_select(0, context.runtime->view<std::int64_t>(places))};
}

Outputs fill(const KernelContext& context, OpCall& call) {
  const auto op = call.arguments->as<FillOp>();
  const std::vector<std::int64_t> places = places_of(context, op.cut);
  const std::int64_t count = context.problem->architecture.at(op.cut.whole_size).count;
  const at::Tensor whole = call.inputs.size() > 1
                               ? input(call, 1).view(-1).narrow(0, 0, count).mul(op.scale)
                               : at::zeros({count}, context.runtime->options());
  return {whole.scatter_(0, context.runtime->view<std::int64_t>(places), input(call, 0))};
}

Outputs combine(const KernelContext& /*context*/, OpCall& call) {
  const std::vector<double> coefficients = call.arguments->as<CombineOp>().coefficients;
  const at::Tensor sum = call.inputs[0].owned ? input(call, 0).mul_(coefficients[0])
                                              : input(call, 0).mul(coefficients[0]);
  for (std::size_t i = 1; i < coefficients.size(); ++i) sum.add_(input(call, i), coefficients[i]);
  return {sum};
}

at::Tensor through_real_message(const Runtime& runtime, const at::Tensor& numbers,
                                const Encoding& encoding) {
  const Frame sent{.kind = MessageKind::kUpdate,
                   .parts = {{.encoding = encoding,
                              .count = numbers.numel(),
                              .payload = encode_payload(Runtime::to_host(numbers), encoding)}}};
  return runtime.from_host(decode_payload(decode(encode(sent)).parts.front()));
}

at::Tensor quantized(const Runtime& runtime, const OpCall& call, int bits, double scale) {
  if (scale == 0) return writable_input(call, 0).zero_();
  const double half = half_of_levels(bits);
  if (!runtime.is_tuned()) {
    const at::Tensor levels = input(call, 0).to(at::kDouble).mul(half).div_(scale).floor_();
    return levels.add_(0.5).mul_(scale / half).to(runtime.options());
  }
  at::Tensor result = writable_input(call, 0);
  with_numbers(result, [&]<class T>(T* numbers) {
    cpu_kernels<T>().quantize(numbers, result.numel(), half, scale);
  });
  return result;
}

Outputs transmit(const KernelContext& context, OpCall& call) {
  const Encoding encoding = call.arguments->as<TransmitOp>().encoding;
  const Runtime& runtime = *context.runtime;
  const double scale = wire_scale(runtime.largest_magnitude(input(call, 0)), encoding);
  if (!std::isfinite(scale) && encoding.bits < 64) throw Diverged("its message is not finite");
  at::Tensor received;
  if (runtime.packs_messages()) {
    received = through_real_message(runtime, input(call, 0), encoding);
  } else if (encoding.is_quantized()) {
    received = quantized(runtime, call, encoding.bits, scale);
  } else {
    received = writable_input(call, 0);
    if (encoding.bits < 64) received = received.to(at::kFloat);
    if (encoding.bits < 32) received = received.to(at::kHalf);
    received = received.to(runtime.options());
  }
  if (encoding.codec == Codec::kFloat16) context.require_finite(received, "float16 message");
  return {received};
}

}  // namespace

void add_vector_kernels(KernelTable& table) {
  table[OpCode::kExtract] = extract;
  table[OpCode::kFill] = fill;
  table[OpCode::kCombine] = combine;
  table[OpCode::kTransmit] = transmit;
  table[OpCode::kExport] = [](const KernelContext&, OpCall& call) {
    return Outputs{Runtime::to_host(input(call, 0))};
  };
}

}  // namespace starling
