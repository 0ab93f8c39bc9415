#pragma once

#include "models/backend/cpu/chain_pass.h"

namespace starling {

/// Takes the gradient of a model's vector stretch by stretch, as the backward pass makes it. It
/// adds each to a target or hands it to an optimizer while it is still in the cache.
template <class T>
class GradientSink {
 public:
  explicit GradientSink(const CpuKernels<T>& kernels) : kernels_(&kernels) {}

  /// From now on, target = beta target + alpha (the gradient, summed over the examples).
  void add_to(T* target, T alpha, T beta, Rounding rounding = Rounding::kNone) {
    target_ = target;
    alpha_ = alpha;
    beta_ = beta;
    rounding_ = rounding;
    update_ = nullptr;
    first_before_ = nullptr;
  }
  /// The vector's first tensor is then read from here, and its place in the target is only written.
  /// A PixelLayer can do that, and so saves a copy.
  void read_first_from(const T* before) { first_before_ = before; }
  /// What beta multiplies, for a stretch that is written at `place`.
  const T* before(const T* place) const { return first_before_ != nullptr ? first_before_ : place; }
  /// From now on, alpha times that sum is the gradient of this update.
  void update_by(const Update<T>& update, T alpha) {
    add_to(nullptr, alpha, 0);
    update_ = &update;
  }

  /// `make(place, alpha, beta)` must set `count` numbers to beta times themselves plus alpha times
  /// the sum. It is not called for a tensor that is frozen or absent.
  template <class Make>
  void write(const ChainTensor& tensor, std::int64_t count, const Make& make) {
    if (!tensor.is_trained()) return;
    if (update_ != nullptr) {
      make(with_room(stretch_, count), alpha_, beta_);
      kernels_->update(*update_, tensor.offset, count, stretch_.data());
      return;
    }
    make(target_ + tensor.offset, alpha_, beta_);
    if (rounding_ != Rounding::kNone) kernels_->round(rounding_, target_ + tensor.offset, count);
  }

  void write_sums(const ChainTensor& tensor, std::span<const T> sums) {
    write(tensor, std::ssize(sums), [&](T* place, T alpha, T beta) {
      for (const T sum : sums) {
        *place = (alpha * sum) + (beta != 0 ? beta * *place : 0);
        ++place;
      }
    });
  }

  /// The sum is this product, whose c, alpha and beta are left to the sink.
  void write_product(ChainTensor tensor, Product<T> job) {
    if (!tensor.is_trained()) return;
    job.alpha = alpha_;
    job.beta = beta_;
    if (update_ == nullptr && rounding_ != Rounding::kFloat16) {
      job.c = target_ + tensor.offset;
      job.rounds_to_bfloat16 = rounding_ == Rounding::kBfloat16;
      kernels_->product(job);
      return;
    }
    // A deep product reads b for each band, so it is made whole.
    constexpr std::int64_t kDeep = 32;
    const std::int64_t band = job.depth > kDeep ? job.rows : kernels_->band;
    for (std::int64_t left = job.rows; left > 0; left -= band) {
      job.rows = std::min(band, left);
      write(tensor, job.rows * job.columns, [&](T* place, T /*alpha*/, T /*beta*/) {
        job.c = place;
        kernels_->product(job);
      });
      job.a += band * job.a_row_stride;
      tensor.offset += band * job.columns;
    }
  }

 private:
  const CpuKernels<T>* kernels_;
  T* target_ = nullptr;
  const T* first_before_ = nullptr;
  T alpha_ = 0, beta_ = 0;
  Rounding rounding_{};
  const Update<T>* update_ = nullptr;
  AlignedVector<T> stretch_;
};

}  // namespace starling
