#include "models/torch/module_tensors.h"

#include <ATen/ATen.h>
#include <algorithm>

namespace starling {

std::vector<ModuleTensor> ModuleTensor::all_of(const torch::jit::Module& module) {
  std::map<std::string, torch::jit::Module> owners;
  for (const auto& owner : module.named_modules()) owners.emplace(owner.name, owner.value);
  std::vector<ModuleTensor> all;
  const auto add = [&](const std::string& name, const at::Tensor& value, bool is_parameter) {
    auto known = std::ranges::find_if(
        all, [&](const ModuleTensor& other) { return other.tensor_.is_same(value); });
    if (known == all.end()) known = all.emplace(all.end());
    known->tensor_ = value;
    known->is_parameter_ = known->is_parameter_ || is_parameter;
    known->names_.push_back(name);
    const std::size_t dot = name.rfind('.');
    known->attributes_.emplace_back(owners.at(dot == std::string::npos ? "" : name.substr(0, dot)),
                                    name.substr(dot + 1));
  };
  for (const auto& parameter : module.named_parameters())
    add(parameter.name, parameter.value, true);
  for (const auto& buffer : module.named_buffers()) add(buffer.name, buffer.value, false);
  std::ranges::stable_partition(all, &ModuleTensor::is_trained);
  return all;
}

at::Tensor ModuleTensor::now() const {
  const auto& [owner, field] = attributes_.front();
  return owner.attr(field).toTensor().detach();
}

void ModuleTensor::set(const at::Tensor& values) {
  // The tensor itself stays, since a recurrent layer also has its weights in a list.
  tensor_.set_data(values);
  for (auto& [owner, field] : attributes_) owner.setattr(field, tensor_);
}

}  // namespace starling
