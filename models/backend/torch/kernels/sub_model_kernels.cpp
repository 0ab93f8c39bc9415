#include <ATen/ATen.h>
#include "models/backend/torch/kernels/kernels.h"
#include "models/spec/sub_model.h"

namespace starling {
namespace {

std::vector<std::vector<int>> units_of(const KernelContext& context, const SubModel& cut) {
  return kept_units(context.problem->architecture, cut);
}

/// A row of places for each cut, all of one size. A place is the start of a tensor's row plus an
/// offset within the row. The host sends those two short lists, and the device adds every pair.
at::Tensor places_of(const KernelContext& context, const std::vector<SubModel>& cuts) {
  const Layout& whole = context.layout(cuts.front().whole_size);
  const Layout& part = context.layout(cuts.front().size);
  std::vector<std::int32_t> terms;
  for (const SubModel& cut : cuts) {
    const std::vector<std::vector<int>> units = units_of(context, cut);
    for (const Block& block : whole.blocks) {
      std::ranges::copy(row_starts(block, units), std::back_inserter(terms));
      std::ranges::copy(offsets_in_a_row(block, units), std::back_inserter(terms));
    }
  }
  const at::Tensor sent = context.runtime->upload(terms, at::kLong).view({std::ssize(cuts), -1});
  const at::Tensor places = at::empty({std::ssize(cuts), part.count}, sent.options());
  std::int64_t next = 0;
  for (const Block& block : part.blocks) {
    const std::int64_t row_length = block.columns * block.inner;
    at::Tensor own =
        places.narrow(1, block.offset, block.count()).unflatten(1, {block.rows, row_length});
    at::add_out(own, sent.narrow(1, next, block.rows).unsqueeze(2),
                sent.narrow(1, next + block.rows, row_length).unsqueeze(1));
    next += block.rows + row_length;
  }
  return places;
}

template <class Fields>
std::vector<SubModel> cuts_of(const Calls& calls) {
  std::vector<SubModel> cuts;
  for (std::size_t member = 0; member < calls.size(); ++member)
    cuts.push_back(calls.arguments<Fields>(member).cut);
  return cuts;
}

/// Calls `move(place in the whole, place in the part, length)` on CPU tensors, with no index
/// tensor.
template <class Move>
void move_runs(const KernelContext& context, const SubModel& cut, const at::Tensor& whole,
               const at::Tensor& part, const Move& move) {
  with_numbers(whole, [&]<class T>(T* all) {
    T* next = part.data_ptr<T>();
    for_each_run(context.layout(cut.whole_size), units_of(context, cut),
                 [&](std::int64_t first, std::int64_t length) {
                   move(all + first, next, length);
                   next += length;
                 });
  });
}

template <class T>
void copy_run(const T* from, std::int64_t length, T* to) {
  if (length == 1) {
    *to = *from;
  } else {
    std::copy_n(from, length, to);
  }
}

std::vector<Outputs> extract_kernel(const KernelContext& context, const Calls& calls) {
  const std::vector<SubModel> cuts = cuts_of<ExtractOp>(calls);
  if (!context.runtime->is_tuned())
    return calls.results({calls.rows(0).gather(1, places_of(context, cuts))});
  const at::Tensor part =
      at::empty({context.layout(cuts.front().size).count}, context.runtime->options());
  move_runs(context, cuts.front(), calls.input(0), part,
            [](auto* whole, auto* piece, std::int64_t length) { copy_run(whole, length, piece); });
  return {{part}};
}

/// A background is a model or an optimizer's state, so those of one batch may differ in length.
at::Tensor starts_of_backgrounds(const Calls& calls, std::int64_t count) {
  std::vector<at::Tensor> starts;
  for (std::size_t member = 0; member < calls.size(); ++member)
    starts.push_back(calls.input(1, member).narrow(0, 0, count));
  return starts.size() == 1 ? starts.front().unsqueeze(0) : at::stack(starts);
}

std::vector<Outputs> fill_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<FillOp>();
  const std::int64_t count = context.layout(op.cut.whole_size).count;
  const at::TensorOptions& options = context.runtime->options();
  const at::Tensor whole =
      calls.inputs() > 1 ? starts_of_backgrounds(calls, count).mul(op.scale).to(options)
                         : at::zeros({static_cast<std::int64_t>(calls.size()), count}, options);
  if (!context.runtime->is_tuned())
    return calls.results(
        {whole.scatter_(1, places_of(context, cuts_of<FillOp>(calls)), calls.rows(0))});
  move_runs(context, op.cut, whole, calls.input(0),
            [](auto* all, auto* piece, std::int64_t length) { copy_run(piece, length, all); });
  return calls.results({whole});
}

std::vector<Outputs> coverage_kernel(const KernelContext& context, const Calls& calls) {
  const std::vector<SubModel> cuts = calls.all_arguments<SubModel>();
  const Layout& whole = context.layout(cuts.front().whole_size);
  const at::Tensor covered = at::zeros({std::ssize(cuts), whole.count}, context.runtime->options());
  if (!context.runtime->is_tuned())
    return calls.results({covered.scatter_(1, places_of(context, cuts), 1)});
  with_numbers(covered, [&](auto* all) {
    for_each_run(
        whole, units_of(context, cuts.front()),
        [&](std::int64_t first, std::int64_t length) { std::fill_n(all + first, length, 1); });
  });
  return calls.results({covered});
}

/// New units start as they would in a new model, but no old unit or output listens to them yet.
std::vector<Outputs> grow_kernel(const KernelContext& context, const Calls& calls) {
  const auto cut = calls.arguments<SubModel>();
  const Layout& grown = context.layout(cut.whole_size);
  std::vector<double> weights =
      initial_weights(grown, context.problem->init,
                      random_key(context.problem->seed, "grown weights", cut.whole_size));
  for (std::size_t i = 0; i < grown.blocks.size(); ++i) {
    const Block& block = grown.blocks[i];
    std::fill_n(&weights[block.offset],
                block.inner * block.columns * context.layout(cut.size).blocks[i].rows, 0);
  }
  return calls.results({context.runtime->from_host(weights).unsqueeze(0).scatter_(
      1, places_of(context, {cut}), calls.rows(0))});
}

std::vector<Outputs> grow_state_kernel(const KernelContext& context, const Calls& calls) {
  const auto cut = calls.arguments<SubModel>();
  const at::Tensor& state = calls.input(0);
  const std::int64_t count = context.layout(cut.size).count;
  const std::int64_t vectors = state.numel() / count;
  const at::Tensor grown =
      at::zeros({vectors, context.layout(cut.whole_size).count}, state.options());
  grown.scatter_(1, places_of(context, {cut}).expand({vectors, -1}),
                 state.slice(0, 0, vectors * count).view({vectors, count}));
  return {{at::cat({grown.view(-1), state.slice(0, vectors * count)})}};
}

/// Sub-models of one width run together, whichever units they keep.
template <class Fields>
Batching::Kind by_width(const KernelContext& context, const Op& given) {
  auto op = given.arguments.as<Fields>();
  op.cut = {op.cut.whole_size, op.cut.size};
  return context.kind_holding(op, 8 * context.layout(op.cut.whole_size).count);
}

}  // namespace

void add_sub_model_kernels(std::map<OpCode, Kernel>& table) {
  table[ExtractOp::kOp.code] = {extract_kernel, by_width<ExtractOp>};
  table[FillOp::kOp.code] = {fill_kernel, by_width<FillOp>};
  table[CoverageOp::kOp.code] = {coverage_kernel, by_width<CoverageOp>};
  table[GrowOp::kOp.code] = {grow_kernel};
  table[GrowStateOp::kOp.code] = {grow_state_kernel};
}

}  // namespace starling
