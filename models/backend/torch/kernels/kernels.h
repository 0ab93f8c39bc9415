#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <map>
#include <span>

#include "models/backend/common/test_sample.h"
#include "models/backend/torch/runtime/runtime.h"
#include "models/backend/torch/training/function_passes.h"
#include "models/backend/torch/training/model_passes.h"
#include "models/codecs/codec.h"
#include "sim/base/random.h"
#include "sim/dataflow/op.h"

// A flat vector ends with its running statistics, which most ops must not see.

namespace starling {

using Outputs = std::vector<std::any>;

/// The result of a kernel that ran one op, which has one output.
inline std::vector<Outputs> only_output(at::Tensor tensor) {
  std::vector<Outputs> results(1);
  results.front().emplace_back(std::move(tensor));
  return results;
}

/// As at::empty_like for a CPU tensor, without the cost of LibTorch's dispatcher.
at::Tensor empty_on_cpu(const at::Tensor& like);

/// Ops of one kind that run as one. Their flat tensors are the rows of a matrix.
class Calls {
 public:
  explicit Calls(std::span<OpCall> calls) : calls_(calls) {}

  std::size_t size() const { return calls_.size(); }
  std::size_t inputs() const { return calls_.front().inputs.size(); }
  OpCall& operator[](std::size_t member) const { return calls_[member]; }
  template <class Fields>
  Fields arguments(std::size_t member = 0) const {
    return calls_[member].arguments->as<Fields>();
  }
  template <class T = at::Tensor>
  const T& input(std::size_t index, std::size_t member = 0) const {
    return std::any_cast<const T&>(calls_[member].inputs.at(index).data);
  }

  /// The arguments of every member.
  template <class Fields>
  std::vector<Fields> all_arguments() const {
    std::vector<Fields> all;
    for (std::size_t member = 0; member < size(); ++member)
      all.push_back(arguments<Fields>(member));
    return all;
  }

  /// An input of every member, to read.
  at::Tensor rows(std::size_t index) const;
  /// The same to overwrite: a copy, unless nobody else will read it.
  at::Tensor writable_rows(std::size_t index) const;
  bool may_overwrite(std::size_t index) const {
    return size() > 1 || calls_.front().inputs.at(index).owned;
  }
  /// Gives each member its row of every defined matrix.
  std::vector<Outputs> results(const std::vector<at::Tensor>& matrices) const;

 private:
  std::span<OpCall> calls_;
};

/// Infinite or NaN if any number is. It waits for the device.
double largest_magnitude(const Runtime& runtime, const at::Tensor& rows);

/// Finds values that are no longer finite. Where ops run in windows, it leaves each one's largest
/// magnitude on the device, so that nothing waits, and settle() reads them all. Elsewhere it throws
/// Diverged at once.
class DivergenceWatch {
 public:
  explicit DivergenceWatch(const Runtime& runtime) : runtime_(&runtime) {}

  void require_finite(const Calls& calls, const at::Tensor& rows, const char* cause);
  void report(const OpCall& call, const char* cause);
  std::map<std::uint64_t, std::string> settle();

 private:
  const Runtime* runtime_;
  std::vector<at::Tensor> magnitudes_;
  std::vector<std::pair<std::uint64_t, const char*>> watched_ops_;
  std::map<std::uint64_t, std::string> found_;
};

/// What kernels may use besides their inputs.
struct KernelContext {
  const Problem* problem;
  const Runtime* runtime;
  const ModelPasses* train;
  const ModelPasses* test;
  const TestSample* test_sample;
  DivergenceWatch* divergence;
  /// The counter of the run that made a call. It is null unless that run is profiled.
  std::function<WorkCounter*(const OpCall&)> work_of;

