#pragma once

#include "models/backend/torch/interpreter/graph_runner.h"
#include "models/backend/torch/tracing/compiled_pass.h"
#include "models/backend/torch/training/function_passes.h"

namespace starling {

/// All that a compiled pass depends on. Whatever else differs between passes is one of its inputs.
struct PassShape {
  enum class Kind : std::uint8_t {
    kGradient,  ///< Of the summed losses of the task, or of an objective.
    kClippedGradients,
    kRecords,     ///< See TaskLosses::records().
    kFirstStage,  ///< See EvaluationStages.
    kResults,     ///< Of a function.
  };

  Kind kind{};
  bool is_training = true;
  bool masks_logits = false;
  bool has_places = false;
  int size = 0;
  int activation_bits = 0;
  double activation_gain = 1;
  std::int64_t examples = 0;
  std::int64_t length = 0;   ///< Of sequences that are trimmed.
  std::int64_t counted = 0;  ///< See PassOptions::counted_places.
  OpArguments objective;     ///< Its shared_part().
  Sizes widths;  ///< Of FunctionInputs::given, and below 0 for those that are undefined.

  auto operator<=>(const PassShape&) const = default;
};

/// Where a run gives a pass its inputs, all as numbers of the arithmetic's type. A function's
/// frozen models and its other inputs follow.
enum PassRegion : std::uint8_t {
  kFeaturesRegion = compiler::kWeights + 1,
  kLabelsRegion,
  kTargetsRegion,
  kPlacesRegion,      ///< A function's, or the counted ones.
  kLossSharesRegion,  ///< In clipping, what each example's loss is multiplied by.
  kLogitMaskRegion,
  kLimitRegion,
  kFunctionRegions,
};

struct TracedPass {
  std::unique_ptr<const compiler::CompiledPass> compiled;
  std::int64_t places = 0;  ///< See TaskLosses::places().
};

/// Compiles passes, by tracing the very code that interprets them.
class PassTracer {
 public:
  /// All that it is given must outlive it.
  PassTracer(const Runtime& runtime, const Problem& problem, const DeviceExamples& examples,
             const GraphRunners& runners, const FunctionPasses& functions)
      : runtime_(&runtime),
        problem_(&problem),
        examples_(&examples),
        runners_(&runners),
        functions_(&functions) {}

  TracedPass trace(const PassShape& shape, const Loss& loss) const;

 private:
  using Traced = compiler::CompiledPass::Traced;

  DeviceExamples::Chunk hollow_chunk(compiler::Recorder& recorder, const PassShape& shape,
                                     Traced& traced) const;
  Traced trace_task(compiler::Recorder& recorder, const PassShape& shape,
                    std::int64_t& places) const;
  Traced trace_function(compiler::Recorder& recorder, const PassShape& shape,
                        const Loss& loss) const;

  const Runtime* runtime_;
  const Problem* problem_;
  const DeviceExamples* examples_;
  const GraphRunners* runners_;
  const FunctionPasses* functions_;
};

}  // namespace starling
