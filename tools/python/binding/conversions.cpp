#include "tools/python/binding/conversions.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <cmath>
#include "sim/io/strings.h"

namespace starling::python {
namespace {

void require_owner(Serial owner) {
  if (owner == HookCall::running().actor().serial()) return;
  throw std::logic_error(
      "this handle belongs to another device or run, and did not come in a message. Is it kept in "
      "a global, or in a list that the class and not __init__ makes?");
}

}  // namespace

const Weights& own(const WeightsHandle& handle) {
  require_owner(handle.owner);
  return handle.weights;
}

const LazyNumber& own(const NumberHandle& handle) {
  require_owner(handle.owner);
  return handle.number;
}

const Weights& weights_from(nb::handle object) {
  if (nb::isinstance<WeightsHandle>(object)) return own(*nb::inst_ptr<WeightsHandle>(object));
  if (nb::isinstance<TensorHandle>(object)) {
    throw nb::type_error(
        text(
            "expected starling.Weights, but got a Tensor of the shape {}. An op gives Weights only "
            "for a result that is as long as the model",
            shape_text(tensor_from(object).shape()))
            .c_str());
  }
  throw nb::type_error(
      text("expected starling.Weights, but got {}", nb::inst_name(object).c_str()).c_str());
}

const Tensor& own(const TensorHandle& handle) {
  require_owner(handle.owner);
  return handle.tensor;
}

const Batch& own(const BatchHandle& handle) {
  require_owner(handle.owner);
  return handle.batch;
}

const Tensor& tensor_from(nb::handle object) {
  if (nb::isinstance<TensorHandle>(object)) return own(*nb::inst_ptr<TensorHandle>(object));
  throw nb::type_error(
      text("expected starling.Tensor, but got {}", nb::inst_name(object).c_str()).c_str());
}

Time time_from(double seconds) {
  if (!(seconds >= 0)) throw std::invalid_argument(text("{} s is not a span of time", seconds));
  return seconds < to_seconds(kNever) ? nearest_time(1.0L * seconds * kSecond) : kNever;
}

ArchiveFiles archive_from(nb::handle members) {
  std::map<std::string, std::string_view> contents;
  ArchiveFiles files;
  for (const auto& [name, content] : nb::cast<nb::dict>(members)) {
    const auto bytes = nb::cast<nb::bytes>(content);
    contents[*files.names.insert(nb::cast<std::string>(name)).first] = {bytes.c_str(),
                                                                        bytes.size()};
  }
  files.read = [contents](const std::string& name) { return TensorBytes(contents.at(name)); };
  return files;
}

double seconds_of(Time time) { return time == kNever ? INFINITY : to_seconds(time); }

nb::object to_python(const Weights& weights) {
  return nb::cast(WeightsHandle{weights, HookCall::running().actor().serial()});
}

nb::object to_python(const LazyNumber& number) {
  return nb::cast(NumberHandle{number, HookCall::running().actor().serial()});
}

nb::object to_python(const Tensor& tensor) {
  return nb::cast(TensorHandle{tensor, HookCall::running().actor().serial()});
}

nb::object to_python(const Batch& batch) {
  return nb::cast(BatchHandle{batch, HookCall::running().actor().serial()});
}

nb::object to_python(const std::vector<Tensor>& tensors) {
  nb::list list;
  for (const Tensor& tensor : tensors) list.append(to_python(tensor));
  return list;
}

nb::object to_python(const Profile& profile) {
  const Device* device = HookCall::running().actor().device();
  const bool has_labels = device->profile().shows_labels;
  return nb::make_tuple(profile.examples(),
                        has_labels ? nb::cast(profile.label_counts) : nb::none(), profile.size,
                        profile.power, seconds_of(profile.step_time), profile.speed);
}

nb::object to_python(const std::vector<DeviceId>& ids) { return nb::cast(ids); }

nb::object to_python(const std::optional<Message>& message) {
  return message ? to_python(*message) : nb::none();
}

nb::object to_python(const std::vector<Reply>& replies) {
  nb::list pairs;
  for (const Reply& reply : replies)
    pairs.append(nb::make_tuple(reply.from, to_python(reply.message)));
  return pairs;
}

}  // namespace starling::python
