#include "models/backend/torch/import/eager_model.h"

#include <ATen/ATen.h>
#include <torch/library.h>

#include <bit>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

#include "models/backend/torch/interpreter/program_runner.h"
#include "models/backend/torch/runtime/saved_tensors.h"
#include "models/spec/hidden_values.h"

namespace starling {

class EagerModel::Runners {
 public:
  explicit Runners(const Layout& layout) : layout_(&layout) {
    [[maybe_unused]] static const auto* const library = [] {
      auto* made = new torch::Library(torch::Library::FRAGMENT, "starling", std::nullopt, __FILE__,
                                      __LINE__);
      made->def(
          "run_model(int model, Tensor[] blocks, Tensor[] inputs, bool training, str end, int key) "
          "-> Tensor",
          run);
      made->def("kept_tensor(int model, str name, Tensor like) -> Tensor", kept_tensor);
      return made;
    }();
  }

 private:
  struct Runner {
    Program program;
    std::optional<ProgramRunner> runner;
  };

  static at::Tensor run(std::int64_t address, std::vector<at::Tensor> blocks,
                        const std::vector<at::Tensor>& inputs, bool is_training,
                        const std::string& end, std::int64_t key) {
    const at::Tensor none = at::empty({1, 0}, blocks.at(0).options());
    const ProgramRunner::Inputs given{
        .examples = inputs.at(0).size(0),
        .at = [&](const GraphPass&, std::size_t place) { return c10::IValue(inputs.at(place)); },
        .blocks = std::move(blocks)};
    return std::bit_cast<Runners*>(address)
        ->runner(is_training, end, none.options())
        .outputs(none, given, {.is_training = is_training, .keys = {key}})
        .front()
        .squeeze(0);
  }

  static at::Tensor kept_tensor(std::int64_t address, const std::string& name,
                                const at::Tensor& like) {
    const SavedTensor& saved =
        std::bit_cast<Runners*>(address)->layout_->module_state->kept.at(name);
    const at::Tensor stored = view_of(saved);
    return stored.to(like.device(),
                     stored.is_floating_point() ? like.scalar_type() : stored.scalar_type(), false,
                     /*copy=*/true);
  }

  const ProgramRunner& runner(bool is_training, const std::string& end,
                              const at::TensorOptions& options) {
    const std::scoped_lock lock(mutex_);
    Runner& known =
        runners_[{is_training, end, options.dtype().toScalarType(), options.device().str()}];
    if (!known.runner) {
      known.program = is_training ? layout_->graph->training : layout_->graph->evaluation;
      known.program.outputs = {value_at(known.program, end)};
      known.runner.emplace(known.program, *layout_, std::span<const TensorSource>(), options);
    }
    return *known.runner;
  }

  const Layout* layout_;
  std::mutex mutex_;
  std::map<std::tuple<bool, std::string, at::ScalarType, std::string>, Runner> runners_;
};

EagerModel::EagerModel(Layout layout)
    : layout_(std::move(layout)), runners_(std::make_unique<Runners>(layout_)) {}

EagerModel::~EagerModel() = default;

std::int64_t EagerModel::address() const { return std::bit_cast<std::int64_t>(runners_.get()); }

}  // namespace starling
