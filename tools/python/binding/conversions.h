#pragma once

#include "models/ops/tensors.h"
#include "models/program/export_archive.h"
#include "tools/python/binding/hook_call.h"

// What crosses between a hook and the engine. A handle belongs to the actor whose hook got it.

namespace starling::python {

struct WeightsHandle {
  Weights weights;
  Serial owner;
};

struct NumberHandle {
  LazyNumber number;
  Serial owner;
};

struct TensorHandle {
  Tensor tensor;
  Serial owner;
};

struct BatchHandle {
  Batch batch;
  Serial owner;
};

/// Each throws unless the handle is the running actor's.
const Weights& own(const WeightsHandle& handle);
const LazyNumber& own(const NumberHandle& handle);
const Tensor& own(const TensorHandle& handle);
const Batch& own(const BatchHandle& handle);
const Weights& weights_from(nb::handle object);
const Tensor& tensor_from(nb::handle object);
Time time_from(double seconds);
/// From a dict of bytes by name, which must outlive it.
ArchiveFiles archive_from(nb::handle members);

double seconds_of(Time time);
inline nb::object to_python(std::monostate /*nothing*/) { return nb::none(); }
nb::object to_python(const Weights& weights);
nb::object to_python(const LazyNumber& number);
nb::object to_python(const Tensor& tensor);
nb::object to_python(const Batch& batch);
nb::object to_python(const std::vector<Tensor>& tensors);
nb::object to_python(const Profile& profile);
nb::object to_python(const std::vector<DeviceId>& ids);
/// Weights if it is nothing but a model, and otherwise what starling._messages.decode takes.
nb::object to_python(const Message& message);
nb::object to_python(const std::optional<Message>& message);
/// Pairs of sender and message.
nb::object to_python(const std::vector<Reply>& replies);

/// Adding an op may have the waiting ones computed, and Ctrl-C needs the lock meanwhile.
template <class Add>
auto adding_an_op(const Add& add) {
  if (!HookCall::running().actor().outline().space->dataflow->is_full()) return add();
  const nb::gil_scoped_release released;
  return add();
}

template <class Add>
nb::object result_of(const Add& add) {
  return to_python(adding_an_op(add));
}

}  // namespace starling::python
