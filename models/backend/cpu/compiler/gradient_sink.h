#pragma once

#include "models/backend/cpu/compiler/graph.h"

namespace starling::compiler {

/// Takes the gradient of a model's vector stretch by stretch, as the backward pass makes it. It
/// adds each to a target or hands it to an optimizer while it is still in the cache.
template <class T>
class GradientSink {
 public:
  explicit GradientSink(const CpuKernels<T>& kernels) : kernels_(&kernels) {}

  void blend_into(const Blend<T>& trained, const Blend<T>& statistics,
                  Rounding rounding = Rounding::kNone) {
    trained_ = trained;
    statistics_ = statistics;
    rounding_ = rounding;
    update_ = nullptr;
  }
  /// `alpha` times what a step gives is the gradient of this update, which must outlive the run.
  void update_by(const Update<T>& update, T alpha, const Blend<T>& statistics) {
    blend_into({.alpha = alpha}, statistics, update.rounding);
    update_ = &update;
  }

  /// Whether it passes over what is written again, so that a stretch should fit in the cache.
  bool prefers_small_stretches() const {
    return update_ != nullptr || rounding_ != Rounding::kNone;
  }
  /// Whether a product may finish the job alone, with rounds_to_bfloat16.
  bool only_rounds_to_bfloat16() const {
    return update_ == nullptr && rounding_ == Rounding::kBfloat16;
  }
  Blend<T> blend_at(Index offset) const { return trained_.from(offset); }

  /// `make(blend)` must write the stretch.
  template <class Make>
  void write(const SinkPlace& place, const Make& make) {
    if (update_ != nullptr && !place.is_statistic) {
      make(Blend<T>{with_room(stretch_, place.count), nullptr, trained_.alpha});
      kernels_->update(*update_, place.offset, place.count, stretch_.data());
      return;
    }
    const Blend<T> blend = (place.is_statistic ? statistics_ : trained_).from(place.offset);
    make(blend);
    if (rounding_ != Rounding::kNone) kernels_->round(rounding_, blend.target, place.count);
  }

 private:
  const CpuKernels<T>* kernels_;
  Blend<T> trained_, statistics_;
  Rounding rounding_{};
  const Update<T>* update_ = nullptr;
  AlignedVector<T> stretch_;
};

}  // namespace starling::compiler
