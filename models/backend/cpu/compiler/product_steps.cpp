#include <algorithm>

#include "models/backend/cpu/compiler/steps.h"
#include "sim/base/invariant.h"

namespace starling::compiler {
namespace {

/// The offsets of all the places along these axes, with the last one running fastest.
std::vector<Index> offsets_along(const View& view, const Extents& axes) {
  std::vector<Index> offsets{0};
  for (const Index axis : axes) {
    std::vector<Index> more;
    more.reserve(offsets.size() * view.sizes[axis]);
    for (const Index offset : offsets) {
      for (Index i = 0; i < view.sizes[axis]; ++i)
        more.push_back(offset + (i * view.strides[axis]));
    }
    offsets = std::move(more);
  }
  return offsets;
}

/// Nothing unless the offsets are evenly spaced.
std::optional<Index> even_stride(const std::vector<Index>& offsets) {
  const Index stride = offsets.size() > 1 ? offsets[1] : 0;
  return offsets == evenly_spaced(std::ssize(offsets), stride) ? std::optional(stride)
                                                               : std::nullopt;
}

/// The key is the size and the stride of each of its axes.
template <class T, class Make>
std::shared_ptr<const std::vector<Index>> table_of(StepContext<T>& context,
                                                   const std::vector<Index>& key,
                                                   const Make& make) {
  auto& table = context.row_tables[key];
  if (!table) table = std::make_shared<const std::vector<Index>>(make());
  return table;
}

template <class T>
std::shared_ptr<const std::vector<DepthStep>> depth_table(StepContext<T>& context, Index depth,
                                                          DepthStep stride) {
  auto& table = context.depth_tables[{depth, stride.a, stride.b}];
  if (!table) table = std::make_shared<const std::vector<DepthStep>>(evenly_spaced(depth, stride));
  return table;
}

template <class T>
class ProductStep final : public Step<T> {
 public:
  ProductStep(const Node& node, StepContext<T>& context)
      : kernels_(context.kernels), sink_(node.sink) {
    const View& a = node.inputs[0];
    const View& b = node.inputs[1];
    View c = a;
    c.sizes.back() = b.size(-1);
    c.strides = dense_strides(c.sizes, plain_order(c.axes()));
    const View& d = node.has_addend() ? node.inputs.back() : c;
    // Matrices that share their b are the rows of one.
    Extents row_axes;
    Extents batch_axes;
    for (Index axis = 0; axis < a.axes() - 2; ++axis)
      (b.strides[axis] == 0 ? row_axes : batch_axes).push_back(axis);
    row_axes.push_back(a.axes() - 2);
    const auto rows_of = [&](const View& view) {
      std::vector<Index> key;
      for (const Index axis : row_axes)
        key.insert(key.end(), {view.sizes[axis], view.strides[axis]});
      return row_tables_
          .emplace_back(table_of(context, key, [&] { return offsets_along(view, row_axes); }))
          ->data();
    };
    plan_depth(node, context);
    job_ = {.columns = b.size(-1),
            .depth = std::ssize(*steps_),
            .a_rows = rows_of(a),
            .steps = steps_->data(),
            .c_rows = rows_of(c),
            .d_rows = rows_of(d),
            .b_column = b.is_dense_along(-1) ? 1 : b.stride(-1)};
    job_.rows = std::ssize(*row_tables_.front());
    if (node.inputs.size() < 4 && a.is_dense_along(-1) && b.is_dense_along(-2) && job_.depth > 1 &&
        (job_.columns == 1 || job_.b_column != 1)) {
      const std::array strides{even_stride(*row_tables_[0]), even_stride(*row_tables_[1]),
                               even_stride(*row_tables_[2])};
      const bool are_even = std::ranges::all_of(strides, &std::optional<Index>::has_value);
      method_ =
          quickest_method(job_.rows, job_.columns, job_.depth, kernels_->lanes, are_even && !sink_);
      row_tables_.push_back(table_of(context, {job_.columns, b.stride(-1)},
                                     [&] { return evenly_spaced(job_.columns, b.stride(-1)); }));
      if (method_ == ProductMethod::kPanels && !sink_)
        by_dots_ = columns_left_to_dots(job_.columns, job_.depth, kernels_->lanes);
      if (method_ == ProductMethod::kTransposed) {
        strides_ = {*strides[0], *strides[1], *strides[2]};
        row_tables_.push_back(table_of(context, {job_.columns, padded_rows()},
                                       [&] { return evenly_spaced(job_.columns, padded_rows()); }));
        steps_ = depth_table(context, job_.depth, {1, padded_rows()});
      }
    }
    starts_ = {offsets_along(a, batch_axes), offsets_along(b, batch_axes),
               offsets_along(c, batch_axes), offsets_along(d, batch_axes)};
    a_ = context.memory->of(a);
    b_ = context.memory->of(b);
    if (!sink_) c_ = context.memory->of(node.outputs[0]);
    if (node.has_addend()) d_ = context.memory->of(d);
  }