  const Layout& layout(int size) const { return problem->architecture.at(size); }
  /// Ops with this key, of which each works with `numbers_each`.
  template <class Fields>
  Batching::Kind kind_holding(const Fields& key, std::int64_t numbers_each) const {
    return {OpArguments::of(key), runtime->pass_sizes().most_ops(numbers_each)};
  }
};

struct Kernel {
  std::function<std::vector<Outputs>(const KernelContext&, const Calls&)> run;
  /// Unset if it runs one op at a time.
  std::function<Batching::Kind(const KernelContext&, const Op&)> kind;
};

/// The built-in kernels, and those that were registered.
std::map<OpCode, Kernel>& kernel_table();
void add_start_kernels(std::map<OpCode, Kernel>& table);
void add_training_kernels(std::map<OpCode, Kernel>& table);
void add_evaluation_kernels(std::map<OpCode, Kernel>& table);
void add_vector_kernels(std::map<OpCode, Kernel>& table);
void add_aggregation_kernel(std::map<OpCode, Kernel>& table);
void add_sub_model_kernels(std::map<OpCode, Kernel>& table);
void add_message_kernels(std::map<OpCode, Kernel>& table);
void add_privacy_kernels(std::map<OpCode, Kernel>& table);
void add_function_kernels(std::map<OpCode, Kernel>& table);
void add_eager_fit_kernel(std::map<OpCode, Kernel>& table);

struct CountedExamples : boost::intrusive_ref_counter<CountedExamples> {
  explicit CountedExamples(ExampleIds examples) : ids(std::move(examples)) {}
  ExampleIds ids;
};
/// It is small enough for a std::any to hold without allocating, as a std::shared_ptr is not.
using SharedExamples = boost::intrusive_ptr<const CountedExamples>;

inline SharedExamples share_examples(ExampleIds ids) { return new CountedExamples(std::move(ids)); }

/// A view of the trained numbers of a flat vector, or of each row of a matrix of them. Anything
/// that is not as long as a model is returned as it is.
at::Tensor trained_part(const KernelContext& context, const at::Tensor& vectors);

/// Rows of trained numbers, followed by the running statistics of `source`.
at::Tensor with_statistics_from(const at::Tensor& trained, const at::Tensor& source);

/// Puts each variance that has fallen below zero back to what it was. Both arguments hold only the
/// statistics of some models.
void restore_negative_variances(const Layout& layout, const at::Tensor& statistics,
                                const at::Tensor& before);

/// Whether apply_codec() takes it, as it does all the built-in codecs of weights.
inline bool has_tensor_form(const Encoding& encoding) { return encoding.codec <= Codec::kSign; }

/// Replaces each of `rows` [messages, count] by what its receiver would decode, using only tensor
/// ops, none of which waits for the device. Each message has one of `keys`. Tests show that this
/// gives what encode_payload() and decode_payload() do, which also explains `absent`.
void apply_codec(const Runtime& runtime, const at::Tensor& rows, const Encoding& encoding,
                 const std::vector<RandomKey>& keys, double absent = 0);

/// The same for one message on the tuned kernels. One that is not finite stays so, unless the codec
/// is sparse.
void apply_tuned_codec(const Runtime& runtime, const at::Tensor& row, const Encoding& encoding,
                       RandomKey key, double absent);

/// What the calls give the objectives of their losses, if they have any. Their handles are the
/// inputs from `first` on.
FunctionInputs function_inputs(const KernelContext& context, const Calls& calls, std::size_t first,
                               const std::vector<Loss>& losses);
/// How many inputs of an op the objective of this loss takes.
std::size_t handles_of(const Loss& loss);
/// A function's result, as it is stored.
at::Tensor stored_result(const KernelContext& context, const Calls& calls, const at::Tensor& rows);
/// It clears all that may differ between the members of a batch.
GradientOp shared_part(const GradientOp& op);
/// For ops that each go through the minibatches of `op`.
Batching::Kind training_kind(const KernelContext& context, const GradientOp& op, OpArguments key);

/// Tells each profiled run of its part in a step that has been taken.
void count_pass(const KernelContext& context, const Calls& calls,
                const MinibatchPerModel& minibatches, bool scales_loss);

}  // namespace starling
