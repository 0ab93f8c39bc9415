#include "models/backend/cpu/compiler/image_operations.h"
#include "models/backend/torch/tracing/lowerings.h"

// Matrix products and convolutions.

namespace starling::compiler {
namespace {

/// A vector on the right counts as a column.
View times_matrix_or_vector(const View& left, const View& right) {
  if (right.axes() > 1) return product(left, right);
  return product(left, right.unsqueezed(1)).squeezed(1);
}

/// beta self + alpha a b, where a beta of 0 ignores what self holds.
View added_product(const Call& call) {
  const View made = times_matrix_or_vector(call[1], call[2]) * call.number(4);
  return call.number(3) == 0 ? made : made + (call[0] * call.number(3));
}

/// A convolution along one axis or two. One that is transposed is the gradient of a plain one, from
/// its output to its input.
class ConvolutionCall {
 public:
  /// From `first` on, the arguments are the stride, the padding, and so on.
  ConvolutionCall(const Call& call, const at::Tensor& input, const at::Tensor& filters,
                  std::size_t first)
      : is_a_line_(input.dim() == 3), is_transposed_(call.flag(first + 3)) {
    SlidingWindow window;
    const auto pair = [&](const Extents& given, Index if_absent) {
      return SlidingWindow::Pair{is_a_line_ ? if_absent : given.front(), given.back()};
    };
    window.size = pair(extents_of(filters.sizes().slice(2)), 1);
    window.stride = pair(call.wholes(first), 1);
    window.padding = pair(call.wholes(first + 1), 0);
    window.dilation = pair(call.wholes(first + 2), 1);
    const Index groups = call.whole(first + 5);
    const Extents given =
        as_images(call.recorder.graph.literal(0, extents_of(input.sizes()))).sizes;
    Extents made{given[0], is_transposed_ ? filters.size(1) * groups : filters.size(0)};
    for (const std::size_t axis : {0, 1}) {
      const Index lost = window.span(axis) - (2 * window.padding[axis]);
      const Index length = given[axis + 2];
      TORCH_CHECK(is_transposed_ || length >= lost, "a filter is larger than its input");
      made.push_back(is_transposed_ ? ((length - 1) * window.stride[axis]) + lost +
                                          pair(call.wholes(first + 4), 0)[axis]
                                    : ((length - lost) / window.stride[axis]) + 1);
    }
    TORCH_CHECK(given[1] == (is_transposed_ ? filters.size(0) : filters.size(1) * groups),
                "filters have other channels than their input");
    shape_ = convolution_shape(is_transposed_ ? made : given, is_transposed_ ? given : made, window,
                               groups);
    const Index lanes = call.recorder.type() == at::kDouble ? cpu_kernels<double>().lanes
                                                            : cpu_kernels<float>().lanes;
    shape_.has_examples_last =
        !is_transposed_ &&
        suits_examples_last(shape_, has_examples_last(as_images(call.recorder.read(input))), lanes);
  }

  static bool takes(const at::Tensor& input) { return input.dim() == 3 || input.dim() == 4; }

  View output(const View& input, const View& filters, const std::optional<View>& bias) const {
    if (!is_transposed_)
      return as_given(convolve(shape_, as_images(input), as_images(filters), bias));
    const View made = gradient_of_images(shape_, as_images(input), as_images(filters));
    return as_given(bias ? made + bias->unsqueezed(1).unsqueezed(2) : made);
  }
  View input_gradient(const View& errors, const View& filters) const {
    return as_given(is_transposed_
                        ? convolve(shape_, as_images(errors), as_images(filters), {})
                        : gradient_of_images(shape_, as_images(errors), as_images(filters)));
  }
  View filter_gradient(const View& input, const View& errors) const {
    return as_given(gradient_of_filters(shape_, as_images(is_transposed_ ? errors : input),
                                        as_images(is_transposed_ ? input : errors)));
  }
  View bias_gradient(const View& errors) const {
    return sum(as_images(errors), {0, 2, 3}).reshaped({errors.size(1)}).value();
  }

 private:
  View as_images(const View& view) const { return is_a_line_ ? view.unsqueezed(2) : view; }
  View as_given(const View& images) const { return is_a_line_ ? images.squeezed(2) : images; }

  bool is_a_line_, is_transposed_;
  ConvolutionShape shape_;
};

Results convolution(const Call& call) {
  if (!ConvolutionCall::takes(call.tensor(0))) return {};
  return {ConvolutionCall(call, call.tensor(0), call.tensor(1), 3)
              .output(call[0], call[1], call.optional(2))};
}

Results convolution_backward(const Call& call) {
  if (!ConvolutionCall::takes(call.tensor(1))) return {};
  const ConvolutionCall layer(call, call.tensor(1), call.tensor(2), 4);
  Results gradients(3);
  // The input's comes last, since the next layer wants it in the cache.
  if (call.wants(2)) {
    const bool is_centred =
        call.recorder.sums_to_zero_by_channel.find(as_channels(call[0])) != nullptr;
    gradients[2] = is_centred ? call.recorder.graph.literal(0, {call[0].size(1)})
                              : layer.bias_gradient(call[0]);
  }
  if (call.wants(1)) gradients[1] = layer.filter_gradient(call[1], call[0]);
  if (call.wants(0)) gradients[0] = layer.input_gradient(call[0], call[2]);
  return gradients;
}

}  // namespace

void add_layers(Lowerings& table) {
  table.formula({"mm", "bmm", "mv"},
                [](const Call& c) { return times_matrix_or_vector(c[0], c[1]); });
  table.formula({"addmm", "baddbmm", "addmv"}, added_product);
  table.formula({"dot"}, [](const Call& c) { return sum(c[0] * c[1], {0}).squeezed(0); });
  table.add({"convolution"}, convolution);
  table.add({"convolution_backward"}, convolution_backward);
}

}  // namespace starling::compiler
