#pragma once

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

/// Each throws unless the handle is the running actor's.
const Weights& own(const WeightsHandle& handle);
const LazyNumber& own(const NumberHandle& handle);
const Weights& weights_from(nb::handle object);
Time time_from(double seconds);
/// From a dict of bytes by name, which must outlive it.
ArchiveFiles archive_from(nb::handle members);

double seconds_of(Time time);
inline nb::object to_python(std::monostate /*nothing*/) { return nb::none(); }
nb::object to_python(const Weights& weights);
nb::object to_python(const LazyNumber& number);
nb::object to_python(const Profile& profile);
nb::object to_python(const std::vector<DeviceId>& ids);
/// Weights if it is nothing but a model, and otherwise what starling._messages.decode takes.
nb::object to_python(const Message& message);
nb::object to_python(const std::optional<Message>& message);
/// Pairs of sender and message.
nb::object to_python(const std::vector<Reply>& replies);

}  // namespace starling::python
