#pragma once

#include <map>
#include <span>
#include "models/torch/classifier.h"
#include "sim/graph/op.h"

namespace starling {

using Outputs = std::vector<std::any>;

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

/// Finds values that are no longer finite. One op at a time, it throws Diverged at once. In batches
/// it leaves a flag on the device, so that nothing waits, and settle() reads them all.
class DivergenceWatch {
 public:
  explicit DivergenceWatch(const Runtime& runtime) : runtime_(&runtime) {}

  void require_finite(const Calls& calls, const at::Tensor& rows, const char* cause);
  void report(const OpCall& call, const char* cause);
  std::map<std::uint64_t, std::string> settle();

 private:
  const Runtime* runtime_;
  std::vector<at::Tensor> flags_;
  std::vector<std::pair<std::uint64_t, const char*>> flagged_ops_;
  std::map<std::uint64_t, std::string> found_;
};

/// What kernels may use besides their inputs.
struct KernelContext {
  const Problem* problem;
  const Runtime* runtime;
  const Classifier* train;
  const Classifier* test;
  DivergenceWatch* divergence;

  const Layout& layout(int size) const { return problem->architecture.at(size); }
};

struct Kernel {
  std::function<std::vector<Outputs>(const KernelContext&, const Calls&)> run;
  /// Unset if it runs one op at a time.
  std::function<Batching::Kind(const KernelContext&, const OpArguments&)> kind;
};

/// The built-in kernels, and those that were registered.
std::map<OpCode, Kernel>& kernel_table();
void add_training_kernels(std::map<OpCode, Kernel>& table);
void add_evaluation_kernels(std::map<OpCode, Kernel>& table);
void add_vector_kernels(std::map<OpCode, Kernel>& table);
void add_sub_model_kernels(std::map<OpCode, Kernel>& table);
void add_message_kernels(std::map<OpCode, Kernel>& table);

/// A batch that may hold as many members as keep its temporaries near half a gigabyte.
template <class Fields>
Batching::Kind kind_holding(const Fields& key, std::int64_t numbers_a_member) {
  constexpr std::int64_t kNumbers = std::int64_t{1} << 27U;
  return {OpArguments::of(key),
          static_cast<std::size_t>(std::clamp<std::int64_t>(kNumbers / numbers_a_member, 1, 1024))};
}

using SharedExamples = std::shared_ptr<const ExampleIds>;

}  // namespace starling
