#include "models/backend/cpu/compiler/steps.h"

#include <algorithm>
#include <stdexcept>

#include "models/keyed_streams.h"
#include "sim/io/strings.h"

namespace starling::compiler {

/// The addresses of a node's inputs, or of its outputs.
class Places {
 public:
  Places(const std::vector<View>& views, const MemoryPlan& memory) {
    for (const View& view : views) addresses_.push_back(memory.of(view));
  }

  std::size_t size() const { return addresses_.size(); }
  /// Null if the node has no such view.
  template <class T>
  T* at(std::size_t place, const Frame<T>& frame, Index repeat) const {
    return place < size() ? frame.at(addresses_[place], repeat) : nullptr;
  }
  template <class T>
  boost::container::small_vector<void*, 8> all(const Frame<T>& frame, Index repeat) const {
    boost::container::small_vector<void*, 8> pointers;
    for (const Address& address : addresses_) pointers.push_back(frame.at(address, repeat));
    return pointers;
  }

 private:
  std::vector<Address> addresses_;
};

namespace {

template <class T, class Body>
class StepOf final : public Step<T> {
 public:
  StepOf(Body body, Index scratch) : body_(std::move(body)), scratch_(scratch) {}
  void run(const Frame<T>& frame, Index repeat) const override { body_(frame, repeat); }
  Index scratch() const override { return scratch_; }

 private:
  Body body_;
  Index scratch_;
};

template <class T, class Body>
std::unique_ptr<const Step<T>> step_of(Body body, Index scratch = 0) {
  return std::make_unique<StepOf<T, Body>>(std::move(body), scratch);
}

/// target = beta before
template <class T>
void blend_zeros(const CpuKernels<T>& kernels, const Blend<T>& blend, Index count) {
  if (blend.before == nullptr) {
    std::fill_n(blend.target, count, 0);
  } else if (!blend.only_adds()) {
    kernels.mix(blend.beta, blend.before, 0, blend.before, count, blend.target);
  }
}

/// Has `make` write to the sink, if the node has one, and otherwise to its output.
template <class T, class Make>
void deliver(const Frame<T>& frame, const std::optional<SinkPlace>& sink, T* output,
             const Make& make) {
  if (sink) {
    frame.sink->write(*sink, make);
  } else {
    make(Blend<T>{output});
  }
}

template <class T>
class StepMaker {
 public:
  using Made = std::unique_ptr<const Step<T>>;

  StepMaker(const Node& node, const StepContext<T>& context)
      : node_(&node),
        kernels_(context.kernels),
        in_(node.inputs, *context.memory),
        out_(node.outputs, *context.memory) {}

  Made convolution() const {
    const auto& [role, shape] = std::get<Node::OfConvolution>(node_->detail);
    auto method = Convolution<T>::make(role, shape, *kernels_);
    const Index scratch = method->scratch();
    return step_of<T>(
        [in = in_, out = out_, sink = node_->sink, method = std::move(method)](
            const Frame<T>& frame, Index repeat) {
          deliver(frame, sink, out.at(0, frame, repeat), [&](const Blend<T>& blend) {
            method->run({in.at(0, frame, repeat), in.at(1, frame, repeat), in.at(2, frame, repeat),
                         blend, frame.scratch});
          });
        },
        scratch);
  }

  Made pool() const {
    return step_of<T>([in = in_, out = out_, pooling = std::get<Node::OfPool>(node_->detail),
                       is_forward = node_->kind == Node::Kind::kPool,
                       &kernels = kernels_->images](const Frame<T>& frame, Index repeat) {
      if (is_forward) {
        kernels.pool(*pooling.sources, pooling.images, in.at(0, frame, repeat),
                     in.at(1, frame, repeat), out.at(0, frame, repeat), out.at(1, frame, repeat));
      } else if (const T* x = in.at(2, frame, repeat)) {
        kernels.unpool_through_norm(
            *pooling.sources, pooling.images, in.at(0, frame, repeat), in.at(1, frame, repeat),
            {x, in.at(3, frame, repeat), in.at(4, frame, repeat), in.at(5, frame, repeat)},
            out.at(0, frame, repeat));
      } else {
        kernels.unpool(*pooling.sources, pooling.images, in.at(0, frame, repeat),
                       in.at(1, frame, repeat), out.at(0, frame, repeat));
      }
    });
  }