  void run(const Frame<T>& frame, Index /*repeat*/) const override {
    Product<T> job = job_;
    job.lookahead = frame.lookahead;
    for (std::size_t matrix = 0; matrix < starts_[0].size(); ++matrix) {
      job.a = frame.at(a_) + starts_[0][matrix];
      job.b = frame.at(b_) + starts_[1][matrix];
      if (sink_) {
        write_to(*frame.sink, job);
        return;
      }
      job.c = frame.at(c_) + starts_[2][matrix];
      if (d_) job.d = frame.at(*d_) + starts_[3][matrix];
      if (method_ == ProductMethod::kTransposed) {
        compute_transposed(job, frame.scratch);
      } else {
        compute(job);
      }
    }
  }

  Index scratch() const override {
    return method_ == ProductMethod::kTransposed ? (job_.depth + job_.columns) * padded_rows() : 0;
  }

 private:
  Index padded_rows() const { return rounded_up(job_.rows, kernels_->lanes); }

  void compute_transposed(const Product<T>& job, T* room) const {
    T* const result = room + (job.depth * padded_rows());
    kernels_->transpose({job.rows, job.depth, job.a, strides_[0], {room}, padded_rows()});
    multiply(*kernels_, {.rows = job.columns,
                         .columns = job.rows,
                         .depth = job.depth,
                         .a = job.b,
                         .a_rows = row_tables_[3]->data(),
                         .b = room,
                         .steps = steps_->data(),
                         .c = result,
                         .c_rows = row_tables_[4]->data(),
                         .is_in_cache = true});
    kernels_->transpose({job.columns,
                         job.rows,
                         result,
                         padded_rows(),
                         {job.c, job.d, 1, 1},
                         strides_[1],
                         strides_[2]});
  }

  void plan_depth(const Node& node, StepContext<T>& context) {
    const auto steps_of = [&](std::size_t term) {
      return evenly_spaced(node.inputs[term].size(-1),
                           {node.inputs[term].stride(-1), node.inputs[term + 1].stride(-2)});
    };
    if (node.inputs.size() < 4) {
      steps_ = depth_table(context, node.inputs[0].size(-1),
                           {node.inputs[0].stride(-1), node.inputs[1].stride(-2)});
      return;
    }
    const auto from_first = [&](std::size_t input) {
      return (context.memory->of(node.inputs[input]).offset -
              context.memory->of(node.inputs[input % 2]).offset) /
             Index{sizeof(T)};
    };
    std::vector<DepthStep> all;
    for (std::size_t term = 0; term + 1 < node.inputs.size(); term += 2) {
      invariant(lie_alike(node.inputs[0], node.inputs[term], -1) &&
                    lie_alike(node.inputs[1], node.inputs[term + 1], -2),
                "the terms of a product differ only along their depth");
      for (const DepthStep& step : steps_of(term))
        all.push_back({from_first(term) + step.a, from_first(term + 1) + step.b});
    }
    steps_ = std::make_shared<const std::vector<DepthStep>>(std::move(all));
  }

  void compute(const Product<T>& job) const {
    if (method_ == ProductMethod::kDots) {
      kernels_->dot_products(job, {row_tables_[3]->data()});
    } else if (by_dots_ == 0) {
      multiply(*kernels_, job);
    } else {
      const Index whole = job.columns - by_dots_;
      multiply(*kernels_, job.columns_from(0, whole));
      kernels_->dot_products(job.columns_from(whole, by_dots_), {row_tables_[3]->data()});
    }
  }

  void write_to(GradientSink<T>& sink, const Product<T>& whole) const {
    const auto blend_in = [&](Product<T> job, const Blend<T>& blend) {
      job.c = blend.target;
      job.d = blend.before;
      job.c_rows = job.d_rows = job_.c_rows;
      job.alpha = blend.alpha;
      job.beta = blend.beta;
      compute(job);
    };
    if (sink.only_rounds_to_bfloat16() && method_ == ProductMethod::kPanels) {
      Product<T> job = whole;
      job.rounds_to_bfloat16 = true;
      blend_in(job, sink.blend_at(sink_->offset));
      return;
    }
    // A deep product reads b for each band, so it is made whole.
    const bool is_banded =
        sink.prefers_small_stretches() && whole.depth <= kShallowProduct && whole.b_column == 1;
    constexpr Index kFewestNumbers = 2048;
    const Index band = is_banded
                           ? rounded_up(parts_of(kFewestNumbers, whole.columns), kernels_->band)
                           : whole.rows;
    for (Index first = 0; first < whole.rows; first += band) {
      const Product<T> job = whole.rows_from(first, std::min(band, whole.rows - first));
      sink.write({sink_->offset + (first * job.columns), job.rows * job.columns},
                 [&](const auto& blend) { blend_in(job, blend); });
    }
  }

