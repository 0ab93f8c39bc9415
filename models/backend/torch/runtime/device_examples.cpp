#include "models/backend/torch/runtime/device_examples.h"

#include <ATen/ATen.h>
#include <mutex>
#include <numeric>
#include <ranges>
#include "models/keyed_streams.h"

namespace starling {
namespace {

/// Runs that go side by side hold one copy of the features between them.
std::shared_ptr<const ExampleRows> shared_features(const Runtime& runtime, const Split& split) {
  static std::mutex mutex;
  static std::map<std::pair<const Split*, std::string>, std::weak_ptr<const ExampleRows>> copies;
  const std::scoped_lock lock(mutex);
  std::erase_if(copies, [](const auto& copy) { return copy.second.expired(); });
  std::weak_ptr<const ExampleRows>& copy = copies[{&split, runtime.device().str()}];
  if (auto held = copy.lock()) return held;
  auto made = std::make_shared<const ExampleRows>(
      split.pixels.empty() ? runtime.view(split.numbers) : runtime.view(split.pixels), split,
      !split.windows.starts.empty());
  copy = made;
  return made;
}

}  // namespace

ExampleRows::ExampleRows(const at::Tensor& stored, const Split& split, bool are_windows) {
  if (!are_windows) {
    rows_ = stored.view({split.size(), -1});
    return;
  }
  const WindowViews& windows = split.windows;
  // With the longest step that meets every start, a column of the view is one of the table.
  std::int64_t step = windows.length;
  for (const std::int64_t start : windows.starts) step = std::gcd(step, start);
  rows_ = stored.unfold(0, windows.length, step);
  row_of_example_ = at::tensor(windows.starts, at::kLong).floor_divide(step).to(stored.device());
}

at::Tensor ExampleRows::of(const at::Tensor& examples) const {
  return rows_.index_select(
      0, row_of_example_.defined() ? row_of_example_.index_select(0, examples) : examples);
}

DeviceExamples::DeviceExamples(const Runtime& runtime, const Dataset& data, const Split& split)
    : runtime_(&runtime),
      data_(&data),
      split_(&split),
      features_(shared_features(runtime, split)),
      labels_(runtime.upload(split.labels, runtime.integer())) {
  if (!split.targets.empty())
    targets_ = {runtime.view(std::span(split.targets)), split, split.windows.have_targets};
  const Normalization& normal = split.normalization;
  if (normal.mean.empty()) return;
  mean_ = runtime.upload(normal.mean, runtime.arithmetic()).unsqueeze(1);
  deviation_ = runtime.upload(normal.deviation, runtime.arithmetic()).unsqueeze(1);
}

at::Tensor DeviceExamples::rows_of(const ExamplesPerModel& examples, Stretch stretch) const {
  const std::size_t end = std::min<std::size_t>(stretch.first + stretch.count, longest(examples));
  ExampleIds ids;
  for (std::size_t i = stretch.first; i < end; ++i) {
    for (const std::span<const ExampleId> own : examples)
      ids.push_back(own.empty() ? 0 : own[i < own.size() ? i : 0]);
  }
  return runtime_->upload(ids, runtime_->integer()).to(at::kLong);
}

DeviceExamples::Chunk DeviceExamples::targets_at(const at::Tensor& rows, std::int64_t models,
                                                 bool only_labels) const {
  Chunk chunk{.labels = labels_.index_select(0, rows).to(at::kLong).view({-1, models})};
  if (targets_.defined() && !only_labels)
    chunk.targets =
        targets_.of(rows).to(runtime_->arithmetic()).view({-1, models, data_->targets_each});
  return chunk;
}

DeviceExamples::Chunk DeviceExamples::targets_of_all(const ExamplesPerModel& examples) const {
  return targets_at(rows_of(examples, {0, static_cast<std::int64_t>(longest(examples))}),
                    std::ssize(examples), data_->task == TaskKind::kCustom);
}

DeviceExamples::Chunk DeviceExamples::gather(const ExamplesPerModel& examples,
                                             Stretch stretch) const {
  const at::Tensor rows = rows_of(examples, stretch);
  const Shape& shape = data_->shape;
  const std::int64_t models = std::ssize(examples);
  const at::Tensor features = features_->of(rows)
                                  .to(runtime_->arithmetic())
                                  .view({-1, models, shape.channels, shape.height, shape.width});
  if (!split_->pixels.empty()) features.mul_(1.0 / 255);
  Chunk chunk = targets_at(rows, models, false);
  chunk.features = features;
  return chunk;
}

std::int64_t DeviceExamples::longest_of(const ExamplesPerModel& examples, Stretch stretch) const {
  // PyTorch exports a dynamic axis for lengths from 2 on.
  std::int64_t length = std::min(2, data_->shape.width);
  for (const std::span<const ExampleId> own : examples) {
    for (const ExampleId example :
         own | std::views::drop(stretch.first) | std::views::take(stretch.count))
      length = std::max<std::int64_t>(length, split_->lengths[example]);
  }
  return length;
}

void DeviceExamples::trim(Chunk& chunk, std::int64_t length) const {
  chunk.features = chunk.features.narrow(-1, 0, length);
  if (data_->task == TaskKind::kNextToken) chunk.targets = chunk.targets.narrow(-1, 0, length);
}

std::vector<at::Tensor> DeviceExamples::inputs_for(const ModelGraph& graph,
                                                   const Chunk& chunk) const {
  std::vector<at::Tensor> inputs{features_for(graph.inputs.front(), chunk)};
  // A copy, since the module may write into its inputs.
  if (data_->task == TaskKind::kCustom) inputs.push_back(chunk.targets.clone());
  return inputs;
}

at::Tensor DeviceExamples::features_for(const GraphInput& input, const Chunk& chunk) const {
  const bool takes_bytes = input.is_integer() && !split_->pixels.empty();
  return takes_bytes ? (chunk.features * 255).round_() : chunk.features;
}

void DeviceExamples::redraw(const at::Tensor& features, const MinibatchPerModel& minibatches,
                            std::int64_t first) const {
  for (std::int64_t model = 0; model < features.size(1); ++model) {
    std::vector<std::int64_t> rows;
    for (const ExampleId example :
         minibatches.examples[model] | std::views::drop(first) | std::views::take(features.size(0)))
      rows.push_back(data_->row_of(example));
    // A minibatch has either a device's examples, or those of one further set.
    if (rows.empty() || std::ranges::max(rows) >= data_->redraw->rows) continue;
    std::vector<float> numbers(rows.size() * data_->shape.numbers());
    data_->redraw->draw(rows, subkey(static_cast<RandomKey>(minibatches.keys[model]), -1 - first),
                        numbers);
    const at::Tensor own = features.select(1, model).narrow(0, 0, std::ssize(rows));
    own.copy_(runtime_->upload(numbers, runtime_->arithmetic()).view(own.sizes()));
    if (!split_->pixels.empty()) own.mul_(1.0 / 255);
  }
}

void DeviceExamples::normalize(const at::Tensor& features) const {
  if (mean_.defined())
    features.view({-1, mean_.size(0), split_->normalization.run}).sub_(mean_).div_(deviation_);
}

DeviceExamples::Chunk DeviceExamples::for_evaluation(const ExamplesPerModel& examples,
                                                     Stretch stretch) const {
  // Models are mostly scored on the very same examples, which are then gathered once.
  const bool are_shared = std::ranges::all_of(examples, [&](std::span<const ExampleId> own) {
    return own.data() == examples.front().data() && own.size() == examples.front().size();
  });
  const Chunk chunk = gather(are_shared ? ExamplesPerModel{examples.front()} : examples, stretch);
  normalize(chunk.features);
  const std::int64_t models = std::ssize(examples);
  return {chunk.features.expand({-1, models, -1, -1, -1}), chunk.labels.expand({-1, models}),
          chunk.targets.defined() ? chunk.targets.expand({-1, models, -1}) : chunk.targets};
}

DeviceExamples::Chunk DeviceExamples::for_training(const MinibatchPerModel& minibatches,
                                                   Stretch stretch,
                                                   std::int64_t piece_length) const {
  Chunk chunk = gather(minibatches.examples, stretch);
  if (data_->redraw) redraw(chunk.features, minibatches, stretch.first);
  chunk.features = augment(chunk.features, minibatches, stretch.first, piece_length);
  normalize(chunk.features);

  std::vector<std::uint8_t> flips;
  for (const Loss& loss : minibatches.losses) flips.push_back(loss.flip_labels ? 1 : 0);
  if (std::ranges::count(flips, 1) > 0) {
    chunk.labels = at::where(runtime_->upload(flips, at::kBool),
                             (data_->classes - 1) - chunk.labels, chunk.labels);
  }

  std::vector<std::uint8_t> real;
  for (std::int64_t i = stretch.first; i < stretch.first + chunk.labels.size(0); ++i) {
    for (const auto own : minibatches.examples) real.push_back(i < std::ssize(own) ? 1 : 0);
  }
  if (std::ranges::count(real, 0) > 0)
    chunk.mask = runtime_->upload(real, runtime_->arithmetic()).view(chunk.labels.sizes());
  return chunk;
}

at::Tensor DeviceExamples::augment(const at::Tensor& images, const MinibatchPerModel& minibatches,
                                   std::int64_t first, std::int64_t piece_length) const {
  const auto [crop, flip] = data_->augmentation;
  if (crop == 0 && !flip) return images;
  std::vector<double> numbers;
  for (const ImageDraw purpose : {ImageDraw::kRow, ImageDraw::kColumn, ImageDraw::kFlip}) {
    for (std::int64_t i = first; i < first + images.size(0); ++i) {
      for (std::size_t model = 0; model < minibatches.keys.size(); ++model) {
        numbers.push_back(augmentation_draw(minibatches.keys[model], purpose, i,
                                            std::ssize(minibatches.examples[model]), piece_length));
      }
    }
  }
  const std::vector<at::Tensor> draws = runtime_->upload(numbers, runtime_->arithmetic())
                                            .view({3, images.size(0), images.size(1), 1, 1, 1})
                                            .unbind();
  const auto places = [&, crop = crop](std::int64_t axis) {
    return at::arange(images.size(axis), images.options().dtype(at::kLong))
               .view(axis == 3 ? std::vector<std::int64_t>{-1, 1} : std::vector<std::int64_t>{-1}) +
           (draws[axis - 3] * ((2 * crop) + 1)).to(at::kLong);
  };
  at::Tensor columns = places(4);
  if (flip) columns = at::where(draws[2] < 0.5, columns.flip(4), columns);
  const at::Tensor padded = at::constant_pad_nd(images, {crop, crop, crop, crop});
  const at::Tensor lines =
      padded.gather(3, places(3).expand({-1, -1, images.size(2), -1, padded.size(4)}));
  return lines.gather(4, columns.expand(images.sizes()));
}

}  // namespace starling