  Made gather() const {
    const View& table = node_->inputs[0];
    return step_of<T>([in = in_, out = out_, count = node_->inputs[1].count(),
                       columns = table.size(1),
                       stride = table.stride(0)](const Frame<T>& frame, Index repeat) {
      const T* rows = in.at(0, frame, repeat);
      const std::span indices(in.at(1, frame, repeat), count);
      for (const T index : indices) __builtin_prefetch(rows + (static_cast<Index>(index) * stride));
      T* next = out.at(0, frame, repeat);
      for (const T index : indices)
        next = std::copy_n(rows + (static_cast<Index>(index) * stride), columns, next);
    });
  }

  /// Under plain SGD it touches only the rows that were used.
  Made scatter() const {
    return step_of<T>([in = in_, out = out_, kernels = kernels_, sink = node_->sink,
                       table = std::get<Node::OfRows>(node_->detail),
                       count = node_->inputs[1].count(),
                       columns = node_->inputs[0].size(1)](const Frame<T>& frame, Index repeat) {
      const auto add_rows = [&](const Blend<T>& blend) {
        blend_zeros(*kernels, blend, table.rows * columns);
        const T* rows = in.at(0, frame, repeat);
        const T* indices = in.at(1, frame, repeat);
        for (Index i = 0; i < count; ++i) {
          const auto index = static_cast<Index>(indices[i]);
          T* row = blend.target + (index * columns);
          if (index != table.skipped)
            kernels->mix(1, row, blend.alpha, rows + (i * columns), columns, row);
        }
      };
      deliver(frame, sink, out.at(0, frame, repeat), add_rows);
    });
  }

  Made check() const {
    return step_of<T>([in = in_, table = std::get<Node::OfRows>(node_->detail),
                       count = node_->inputs[0].count()](const Frame<T>& frame, Index repeat) {
      for (const T index : std::span(in.at(0, frame, repeat), count)) {
        if ((index >= 0 && index < static_cast<T>(table.rows)) ||
            (table.skipped && index == static_cast<T>(*table.skipped)))
          continue;
        throw RunFailure(text("a token, label or other index is {}, where it must be from 0 to {}",
                              index, table.rows - 1));
      }
    });
  }

  /// An example's draws follow PyTorch's order, however they are laid out.
  Made draw() const {
    const auto drawn = std::get<Node::OfDraw>(node_->detail);
    const View& output = node_->outputs[0];
    View places = output;
    places.strides = dense_strides(output.sizes, plain_order(output.axes()));
    places = places.permuted(output.order());
    // Each run is of numbers that lie side by side, and says which place of the example it starts
    // at.
    std::vector<Index> starts{0};
    Index length = 0;
    Index step = 1;
    if (!places.is_contiguous()) {
      places = places.narrowed(0, 0, 1);
      merge_axes(std::array{&places});
      length = places.size(-1);
      step = places.stride(-1);
      for (Index axis = places.axes() - 2; axis >= 0; --axis) {
        for (Index i = 0, known = std::ssize(starts); i < known * (places.sizes[axis] - 1); ++i)
          starts.push_back(starts[i] + places.strides[axis]);
      }
    }
    return step_of<T>([=, out = out_, kernels = kernels_, count = output.count()](
                          const Frame<T>& frame, Index repeat) {
      const auto& [keys, piece_length, first_example] = frame.draws;
      const auto start_of = [&](Index example) { return count * example / drawn.examples; };
      T* next = out.at(0, frame, repeat);
      for (Index i = 0; i < drawn.examples; ++i) {
        const Index example = first_example + i;
        const std::uint64_t state =
            keyed_state(keys[repeat], stream_of_node(example / piece_length, drawn.stream),
                        start_of(i) - start_of(i - (example % piece_length)));
        for (const Index start : starts) {
          const DrawRun run{state + (start * detail::kGoldenGamma), step * detail::kGoldenGamma,
                            length > 0 ? length : start_of(i + 1) - start_of(i)};
          if (drawn.dropout_rate) {
            kernels->dropout_factors(run, *drawn.dropout_rate, next);
          } else {
            kernels->uniform_draws(run, next);
          }
          next += run.count;
        }
      }
    });
  }