  const CpuKernels<T>* kernels_;
  std::optional<SinkPlace> sink_;
  Product<T> job_;
  ProductMethod method_ = ProductMethod::kPanels;
  Index by_dots_ = 0;               ///< The last columns, which the panels leave out.
  std::array<Index, 3> strides_{};  ///< Of the rows of a, c and d, if it is transposed.
  Address a_, b_, c_;
  std::optional<Address> d_;
  std::array<std::vector<Index>, 4> starts_;  ///< Of each matrix, in a, b, c and d.
  /// The rows of a, c and d, and where needed the columns of b and the rows of the transposed
  /// result.
  std::vector<std::shared_ptr<const std::vector<Index>>> row_tables_;
  std::shared_ptr<const std::vector<DepthStep>> steps_;
};

template <class T>
class PixelStep final : public Step<T> {
 public:
  PixelStep(const Node& node, const StepContext<T>& context)
      : kernels_(context.kernels), sink_(node.sink) {
    const View& a = node.inputs[0];
    const View& b = node.inputs[1];
    layer_ = sink_ ? PixelLayer<T>{b.size(0), a.size(0), b.size(1)}
                   : PixelLayer<T>{a.size(0), b.size(1), a.size(1)};
    other_ = context.memory->of(sink_ ? a : b);
    if (!sink_) output_ = context.memory->of(node.outputs[0]);
    if (node.has_addend()) bias_ = context.memory->of(node.inputs.back());
  }

  void run(const Frame<T>& frame, Index /*repeat*/) const override {
    PixelLayer<T> layer = layer_;
    layer.images = frame.pixels;
    layer.lookahead = frame.lookahead;
    if (!sink_) {
      static constexpr std::array<T, kMostPixelOutputs> kZeros{};
      layer.weight = frame.at(other_);
      kernels_->pixel_forward(layer, bias_ ? frame.at(*bias_) : kZeros.data(), frame.at(output_));
      return;
    }
    frame.sink->write(*sink_, [&](const auto& blend) {
      layer.weight = blend.before;
      kernels_->pixel_backward(layer, frame.at(other_), blend.alpha,
                               blend.before != nullptr ? blend.beta : 0, blend.target);
    });
  }

 private:
  const CpuKernels<T>* kernels_;
  std::optional<SinkPlace> sink_;
  PixelLayer<T> layer_{};
  Address other_, output_;  ///< The other factor is the weight, or else the errors.
  std::optional<Address> bias_;
};

}  // namespace

template <class T>
std::unique_ptr<const Step<T>> make_product_step(const Node& node, StepContext<T>& context) {
  return std::make_unique<ProductStep<T>>(node, context);
}

bool suits_pixel_layer(const Node& node, int features) {
  if (node.kind != Node::Kind::kProduct || node.inputs.size() > 3 || node.inputs[0].axes() != 2)
    return false;
  const View& images = node.inputs[node.sink ? 1 : 0];
  const View& other = node.inputs[node.sink ? 0 : 1];
  const View& last = node.inputs.back();
  const bool has_only_a_bias =
      !node.has_addend() || ((last.size(0) == 1 || last.stride(0) == 0) && last.buffer != features);
  return images.buffer == features && other.buffer != features && images.graph->is_whole(images) &&
         images.size(1) % kPixelMultiple == 0 && other.transposed().is_contiguous() &&
         other.size(node.sink ? 0 : 1) <= kMostPixelOutputs && has_only_a_bias;
}

template <class T>
std::unique_ptr<const Step<T>> make_pixel_step(const Node& node, const StepContext<T>& context) {
  return std::make_unique<PixelStep<T>>(node, context);
}

template std::unique_ptr<const Step<float>> make_product_step(const Node&, StepContext<float>&);
template std::unique_ptr<const Step<double>> make_product_step(const Node&, StepContext<double>&);
template std::unique_ptr<const Step<float>> make_pixel_step(const Node&, const StepContext<float>&);
template std::unique_ptr<const Step<double>> make_pixel_step(const Node&,
                                                             const StepContext<double>&);

}  // namespace starling::compiler
