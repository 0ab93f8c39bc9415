#pragma once

#include "sim/dataflow/op.h"

namespace starling {

/// Passes everything on to another back end, for those that change only a little of it.
class BackendWrapper : public Backend {
 public:
  explicit BackendWrapper(std::unique_ptr<Backend> inner) : inner_(std::move(inner)) {}

  std::vector<std::any> run(OpCall& call) const override { return inner_->run(call); }
  std::string save(const std::any& value) const override { return inner_->save(value); }
  std::any load(std::string_view bytes) const override { return inner_->load(bytes); }
  std::int64_t spillable_bytes(const std::any& value) const override {
    return inner_->spillable_bytes(value);
  }
  std::vector<std::string> new_definitions() override { return inner_->new_definitions(); }
  void define(std::string_view definition) override { inner_->define(definition); }
  Batching* batching() override { return inner_->batching(); }

 protected:
  std::unique_ptr<Backend> inner_;
};

}  // namespace starling