  Made call() const {
    return step_of<T>(
        [in = in_, out = out_, call = std::get<std::shared_ptr<const LibraryCall>>(node_->detail)](
            const Frame<T>& frame, Index repeat) {
          const auto inputs = in.all(frame, repeat);
          const auto outputs = out.all(frame, repeat);
          call->run({inputs.data(), inputs.size()}, {outputs.data(), outputs.size()});
        });
  }

  Made sink() const {
    return step_of<T>(
        [in = in_, kernels = kernels_, place = *node_->sink,
         is_zero = node_->inputs[0].is_literal()](const Frame<T>& frame, Index /*repeat*/) {
          const T* gradient = in.at(0, frame, 0);
          constexpr Index kNumbersInCache = 4096;
          const Index most = frame.sink->prefers_small_stretches() ? kNumbersInCache : place.count;
          for (Index first = 0; first < place.count; first += most) {
            const Index count = std::min(most, place.count - first);
            frame.sink->write({place.offset + first, count, place.is_statistic},
                              [&](const Blend<T>& blend) {
                                if (is_zero) {
                                  blend_zeros(*kernels, blend, count);
                                } else if (blend.before == nullptr) {
                                  kernels->mix(blend.alpha, gradient + first, 0, gradient + first,
                                               count, blend.target);
                                } else {
                                  kernels->mix(blend.alpha, gradient + first, blend.beta,
                                               blend.before, count, blend.target);
                                }
                              });
          }
        });
  }

 private:
  const Node* node_;
  const CpuKernels<T>* kernels_;
  Places in_, out_;
};

}  // namespace

template <class T>
std::unique_ptr<const Step<T>> make_loop_step(PlannedLoop planned, const StepContext<T>& context) {
  AlignedVector<T> literals;
  for (const double number : planned.loop.literals)
    literals.insert(literals.end(), Loop::kSplatBytes / sizeof(T), static_cast<T>(number));
  std::vector<std::tuple<Address, Index, T>> totals;
  for (const auto& [view, start] : planned.totals)
    totals.emplace_back(context.memory->of(view), view.distinct_count(), start);
  return step_of<T>([loop = std::move(planned.loop),
                     places = Places(planned.accesses, *context.memory), literals, totals,
                     kernels = context.kernels](const Frame<T>& frame, Index /*repeat*/) {
    for (const auto& [address, count, start] : totals) std::fill_n(frame.at(address), count, start);
    std::array<T*, Loop::kMostSlots> starts;
    for (std::size_t i = 0; i < places.size(); ++i) starts[i] = places.at(i, frame, 0);
    kernels->loop(loop, starts.data(), literals.data());
  });
}

template <class T>
std::unique_ptr<const Step<T>> make_step(const Node& node, const StepContext<T>& context) {
  const StepMaker<T> maker(node, context);
  switch (node.kind) {
    using enum Node::Kind;
    case kConvolution:
      return maker.convolution();
    case kPool:
    case kUnpool:
      return maker.pool();
    case kGather:
      return maker.gather();
    case kScatter:
      return maker.scatter();
    case kCheck:
      return maker.check();
    case kDraw:
      return maker.draw();
    case kCall:
      return maker.call();
    default:
      return maker.sink();
  }
}

template std::unique_ptr<const Step<float>> make_loop_step(PlannedLoop, const StepContext<float>&);
template std::unique_ptr<const Step<double>> make_loop_step(PlannedLoop,
                                                            const StepContext<double>&);
template std::unique_ptr<const Step<float>> make_step(const Node&, const StepContext<float>&);
template std::unique_ptr<const Step<double>> make_step(const Node&, const StepContext<double>&);

}  // namespace starling::compiler
